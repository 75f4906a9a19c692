"""A policy's plan as the views read it: its counts, and each item with its fate."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from typing import NamedTuple

from sweeper._text import escape, human_size
from sweeper.config.model import Config
from sweeper.config.policy import Policy
from sweeper.core.decision import Reason
from sweeper.core.items import Health
from sweeper.core.plan import Plan, RootPlan, VetoLookup
from sweeper.core.problem import Problem
from sweeper.core.verbs import ASKED, Verb
from sweeper.core.veto import Veto
from sweeper.core.weight import Freed
from sweeper.errors import AbortError, SweeperError
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import StoppedError
from sweeper.pipeline.runner import Options, plan_policy
from sweeper.records.result import Status
from sweeper.stores.description import BackupFiles, Description
from sweeper.stores.registry import describe
from sweeper.views.wording import counted

STATUS_WORDS = {Status.FAILED: "FAILED", Status.ABORTED: "ABORTED", Status.BUSY: "already running"}
OLD_BACKUP = "old backup"
"""The one kind of ALSO line whose target is a file that was removed."""

_REASONS = {reason.value: reason for reason in Reason}  # far quicker than calling the enum


class ItemRow(NamedTuple):
    target: str
    time: float
    size: int | None
    """None where the kind has no sizes, as for a row."""
    reason: Reason
    veto: Veto | None
    frees: int | None
    """For an item that goes. A file with several names counts where the last of them goes."""


class ExtraStep(NamedTuple):
    verb: Verb | None
    """None for a side effect, which `detail` names."""
    target: str
    detail: str = ""
    veto: Veto | None = None

    @property
    def action(self) -> str:
        return self.verb.present if self.verb else "also"


@dataclass
class Preview:
    config: Config
    plan: Plan
    error: str | None = None
    """Why the policy cannot be planned. Its plan is then empty."""

    @classmethod
    def of(cls, config: Config, name: str, options: Options, host: Host) -> "Preview":
        empty = Plan(name, config.policies[name], options.now or 0)
        try:
            return cls(config, plan_policy(config, name, options, host))
        except AbortError as abort:
            return cls(config, empty.adding(aborts=[abort]))
        except SweeperError as error:
            return cls(config, empty, str(error))
        except StoppedError:
            raise
        except Exception as error:  # as in a run, a bug with one policy must not hide the others
            return cls(config, empty, f"internal error, please report it: {error!r}")

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def policy(self) -> Policy:
        return self.config.policies[self.name]

    @cached_property
    def description(self) -> Description[Policy]:
        return describe(self.policy)

    @property
    def has_sizes(self) -> bool:
        return self.description.has_sizes

    @property
    def roots(self) -> Sequence[RootPlan]:
        return self.plan.roots

    @property
    def aborts(self) -> Sequence[AbortError]:
        return self.plan.aborts

    @property
    def problems(self) -> Sequence[Problem]:
        return self.plan.problems

    @property
    def places(self) -> list[str]:
        """Its roots, as configured and as resolved."""
        return [*self.policy.sources, *(root.inventory.root for root in self.roots)]

    @property
    def status(self) -> Status:
        return Status.FAILED if self.error else Status.ABORTED if self.aborts else Status.DONE

    @property
    def is_unscanned(self) -> bool:
        """Whether no root could be read, so that a count of zero would be a guess."""
        return not self.roots and self.status is not Status.DONE

    @property
    def total(self) -> int:
        return self.plan.total

    @property
    def going(self) -> int:
        return self.plan.deletions

    @property
    def skipped(self) -> int:
        from_trash = sum(self.by_verb[verb] for verb in Verb if verb.takes_candidates and not verb.takes_items)
        return self.plan.candidates - self.going - from_trash

    @property
    def held_back(self) -> int:
        """How many would be due but for an abort."""
        return sum(1 for root in self.roots for _ in root.kept_by_abort())

    @property
    def due(self) -> int:
        return self.by_verb.total()

    @cached_property
    def by_verb(self) -> Counter[Verb]:
        return self.plan.due_by_verb()

    @cached_property
    def freed(self) -> int:
        return self.plan.would_free()

    @property
    def note(self) -> str:
        """A few words on the policy's state, for the last column of a table."""
        others = [verb for verb in ASKED if self.by_verb[verb] and not (verb.takes_items and verb.is_final)]
        notes = [
            STATUS_WORDS.get(self.status) or ("incomplete" if any(self.gaps()) else ""),
            "unhealthy" if self.problems else "",
            *(f"{self.by_verb[verb]} to {verb.present}" for verb in others),
            "needs review" if self.policy.review and self.due else "",
        ]
        return ", ".join(filter(None, notes))

    @property
    def confirmation_text(self) -> str:
        """What a person is asked to agree to: "delete 3 items (1.2 MiB) and rotate 1 log"."""
        parts = [verb.request.format(amount) for verb, amount in counted(self.by_verb, self.description.noun)]
        if parts and self.freed:
            parts[0] += f" ({human_size(self.freed)})"
        return " and ".join(parts)

    def gaps(self) -> Iterator[str]:
        """Yields, escaped, what could not be read and so is missing from the counts and sizes."""
        if self.error:
            yield escape(self.error)
        after_listing = {id(abort) for root in self.roots for _, abort in root.aborted}
        after_listing.update(id(root.abort) for root in self.roots)  # each series may have an abort of its own
        yield from (escape(abort.message) for abort in self.aborts if id(abort) not in after_listing)
        for inventory in (root.inventory for root in self.roots):
            if inventory.incomplete:
                yield f"some directories in {escape(inventory.root)} cannot be read; sweeper scan names them"
            for index, health in inventory.items.health.items():
                if health is Health.UNREADABLE:
                    yield f"{escape(inventory.target(index))} cannot be read in full"

    def leaving(self) -> Iterator[ItemRow]:
        """Yields the items that would go, oldest first in each root."""
        freed = Freed()
        for root in self.roots:
            going = root.inventory.items.ranked(compress(count(), root.delete_mask), newest_first=False)
            yield from self.items(root, going, freed=freed)

    def vetoed(self) -> Iterator[ItemRow]:
        """Yields the candidates that an item guard skips."""
        for root in self.roots:
            vetoes = dict(root.skipped())
            yield from self.items(root, vetoes, vetoes.get)

    def kept_by_abort(self) -> Iterator[ItemRow]:
        """Yields the candidates in aborted roots and groups, oldest first in each root."""
        for root in self.roots:
            kept = root.inventory.items.ranked(root.kept_by_abort(), newest_first=False)
            yield from self.items(root, kept, root.veto_lookup())

    def items(
        self,
        root: RootPlan,
        indexes: Iterable[int],
        veto_on: VetoLookup = lambda index: None,
        freed: Freed | None = None,
    ) -> Iterator[ItemRow]:
        """`freed` is the running total of what goes, for items that do."""
        locate, times, reasons = root.inventory.locate, root.inventory.items.times, root.decision.reasons
        has_sizes, size, frees = self.has_sizes, None, None
        for index in indexes:
            listing, position = locate(index)
            if has_sizes:
                weight = listing.weigh((position,))
                size = weight.occupied if weight.links else weight.bytes
                if freed is not None:
                    frees = freed.add(weight) if weight.links else size
            target = listing.prefix + listing.name_at(position)
            yield ItemRow(target, times[index], size, _REASONS[reasons[index]], veto_on(index), frees)

    def extra_steps(self) -> Iterator[ExtraStep]:
        for batch in self.plan.extra_steps:
            if batch.verb.word or batch.veto:
                yield from (ExtraStep(batch.verb, target, veto=batch.veto) for target in batch.targets())
            if not batch.veto:
                yield from (ExtraStep(None, also.target, also.what) for also in batch.also)
        for _, batch in self.plan.steps():
            if batch.also and batch.verb.takes_items:
                yield from (ExtraStep(None, also.target, also.what) for also in batch.also)

    def backups(self) -> BackupFiles | None:
        """Returns the backups of a policy that could be scanned. Raises `OSError` if they cannot be listed."""
        return self.description.backups(self.config, self.name) if self.roots else None
