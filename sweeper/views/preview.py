"""A policy's plan as the views read it, or why there is none."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from typing import Any, NamedTuple

from sweeper._text import escape, human_size, utc_stamp
from sweeper.config.model import Config
from sweeper.config.policy import Policy
from sweeper.core.items import Health
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.reasons import Reason
from sweeper.core.verbs import ASKED, Verb
from sweeper.core.weight import Freed
from sweeper.errors import AbortError, SweeperError
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import StoppedError
from sweeper.pipeline.runner import Options, plan_policy
from sweeper.records.result import Status
from sweeper.stores.description import BackupFiles
from sweeper.stores.registry import describe
from sweeper.views.verbs import counted
from sweeper.views.wording import age_in_words, reason_in_words

STATUS_WORDS = {Status.FAILED: "FAILED", Status.ABORTED: "ABORTED", Status.BUSY: "already running"}
OLD_BACKUP = "old backup"
"""The one kind of ALSO line whose target is a file that was removed."""

_REASONS = {reason.value: reason for reason in Reason}  # far quicker than calling the enum


class Candidate(NamedTuple):
    target: str
    time: float
    size: int | None
    """None where the kind has no sizes, as for a row."""
    reason: Reason
    objection: Objection | None
    frees: int | None = None
    """For an item that goes. A file with several names counts where the last of them goes."""


class ExtraStep(NamedTuple):
    action: str
    """rotate, prune, or also."""
    target: str
    detail: str = ""
    objection: Objection | None = None


@dataclass
class Preview:
    config: Config
    name: str
    plan: Plan | None
    error: str | None = None

    @classmethod
    def of(cls, config: Config, name: str, options: Options, host: Host) -> "Preview":
        try:
            return cls(config, name, plan_policy(config, name, options, host))
        except SweeperError as error:
            return cls(config, name, None, str(error))
        except StoppedError:
            raise
        except Exception as error:  # as in a run, a bug with one policy must not hide the others
            return cls(config, name, None, f"internal error, please report it: {error!r}")

    @property
    def policy(self) -> Policy:
        return self.config.policies[self.name]

    @property
    def roots(self) -> Sequence[RootPlan]:
        return self.plan.roots if self.plan else []

    @property
    def places(self) -> list[str]:
        """Its roots, as configured and as resolved."""
        return [*self.policy.sources, *(root.inventory.root for root in self.roots)]

    @property
    def is_unscanned(self) -> bool:
        """Whether no root could be read, so that a count of zero would be a guess."""
        return not self.roots and self.status is not Status.DONE

    @property
    def aborts(self) -> Sequence[AbortError]:
        return self.plan.aborts if self.plan else []

    @property
    def warnings(self) -> list[str]:
        return self.plan.all_warnings if self.plan else []

    @property
    def problems(self) -> Sequence[Problem]:
        return self.plan.problems if self.plan else []

    @property
    def notes(self) -> Sequence[str]:
        return self.plan.notes if self.plan else []

    @property
    def status(self) -> Status:
        return Status.FAILED if self.error else Status.ABORTED if self.aborts else Status.DONE

    @property
    def total(self) -> int:
        return self.plan.total if self.plan else 0

    @cached_property
    def companions(self) -> int:
        """How many of `total` are companions."""
        return self.plan.companions if self.plan else 0

    @property
    def going(self) -> int:
        return self.plan.deletions if self.plan else 0

    @property
    def candidates(self) -> int:
        return self.plan.candidates if self.plan else 0

    @property
    def skipped(self) -> int:
        return self.candidates - self.going - self.by_verb[Verb.EXPIRE]

    @property
    def due(self) -> int:
        return self.plan.due if self.plan else 0

    @cached_property
    def by_verb(self) -> Counter[Verb]:
        return self.plan.due_by_verb() if self.plan else Counter()

    @cached_property
    def freed(self) -> int:
        return self.plan.would_free() if self.plan else 0

    @cached_property
    def has_sizes(self) -> bool:
        return describe(self.policy).has_sizes

    @property
    def note(self) -> str:
        """A few words on the policy's state, for the last column of a table."""
        notes = [
            STATUS_WORDS.get(self.status) or ("incomplete" if any(self.gaps()) else ""),
            "unhealthy" if self.problems else "",
            *(
                f"{self.by_verb[verb]} to {verb.present}"
                for verb in ASKED
                if self.by_verb[verb] and verb is not Verb.DELETE
            ),
            "needs review" if self.policy.review and self.due else "",
        ]
        return ", ".join(filter(None, notes))

    @property
    def confirmation_text(self) -> str:
        """What a person is asked to agree to: "delete 3 items (1.2 MiB) and rotate 1 log"."""
        parts = [verb.request.format(count) for verb, count in counted(self.by_verb, describe(self.policy).noun)]
        if parts and self.freed:
            parts[0] += f" ({human_size(self.freed)})"
        return " and ".join(parts)

    def gaps(self) -> Iterator[str]:
        """Yields, escaped, what could not be read and so is missing from the counts and sizes."""
        if self.error:
            yield escape(self.error)
        after_listing = {id(series.abort) for root in self.roots for series in root.aborted} | {
            id(root.abort) for root in self.roots
        }
        yield from (escape(abort.message) for abort in self.aborts if id(abort) not in after_listing)
        for inventory in (root.inventory for root in self.roots):
            if inventory.incomplete:
                yield f"some directories in {escape(inventory.root)} cannot be read; sweeper scan names them"
            for index, health in inventory.items.health.items():
                if health is Health.UNREADABLE:
                    yield f"{escape(inventory.target(index))} cannot be read in full"

    def leaving(self) -> Iterator[Candidate]:
        """Yields the items that would go, oldest first in each root."""
        freed = Freed()
        for root in self.roots:
            indexes = compress(range(len(root.delete_mask)), root.delete_mask)
            for index in root.inventory.items.ranked(indexes, newest_first=False):
                yield self._candidate(root, index, None, freed)

    def held(self) -> Iterator[Candidate]:
        """Yields the candidates that an item guard skips."""
        return (self._candidate(root, index, objection) for root in self.roots for index, objection in root.skipped())

    def kept_by_abort(self) -> Iterator[Candidate]:
        """Yields the candidates in aborted roots and groups, oldest first in each root."""
        for root in self.roots:
            held = root.kept_by_abort()
            for index in root.inventory.items.ranked(held, newest_first=False):
                yield self._candidate(root, index, held[index])

    def extra_steps(self) -> Iterator[ExtraStep]:
        if not self.plan:
            return
        for batch in self.plan.extra_steps:
            if batch.verb.word or batch.veto:
                for name in batch.names():
                    yield ExtraStep(batch.verb.present, batch.listing.prefix + name, objection=batch.veto)
            if not batch.veto:
                yield from (ExtraStep("also", also.target, also.what) for also in batch.also)
        for _, batch in self.plan.steps():
            if batch.verb.takes_items:
                yield from (ExtraStep("also", also.target, also.what) for also in batch.also)

    def trouble_as_dict(self) -> dict[str, Any]:
        return {
            "incomplete": any(self.gaps()),
            "aborts": [{"guard": abort.guard, "message": escape(abort.message)} for abort in self.aborts],
            "warnings": self.warnings,
            "errors": [escape(self.error)] if self.error else [],
        }

    def summary_as_dict(self) -> dict[str, Any]:
        return {
            "review": self.policy.review,
            "exit_code": int(self.status),
            "total": self.total,
            "companions": self.companions,
            "candidates": self.candidates,
            **{f"would_{verb.present}": self.by_verb[verb] for verb in ASKED},
            "skipped": self.skipped,
            "would_free_bytes": self.freed,
            **self.trouble_as_dict(),
        }

    def as_dict(self) -> dict[str, Any]:
        return {
            **self.summary_as_dict(),
            "problems": [problem._asdict() for problem in self.problems],
            "notes": self.notes,
            "orphaned_companions": sorted(escape(path) for root in self.roots for path in root.inventory.orphans),
            "items": list(map(self._candidate_as_dict, chain(self.leaving(), self.held(), self.kept_by_abort()))),
            "chores": [
                {"action": action, "path": escape(target), "detail": escape(detail) or None, **guard_as_dict(objection)}
                for action, target, detail, objection in self.extra_steps()
            ],
        }

    def _candidate(
        self, root: RootPlan, index: int, objection: Objection | None, freed: Freed | None = None
    ) -> Candidate:
        """`freed` is the running total of what goes, for an item that does."""
        inventory, size, frees = root.inventory, None, None
        listing, position = inventory.locate(index)
        if self.has_sizes:
            size = (weight := listing.weigh([position])).occupied
            if freed is not None:
                before = freed.bytes
                freed.add(weight)
                frees = freed.bytes - before
        target, reason = listing.prefix + listing.name_at(position), _REASONS[root.decision.reasons[index]]
        return Candidate(target, inventory.items.times[index], size, reason, objection, frees)

    def _candidate_as_dict(self, item: Candidate) -> dict[str, Any]:
        assert self.plan
        return {
            "action": "skip" if item.objection else self.policy.action,
            "path": escape(item.target),
            "time": utc_stamp(item.time),
            "age": age_in_words(item.time, self.plan.now),
            "bytes": item.size,
            "frees_bytes": item.frees,
            "rule": item.reason.key,
            "reason": reason_in_words(item.reason, self.policy),
            **guard_as_dict(item.objection),
        }


def guard_as_dict(objection: Objection | None) -> dict[str, str | None]:
    return {
        "guard": objection.guard if objection else None,
        "guard_detail": escape(objection.detail) or None if objection else None,
    }


def backups_of(preview: Preview) -> BackupFiles | None:
    """Returns the backups of a policy that could be scanned. Raises `OSError` if they cannot be listed."""
    return describe(preview.policy).backups(preview.config, preview.name) if preview.roots else None
