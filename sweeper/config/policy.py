"""The keys of a policy, by kind."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from sweeper.config import fields as f
from sweeper.config.actions import action_conflicts
from sweeper.config.emergency import Emergency
from sweeper.config.globs import GLOBSTAR, Pattern
from sweeper.config.keep_marker import DEFAULT_MARKER
from sweeper.config.postgres_urls import database_name, is_postgres
from sweeper.config.presets import PRESETS
from sweeper.config.s3_urls import split_url
from sweeper.config.schedule import MANUAL, longest_delay
from sweeper.config.spelling import did_you_mean
from sweeper.config.units import Share

CALENDAR_RULES = ("keep_hourly", "keep_daily", "keep_weekly", "keep_monthly", "keep_yearly")
KEEP_RULES = ("max_age", "keep_last", "keep_chains", *CALENDAR_RULES)
LIMITS = ("max_count", "max_total_size", "min_free", "max_size")
Conflict = tuple[str, str]
"""A key, and why it does not fit with the others."""


class Arrangement(NamedTuple):
    """The keys by which names rank items and tie them together."""

    order_by: str
    set_by: tuple[str, ...]
    chain_start: tuple[Pattern, ...]
    by_file_times: bool
    zone: tzinfo | None


class Policy(f.Model):
    """The keys that every kind has. Durations are seconds and sizes are bytes."""

    kind: str = "paths"
    preset: Annotated[str, f.one_of(*PRESETS)] | None = None
    schedule: f.Schedule = MANUAL
    jitter: f.Duration | None = None
    timeout: f.Duration | None = None
    max_rate: f.Rate | None = None
    timezone: f.Zone | None = None
    scope: f.Texts = ()
    review: f.Flag = False
    on_change: Annotated[str, f.one_of("proceed", "confirm")] = "confirm"
    expect_every: f.Duration | None = None
    ping_url: f.Secret | None = None
    allow_tier: Annotated[tuple[str, ...], f.some_of("evidence_keep", "runtime_state")] = ()

    group_by: f.Text | None = None
    max_age: f.Duration | None = None
    keep_last: f.PositiveCount | None = None
    keep_hourly: f.Periods | None = None
    keep_daily: f.Periods | None = None
    keep_weekly: f.Periods | None = None
    keep_monthly: f.Periods | None = None
    keep_yearly: f.Periods | None = None
    calendar: Annotated[str, f.one_of("restic", "borg")] = "restic"
    min_age: f.Duration | None = None
    keep_first: f.Count = 0
    min_keep: f.Count | None = None
    on_min_keep: Annotated[str, f.one_of("abort", "trim")] = "abort"
    max_count: f.PositiveCount | None = None
    max_delete: f.CountOrShare | None = None

    _emergency: "tuple[Emergency, Policy] | None" = None

    def under(self, emergency: Emergency) -> "Policy":
        """Returns the policy for one run of `purge --free`. What it could give alone may exceed `max_delete`."""
        limit = None if emergency.share is None else self.max_delete
        policy = self.model_copy(update={"min_free": emergency.goal, "max_delete": limit})
        policy._emergency = emergency, self
        return policy

    @property
    def emergency(self) -> Emergency | None:
        return self._emergency[0] if self._emergency else None

    @property
    def configured(self) -> "Policy":
        """The policy without its emergency."""
        return self._emergency[1] if self._emergency else self

    @property
    def has_written_floor(self) -> bool:
        """Whether it says how far a full disk may go. Only beside its own `min_free` does `min_keep = 0` say so."""
        return bool(self.min_keep or self.min_age or self.configured.free_space_target)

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
        return {key: slots for key in CALENDAR_RULES if (slots := getattr(self, key))}

    @property
    def item_counts(self) -> dict[str, int]:
        """The keys that are set to a number of items to keep."""
        keys = ("keep_last", "keep_first", "min_keep", "max_count")
        return {key: count for key in keys if (count := getattr(self, key))}

    @property
    def total_size_limit(self) -> int | None:
        """`max_total_size`, for the kinds that have it."""
        return None

    @property
    def free_space_target(self) -> int | Share | None:
        """`min_free`, for the kinds that have it."""
        return None

    @property
    def trash_period(self) -> float | None:
        """`trash`, for the kind that has it."""
        return None

    @property
    def trash_directory(self) -> str | None:
        """`trash_dir`, for the kind that has it."""
        return None

    @property
    def fate(self) -> str:
        """`action`, for the kind that has it."""
        return "delete"

    @property
    def destination(self) -> str | None:
        """`move_to`, for the kind that has it."""
        return None

    @property
    def destination_file(self) -> str | None:
        """`move_to_require_file`, for the kind that has it."""
        return None

    @property
    def arrangement(self) -> Arrangement | None:
        """`order_by`, `set_by` and `chain_start`, if the kind has them and any is set."""
        return None

    @property
    def kept_chains(self) -> int:
        """`keep_chains`, for the kinds that have it."""
        return 0

    @property
    def counts_items(self) -> bool:
        """Whether a newer item can push out an older one by taking its slot.

        A limit in bytes can go down to `min_keep`, which makes that a count too.
        """
        floor = self.min_keep or (self.emergency and self.has_written_floor and self.floor)
        goes_down_to_floor = floor and (self.total_size_limit or self.free_space_target)
        return bool(self.keep_last or self.kept_chains or self.calendar_slots or self.max_count or goes_down_to_floor)

    @property
    def takes_kept_items(self) -> bool:
        """Whether a limit can take an item that a keep rule holds."""
        return bool(self.max_count or self.total_size_limit or (self.free_space_target and self.has_written_floor))

    @property
    def ranks_items(self) -> bool:
        """Whether one item's age can decide another's fate, other than through `min_keep`."""
        counts = any(getattr(self, key) for key in ("keep_last", "keep_first", *CALENDAR_RULES))
        return counts or self.takes_kept_items or bool(self.arrangement)

    @property
    def output_directories(self) -> tuple[str, ...]:
        """The directories that the policy names for the files that it writes."""
        return ()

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


class ArrangedPolicy(Policy):
    """For a kind whose items have names that say something. Its scan sets `Items.parse_name`."""

    order_by: Annotated[str, f.one_of("time", "name", "version", "own_mtime")] | None = None
    set_by: f.Texts = ()
    chain_start: f.Patterns = ()
    keep_chains: f.PositiveCount | None = None

    @property
    def kept_chains(self) -> int:
        return self.keep_chains or 0

    def as_paths(self) -> "PlainPathsPolicy":
        """Returns a `paths` policy that selects and judges the same names."""
        raise NotImplementedError

    @property
    def arrangement(self) -> Arrangement | None:
        order_by = self.order_by or "time"
        if order_by == "time" and not self.set_by and not self.chain_start:
            return None
        return Arrangement(order_by, self.set_by, self.chain_start, self.as_paths().clocks != ("name",), self.timezone)

    def set_by_conflicts(self, fields: Sequence[str], has_date: bool) -> Iterator[Conflict]:
        """Takes the fields of `name_format`, and whether it has a date."""
        for name in (name for name in self.set_by if name not in fields):
            if name != "stamp":
                hint = did_you_mean(name, [*fields, "stamp"]) or 'give name_format such a field, or write "stamp"'
                yield "set_by", f"{name!r} is not a field of name_format; {hint}"
            elif not has_date:
                yield "set_by", "'stamp' needs a name_format with a date, like \"backup-%Y%m%d-*\""


class ActiveQuery(f.Model):
    database: f.Database
    query: f.Text


class RootedPolicy(Policy):
    """A policy whose items are entries beneath a directory."""

    root: f.Roots
    missing_ok: f.Flag = False
    require_file: f.RelativePath | None = None
    match: f.Matches | None = None
    exclude: f.Excludes = ()
    current: f.Links = ()
    keep_links: f.LinkGlobs = ()
    keep_marker: f.Marker = DEFAULT_MARKER
    active: ActiveQuery | None = None
    require_in_use_check: f.Flag = False
    max_total_size: f.Size | None = None
    min_free: f.SizeOrShare | None = None

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(map(str, self.root))

    @property
    def total_size_limit(self) -> int | None:
        return self.max_total_size

    @property
    def free_space_target(self) -> int | Share | None:
        return self.min_free

    @property
    def databases(self) -> tuple[str, ...]:
        return (self.active.database,) if self.active and not is_postgres(self.active.database) else ()

    @property
    def uses_network(self) -> bool:
        return bool(self.active and is_postgres(self.active.database))

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.min_free is not None and self.min_age is None and self.min_keep is None:
            yield "min_free", "a full disk would take everything; set min_keep or min_age as its floor"


class PathsPolicy(RootedPolicy):
    type: Annotated[str, f.one_of("any", "dir", "file", "symlink", "dangling", "empty_dir")] = "any"
    larger_than: f.SizeOrZero | None = None
    smaller_than: f.Size | None = None
    owner: f.Users = ()
    exclude_owner: f.Users = ()
    keep_marker_scope: Annotated[str, f.one_of("all", "owner")] = "all"
    name_format: f.Format | None = None
    companions: f.Companions = ()
    prune_empty_dirs: f.Flag = False
    age_from: Annotated[tuple[str, ...], f.some_of("mtime", "name", "ctime", "atime", "btime")] = ()
    valid_marker: f.RelativePath | None = None
    valid_min_size: f.SizeOrZero | None = None

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        """`match`, or by default every name at the depth of `name_format`."""
        if self.match is not None:
            return self.match
        texts = [each.text for each in self.name_format.formats] if self.name_format else [""]
        patterns = (tuple(".*" if part.startswith(".") else "*" for part in text.split("/")) for text in texts)
        return tuple(dict.fromkeys(patterns))

    @property
    def selects_by_size(self) -> bool:
        return self.larger_than is not None or self.smaller_than is not None

    @property
    def clocks(self) -> tuple[str, ...]:
        """`age_from`, or its default."""
        return self.age_from or (("name",) if self.name_format and self.name_format.has_date else ("mtime",))

    @property
    def groups_by_shape(self) -> bool:
        return self.group_by == "shape" and not (self.name_format and "shape" in self.name_format.fields)

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.type == "any" and any(GLOBSTAR in pattern for pattern in self.patterns):
            yield "match", '** could take whole directories; say what is meant with type = "file" or "dir"'
        if "name" in self.age_from and not (self.name_format and self.name_format.has_date):
            yield "age_from", "'name' needs a name_format with a date, like \"build-%Y%m%d\""
        fields = self.name_format.fields if self.name_format else ()
        if self.group_by is not None and self.group_by not in ("parent", "shape", "none", *fields):
            yield "group_by", _unknown_group(self.group_by, fields)
        if self.valid_marker and self.type not in ("any", "dir"):
            hint = "files have valid_min_size, under which they lose the protection of counts and floors"
            yield "valid_marker", f"only directories can hold a marker; {hint}"
        yield from self._filter_conflicts()

    def _filter_conflicts(self) -> Iterator[Conflict]:
        if self.keep_marker_scope == "owner" and self.keep_marker.is_per_item:
            yield "keep_marker_scope", 'a marker with {name} keeps only the entry that it names; set this to "all"'
        if self.larger_than is not None and self.smaller_than and self.smaller_than <= self.larger_than + 1:
            yield "smaller_than", "no size is both under this and over larger_than; for either, write two policies"
        if self.owner and {*self.owner} <= {*self.exclude_owner}:
            yield "exclude_owner", "it names every user in owner, so nothing is selected; correct one of them"
        for key in ("larger_than", "valid_min_size", "companions") if self.type == "empty_dir" else ():
            if getattr(self, key) not in (None, ()):
                yield key, 'type = "empty_dir" takes no file and no data; give this key a policy of its own'


def _unknown_group(name: str, fields: Sequence[str]) -> str:
    """Returns the error for a misspelt `group_by`. It never advises "none": one series keeps fewer than several."""
    hint = f"name one of its fields ({', '.join(fields)})" if fields else "give name_format such a field"
    hint = did_you_mean(name, [*fields, "parent", "shape"]) or hint
    return f"{name!r} is not a field of name_format, nor built in (parent, shape, none); {hint}"


class PlainPathsPolicy(ArrangedPolicy, PathsPolicy):
    """The `paths` kind. A worktree cannot go to a trash, since its registration and branch go with it."""

    trash: f.DurationOrOff | None = None
    trash_dir: f.Path | None = None
    action: Annotated[str, f.one_of("delete", "compress", "move")] = "delete"
    move_to: f.Path | None = None
    move_to_require_file: f.RelativePath | None = None

    def as_paths(self) -> "PlainPathsPolicy":
        return self

    @property
    def fate(self) -> str:
        return self.action

    @property
    def destination(self) -> str | None:
        return self.move_to

    @property
    def destination_file(self) -> str | None:
        return self.move_to_require_file

    @property
    def trash_period(self) -> float | None:
        return None if self.type == "empty_dir" else self.trash  # a rename could take a new file along

    @property
    def trash_directory(self) -> str | None:
        return None if self.trash is None else self.trash_dir

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        names = self.name_format
        yield from self.set_by_conflicts(names.fields if names else (), bool(names and names.has_date))
        filters = ("larger_than", "smaller_than", "owner", "exclude_owner")
        for key in (key for key in filters if getattr(self, key) not in (None, ())):
            if self.set_by or self.chain_start:
                message = f"{key} would hide some parts of a backup from the others; remove it"
                yield "set_by" if self.set_by else "chain_start", message
        if self.keep_chains and not self.chain_start:
            yield "keep_chains", 'needs chain_start, which says what a full backup is, like chain_start = "*-full.tar"'
        if self.trash_dir and self.trash is None:
            yield "trash_dir", 'without trash, items are deleted for good; say how long they stay, like trash = "7d"'
        yield from action_conflicts(self.action, {key: value for key, value in self if value})


class WorktreesPolicy(PathsPolicy):
    delete_branch: f.Texts = ()
    disposable: f.Patterns = ()
    discard_unsaved: f.Flag = False

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.type == "empty_dir":
            yield "type", "a checkout is never empty; give empty directories a policy of kind 'paths'"


class LogfilePolicy(RootedPolicy):
    match: f.Matches
    max_size: f.Size
    copytruncate: f.Flag = False

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.group_by is not None:
            yield "group_by", "each log's archives are a series of their own; remove the key"


class RowsPolicy(Policy):
    database: f.Database
    table: f.Text
    time_column: f.Text
    time_format: f.TimeFormat = Field(default="", validate_default=True)
    where: f.Text | None = None
    backup: f.Flag = True
    backup_dir: f.Path | None = None
    backup_keep: f.PositiveCount = 5
    vacuum: f.Flag = False

    @property
    def sources(self) -> tuple[str, ...]:
        return (f"{self.server or self.database}#{self.table}",)

    @property
    def server(self) -> str | None:
        return database_name(self.database) if is_postgres(self.database) else None

    @property
    def package(self) -> str:
        return "postgres" if is_postgres(self.database) else self.kind

    @property
    def databases(self) -> tuple[str, ...]:
        return () if self.server else (self.database,)

    @property
    def output_directories(self) -> tuple[str, ...]:
        return (self.backup_dir,) if self.backup and self.backup_dir else ()

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.vacuum and self.server:
            yield "vacuum", "is for SQLite, as PostgreSQL vacuums by itself; set it to false, or remove it"


class S3Policy(ArrangedPolicy):
    """Objects beneath a prefix. The keys that it shares with `paths` mean the same."""

    root: f.S3Root
    endpoint: f.Endpoint | None = None
    region: f.Text | None = None
    profile: f.Text | None = None
    credentials_file: f.Path | None = None
    missing_ok: f.Flag = False
    require_file: f.RelativePath | None = None
    match: f.Matches | None = None
    exclude: f.Excludes = ()
    type: Annotated[str, f.one_of("any", "dir", "file")] = "any"
    larger_than: f.SizeOrZero | None = None
    smaller_than: f.Size | None = None
    name_format: f.Format | None = None
    companions: f.Companions = ()
    age_from: Annotated[tuple[str, ...], f.some_of("mtime", "name")] = ()
    order_by: Annotated[str, f.one_of("time", "name", "version")] | None = None
    valid_marker: f.RelativePath | None = None
    valid_min_size: f.SizeOrZero | None = None
    keep_marker: f.Marker = DEFAULT_MARKER
    max_total_size: f.Size | None = None

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.root,)

    @property
    def server(self) -> str:
        return f"s3://{split_url(self.root)[0]}" + (f" at {self.endpoint}" if self.endpoint else "")

    @property
    def prefix(self) -> str:
        """What every key starts with: nothing, or whole segments and a slash."""
        return split_url(self.root + "/")[1]

    @property
    def total_size_limit(self) -> int | None:
        return self.max_total_size

    def overlaps(self, url: str) -> bool:
        """Whether a URL is in, at or above the root."""
        return f"{url}/".startswith(f"{self.root}/") or f"{self.root}/".startswith(f"{url}/")

    def as_paths(self) -> PlainPathsPolicy:
        """Returns a policy with no root that selects the same names."""
        shared: dict[str, Any] = {key: value for key, value in self if key in PlainPathsPolicy.model_fields}
        shared["root"] = ()
        return PlainPathsPolicy.model_construct(**shared)

    def conflicts(self) -> Iterator[Conflict]:
        yield from self.as_paths().conflicts()
        if self.allow_tier:
            yield "allow_tier", "areas are directories on this host, and no bucket lies in one; remove the key"
        if self.region and not self.region.replace("-", "").isalnum():
            yield "region", 'is not the name of a region; write it like "eu-central-1"'


KINDS: dict[str, type[Policy]] = {
    "paths": PlainPathsPolicy,
    "worktrees": WorktreesPolicy,
    "rows": RowsPolicy,
    "logfile": LogfilePolicy,
    "s3": S3Policy,
}
