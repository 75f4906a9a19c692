"""How holds apply to what a policy does."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache
from importlib import import_module

from sweeper.core.batch import Batch
from sweeper.core.holds import Holds, Terms
from sweeper.core.listing import Listing, TrashListing
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.host.context import RunContext

_SPECIAL = {"rows": "sweeper.stores.sql.sqlite.protection", "postgres": "sweeper.stores.sql.postgres.protection"}


class HoldGuard:
    """Serves the kinds whose items are files. Another kind overrides it, and names its class `GUARD`."""

    def __init__(self, holds: Holds, context: RunContext) -> None:
        self.holds = holds
        self._worded = cache(lambda terms: terms.veto)

    @staticmethod
    def lacks(name: str, context: RunContext) -> bool:
        """Whether the policy's database has no such `table` or `table/key`. Raises `SweeperError` if it cannot tell."""
        return False

    @staticmethod
    def table_ids(names: Collection[str], context: RunContext) -> dict[str, set[str]]:
        """Returns the marks of the tables that each `table` or `table/key` can mean. Raises `SweeperError`."""
        return {}

    def on_item(self, target: str) -> Terms | None:
        """Returns a hold on an item, on a part of it, or on something that contains it."""
        return self.holds.on(target)

    def on_dependents(self, target: str) -> Veto | None:
        """Vetoes an item that is not held itself, but would take along something that is."""
        return None

    def on_side_effects(self, batch: Batch) -> Veto | None:
        """Vetoes a batch that would also remove something held, such as a worktree's registration."""
        for also in batch.also:
            if terms := self.holds.on(also.target):
                return Veto("hold", f"its {also.what} is held {terms}")
        return None

    def veto_on(self, target: str) -> Veto | None:
        terms = self.on_item(target)
        return self._worded(terms) if terms else self.on_dependents(target)

    def screen(self, _: Verb, listing: Listing, position: int, target: str) -> Veto | None:
        """A hold on the former path of an entry in the trash keeps that too."""
        former = listing.origins[position] if isinstance(listing, TrashListing) else None
        return self.veto_on(target) or (self.veto_on(former) if former else None)

    def sift(self, batch: Batch) -> Iterable[Batch]:
        """Returns the parts of any batch, those that must stay with their `veto`. Planning and a run ask alike."""
        if not batch.verb.word:
            return [self.restrict(batch)]
        common = self.on_side_effects(batch)
        if not batch.veto:
            return batch.sift(lambda *entry: self.screen(*entry) or common)
        # A hold comes before an obstacle, which would otherwise count as a problem.
        return [replace(part, veto=part.veto or batch.veto) for part in self.sift(replace(batch, veto=None))]

    def restrict(self, step: Batch) -> Batch:
        """Returns a step that has no line of its own as the holds allow it: unchanged, reduced or vetoed."""
        terms = first(map(self.on_item, step.targets()))
        veto = terms.veto if terms else self.on_side_effects(step)
        return replace(step, veto=veto) if veto else step


def hold_guard(holds: Holds, context: RunContext) -> HoldGuard:
    """Raises `SweeperError` if it cannot be told what the holds keep."""
    return guard_class(context)(holds, context)


def guard_class(context: RunContext) -> type[HoldGuard]:
    module = _SPECIAL.get(context.policy.package)
    guard: type[HoldGuard] = import_module(module).GUARD if module else HoldGuard
    return guard


def first(found: Iterable[Terms | None]) -> Terms | None:
    return next(filter(None, found), None)
