"""The keys that every kind has."""

from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from typing import NamedTuple

from sweeper.config import fields as f
from sweeper.config.globs import Pattern
from sweeper.config.keys import Model, key
from sweeper.config.schedule import MANUAL, longest_delay
from sweeper.config.secret import Secret
from sweeper.config.units import Share

CALENDAR_RULES = ("keep_hourly", "keep_daily", "keep_weekly", "keep_monthly", "keep_yearly")
KEEP_RULES = ("max_age", "keep_last", "keep_chains", *CALENDAR_RULES)
LIMITS = ("max_count", "max_total_size", "min_free", "max_size")
PRESETS: dict[str, dict[str, object]] = {
    "sandboxes": {"max_age": "48h", "type": "dir", "min_keep": 0},
    "checkpoints": {"max_count": 50, "keep_first": 1},
    "sessions": {"max_age": "30d", "min_keep": 0},
    "logs": {"max_age": "30d", "type": "file", "min_keep": 0},
    "backups": {"max_age": "7d"},
    "temp": {"max_age": "10d", "age_from": ["mtime", "ctime"], "match": ["*", ".*"], "min_keep": 0},
}
"""Presets only supply defaults: a key written in the policy always wins."""
Conflict = tuple[str, str]
"""A key, and why it does not fit with the others."""


class Arrangement(NamedTuple):
    """The keys by which names rank items and tie them together."""

    order_by: str
    set_by: tuple[str, ...]
    chain_start: tuple[Pattern, ...]
    by_file_times: bool
    zone: tzinfo | None


class Emergency(NamedTuple):
    """What `purge --free` asks of a configured policy for one run. No config file can say this."""

    goal: int | Share
    """The free space to end with. It stands in for `min_free`."""
    directory: str
    """Only the roots beneath this, and on its filesystem, give anything."""
    beyond_share: Callable[[Sequence[str]], Sequence[int]] | None = None
    """Returns the places of the targets that do not fall to this policy. None asks what it could give alone."""


class Policy(Model):
    """Durations are seconds and sizes are bytes."""

    kind: str = key(
        f.TEXT,
        "paths",
        "What the items are: `paths`, `worktrees`, `logfile`, `rows` or `s3`.",
        is_per_policy=True,
        record="text",
    )
    preset: str | None = key(
        f.one_of(*PRESETS),
        None,
        "Supplies defaults for a common job. A key in the policy always wins.",
        is_rule=False,
        is_per_policy=True,
    )
    schedule: str = key(
        f.SCHEDULE,
        MANUAL,
        "When the daemon, timers and cron run the policy, in the host's zone. They never run a `manual` one.",
        is_rule=False,
    )
    jitter: float | None = key(
        f.DURATION,
        None,
        "Scheduled runs start up to this much later. The delay is fixed for each host and policy.",
        is_rule=False,
        record="never",
    )
    timeout: float | None = key(
        f.DURATION,
        None,
        "A run that takes longer stops between items and fails. The policy is unhealthy until one ends in time.",
        is_rule=False,
        record="never",
    )
    max_rate: float | None = key(
        f.RATE,
        None,
        "The most removals in a given time. Each file, directory and row counts, inside a tree too.",
        is_rule=False,
        record="never",
    )
    timezone: tzinfo | None = key(
        f.ZONE, None, "The zone for dates in names, and for calendar rules.", unset="the host's zone"
    )
    scope: tuple[str, ...] = key(
        f.TEXTS,
        (),
        "Labels for `--scope`. The built-in scope `all` is every policy without `allow_tier`.",
        is_rule=False,
        record="never",
    )
    review: bool = key(
        f.FLAG,
        False,
        "Runs only report what is due. A person deletes it with `sweeper purge --all --execute`.",
        is_how_items_go=True,
    )
    on_change: str = key(
        f.one_of("proceed", "confirm"),
        "confirm",
        "With `confirm`, items that only an edited policy would take wait for `sweeper approve`. With `proceed`, "
        "they go.",
        is_rule=False,
    )
    expect_every: float | None = key(
        f.DURATION,
        None,
        "Reports the problem `producer-stopped` when the newest valid item is older than this.",
        is_rule=False,
        record="never",
    )
    # If it were shared, one policy's success would hide another's failure.
    ping_url: Secret | None = key(
        f.SECRET,
        None,
        "A URL that is called after each run, for a dead man's switch.",
        is_per_policy=True,
        is_rule=False,
    )
    allow_tier: tuple[str, ...] = key(
        f.some_of("evidence_keep", "runtime_state"),
        (),
        "Lets this policy clean the areas of these tiers.",
        is_per_policy=True,
    )

    group_by: str | None = key(
        f.TEXT,
        None,
        "Splits a root into series that are each judged alone: by a field of `name_format`, by `parent` "
        "directory, by the `shape` of the name, or by a column for `rows`. `none` says that one series is meant.",
        record="text",
    )
    max_age: float | None = key(f.DURATION, None, "Keeps the items that are younger than this.")
    keep_last: int | None = key(
        f.POSITIVE_COUNT, None, "Keeps the newest N items. Equal times are ordered by name, with 9 before 10."
    )
    keep_hourly: int | None = key(f.PERIODS, None, "Keeps the newest item in each of the last N hours that have one.")
    keep_daily: int | None = key(f.PERIODS, None, "Keeps the newest item in each of the last N days that have one.")
    keep_weekly: int | None = key(
        f.PERIODS, None, "Keeps the newest item in each of the last N ISO weeks that have one."
    )
    keep_monthly: int | None = key(f.PERIODS, None, "Keeps the newest item in each of the last N months that have one.")
    keep_yearly: int | None = key(f.PERIODS, None, "Keeps the newest item in each of the last N years that have one.")
    calendar: str = key(f.one_of("restic", "borg"), "restic", "Whose way of counting the calendar rules follow.")
    min_age: float | None = key(f.DURATION, None, "Nothing younger than this goes, even under a limit.")
    keep_first: int = key(f.COUNT, 0, "The oldest N items stay, even under a limit.")
    min_keep: int | None = key(
        f.COUNT,
        None,
        "The series aborts if an item is due and fewer than N valid items would remain. Only `0` lets the newest "
        "item go.",
        unset="the newest item stays, and nothing aborts",
    )
    on_min_keep: str = key(
        f.one_of("abort", "trim"),
        "abort",
        "With `trim`, a series that would fall under `min_keep` does not abort: its newest `min_keep` items stay, "
        "with a warning.",
    )
    max_count: int | None = key(
        f.POSITIVE_COUNT, None, "The most valid items in each series. The oldest go, even if a keep rule holds them."
    )
    max_delete: int | Share | None = key(
        f.COUNT_OR_SHARE,
        None,
        "The root aborts if more of its items would go in one run, unless you approve that run. Companions are "
        "not counted.",
    )

    # Any policy may be asked for these keys. In a kind that lacks one, it reads as if it were not set.
    max_total_size: int | None = None
    min_free: int | Share | None = None
    keep_chains: int | None = None
    trash_dir: str | None = None
    move_to: str | None = None
    action: str = "delete"

    emergency: Emergency | None = None
    min_free_name = "min_free"
    """What a message calls `min_free`: the word that the user wrote."""
    _without_emergency: "Policy | None" = None

    def under(self, emergency: Emergency) -> "Policy":
        """Returns the policy for one run of `purge --free`. What it could give alone may exceed `max_delete`."""
        limit = None if emergency.beyond_share is None else self.max_delete
        update = {"min_free": emergency.goal, "max_delete": limit, "emergency": emergency, "_without_emergency": self}
        return self.model_copy(update=update).set_by_free()

    def set_by_free(self) -> "Policy":
        """Returns a copy whose `min_free` is known to come from `--free`."""
        return self.model_copy(update={"min_free_name": "--free"})

    @property
    def configured(self) -> "Policy":
        """The policy without its emergency."""
        return self._without_emergency or self

    @property
    def has_written_floor(self) -> bool:
        """Whether it says how far a full disk may go. Only beside its own `min_free` does `min_keep = 0` say so."""
        return bool(self.min_keep or self.min_age or self.configured.min_free)

    @property
    def leaves_last_hour(self) -> bool:
        """Whether `purge --free` takes nothing so young early. A written `min_age` or `min_free` decides instead."""
        return self.min_age is None and not self.configured.min_free

    @property
    def longest_delay(self) -> int:
        """How many seconds after its time a scheduled run may start."""
        return longest_delay(self.schedule, self.jitter) if self.jitter else 0

    @property
    def has_keep_rule(self) -> bool:
        return any(getattr(self, rule, None) is not None for rule in KEEP_RULES)

    @property
    def has_limit(self) -> bool:
        return any(getattr(self, limit, None) is not None for limit in LIMITS)

    @property
    def calendar_slots(self) -> dict[str, int]:
        """The calendar rules that are set, by key."""
        return {name: slots for name in CALENDAR_RULES if (slots := getattr(self, name))}

    @property
    def item_counts(self) -> dict[str, int]:
        """The keys that are set to a number of items to keep."""
        keys = ("keep_last", "keep_first", "min_keep", "max_count")
        return {name: count for name in keys if (count := getattr(self, name))}

    @property
    def trash_period(self) -> float | None:
        """How long items stay in the trash. None if they go to none."""
        return None

    @property
    def arrangement(self) -> Arrangement | None:
        """`order_by`, `set_by` and `chain_start`, if the kind has them and any is set."""
        return None

    @property
    def counts_items(self) -> bool:
        """Whether a newer item can push out an older one by taking its slot.

        A limit in bytes can go down to `min_keep`, which makes that a count too.
        """
        floor = self.min_keep or (self.emergency and self.has_written_floor and self.floor)
        goes_down_to_floor = floor and (self.max_total_size or self.min_free)
        return bool(self.keep_last or self.keep_chains or self.calendar_slots or self.max_count or goes_down_to_floor)

    @property
    def takes_kept_items(self) -> bool:
        """Whether a limit can take an item that a keep rule holds."""
        return bool(self.max_count or self.max_total_size or (self.min_free and self.has_written_floor))

    @property
    def ranks_items(self) -> bool:
        """Whether one item's age can decide another's fate, other than through `min_keep`."""
        counts = any(getattr(self, name) for name in ("keep_last", "keep_first", *CALENDAR_RULES))
        return counts or self.takes_kept_items or bool(self.arrangement)

    @property
    def output_directories(self) -> dict[str, str]:
        """The directories that the policy names for the files that it writes, each with its key."""
        return {}

    @property
    def input_files(self) -> dict[str, str]:
        """The files outside its roots that the policy must find, each with its key."""
        return {}

    @property
    def databases(self) -> tuple[str, ...]:
        """The SQLite files without which the policy aborts."""
        return ()

    @property
    def server(self) -> str | None:
        """Names the remote store that has the items, with no secret in it. None if they are on this host."""
        return None

    @property
    def uses_network(self) -> bool:
        """Whether a run talks to a server, for its items or for a guard."""
        return self.server is not None

    @property
    def package(self) -> str:
        """The package in `sweeper.stores` that does the work."""
        return self.kind

    @property
    def floor(self) -> int:
        """How many valid items always remain."""
        return 1 if self.min_keep is None else self.min_keep

    @property
    def grouped(self) -> bool:
        return self.group_by not in (None, "none")

    @property
    def sources(self) -> tuple[str, ...]:
        """Where the policy deletes, as configured."""
        raise NotImplementedError

    def conflicts(self) -> Iterator[Conflict]:
        if not self.has_keep_rule and not self.has_limit:
            example = 'max_age = "30d", which deletes what is older than 30 days'
            yield "max_age", f"the policy has no keep rule and no limit; add one, like {example}"
        if self.ping_url and not (self.ping_url.inline or "http://").lower().startswith(("http://", "https://")):
            yield "ping_url", 'must start with https:// or http://; for a URL in a file, write { file = "PATH" }'
        if "all" in self.scope:
            yield "scope", "'all' is built in; pick another label"
