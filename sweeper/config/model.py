"""A whole config, and the choice of policies from it."""

import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import field
from functools import cached_property

from sweeper._dataclass import dataclass
from sweeper._text import escape
from sweeper.config import fields as f
from sweeper.config import limits, locations, mistakes
from sweeper.config.keys import Keys, Model, key
from sweeper.config.locations import PathGlob
from sweeper.config.policy import Policy
from sweeper.config.secret import Secret
from sweeper.config.source import SourceFile
from sweeper.errors import UsageError

STDOUT_ONLY = "-"


class Settings(Model):
    audit_log: str = key(
        f.LOG_PATH,
        locations.default_audit_log,
        'The file that gets a line for each deletion. `"-"` means standard output only, with no journal and so no '
        "crash recovery.",
        unset="`/var/log/sweeper/audit.log`; for other users than root, `~/.local/state/sweeper/audit.log`",
    )
    state_dir: str = key(
        f.PATH,
        locations.default_state_dir,
        "Has the locks, journal, reserve, history, holds and each policy's accepted rules. Only runs that share "
        "it take turns.",
        unset="`/var/lib/sweeper`; for other users than root, `~/.local/state/sweeper`",
    )
    boundary: tuple[str, ...] = key(
        f.PATHS, (), "Every root and database must resolve under one of these directories, `--root` included."
    )
    metrics_file: str | None = key(f.PATH, None, "A file for Prometheus's textfile collector.")
    notify: tuple[Secret, ...] = key(f.SECRETS, (), "Apprise URLs, for messages to people.")
    workers: int | None = key(
        f.whole_number(1, limits.WORKERS),
        None,
        "The most worker processes. A run starts one for each core, and more only while they wait for the disk "
        "and memory allows.",
        unset="`32`",
    )
    lock_timeout: float = key(
        f.DURATION, 900.0, "How long a run waits for another policy on the same or a nested root.", unset="`15min`"
    )


class Areas(Model):
    evidence_keep: tuple[PathGlob, ...] = key(
        f.PATH_GLOBS, (), "Cleaned only by a configured policy whose `allow_tier` names this tier."
    )
    runtime_state: tuple[PathGlob, ...] = key(
        f.PATH_GLOBS, (), "Cleaned only by a configured policy whose `allow_tier` names this tier."
    )
    disposable_generated: tuple[PathGlob, ...] = key(f.PATH_GLOBS, (), "Open to any policy.")
    scratch: tuple[PathGlob, ...] = key(f.PATH_GLOBS, (), "Open to any policy.")
    external: tuple[PathGlob, ...] = key(f.PATH_GLOBS, (), "Measured, but never cleaned.")
    forbidden: tuple[PathGlob, ...] = key(
        f.PATH_GLOBS,
        (),
        "Should not exist, so `sweeper footprint` reports them. They neither protect nor expose anything.",
    )


class Footprint(Model):
    paths: dict[str, tuple[PathGlob, ...]] = key(
        f.LABELLED_PATH_GLOBS,
        dict,
        '`{ "label" = "path" }`: what to measure, besides every policy\'s data and every area.',
    )
    warn_size: int | None = key(
        f.SIZE, None, "At this total the finding is `low`. Above four times this total it is `medium`."
    )


SECTIONS: dict[str, type[Model]] = {"settings": Settings, "areas": Areas, "footprint": Footprint}


@dataclass(frozen=True)
class Config:
    """A validated config. It can be pickled, so that the daemon can hand it to a run."""

    files: tuple[SourceFile, ...]
    """The main file first, then those of conf.d. Empty for an ad hoc run with no config."""
    settings: Settings
    areas: Areas | None
    footprint: Footprint | None
    policies: Mapping[str, Policy]
    overridden: Settings | None = None
    """For an ad hoc run, the settings as configured. The files that they name are still sweeper's own."""
    has_namesake: bool = False
    """A configured policy has the name of the ad hoc one."""
    rules: Mapping[str, Keys] = field(default_factory=dict)
    """For each configured policy, the keys that decide what goes, in a form that `load_rules` reads anywhere."""
    loaded_at: float = field(default=0.0, compare=False)
    """When the files were read. A daemon's copy can be older than what another command has seen."""

    @property
    def is_adhoc(self) -> bool:
        """Whether the policy to run was made on the command line."""
        return self.overridden is not None

    @property
    def has_alerts(self) -> bool:
        """Whether runs are followed by pings or messages. An ad hoc run, which has no `rules`, never is."""
        return bool(self.rules) and bool(self.alert_urls)

    @cached_property
    def review_policies(self) -> dict[str, Policy]:
        return {name: policy for name, policy in self.policies.items() if policy.review}

    @cached_property
    def alert_urls(self) -> list[Secret]:
        return [*self.settings.notify, *filter(None, (each.ping_url for each in self.policies.values()))]

    def command(self, *words: str) -> str:
        """A command line to suggest, which reads this config whatever is set when it is typed."""
        path = self.files[0].path if self.files else None
        is_default = path is None or (path == locations.default_config_file() and "SWEEPER_CONFIG" not in os.environ)
        return escape(shlex.join(("sweeper", *words, *(() if is_default else ("-c", str(path))))))

    def select(self, names: Iterable[str] = (), scopes: Iterable[str] = ()) -> list[str]:
        """The named policies and those in the scopes, in config order; with neither, all of them."""
        names, scopes = set(names), set(scopes)
        _require_known("policy", names, self.policies)
        _require_known("scope", scopes, {"all"}.union(*(policy.scope for policy in self.policies.values())))
        return [
            name
            for name, policy in self.policies.items()
            if not (names or scopes)
            or name in names
            or scopes.intersection(policy.scope)
            or ("all" in scopes and not policy.allow_tier)
        ]


def _require_known(noun: str, asked: set[str], known: Iterable[str]) -> None:
    for word in sorted(asked.difference(known)):
        hint = mistakes.did_you_mean(word, known) or f"the config has: {', '.join(sorted(known)) or 'none'}"
        raise UsageError(f"there is no {noun} {word!r}; {hint}")
