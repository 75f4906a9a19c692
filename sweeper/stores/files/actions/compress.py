"""Replaces a file by NAME.gz, unless another policy would then judge it more harshly."""

from collections.abc import Callable

from sweeper.config.policy import RootedPolicy
from sweeper.core.inventory import ScanResult
from sweeper.core.verbs import Verb
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.linux import copying
from sweeper.stores.files import outer_items
from sweeper.stores.files.copying.steps import Form
from sweeper.stores.files.copying.taking import CopyingAction
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.visit import Findings
from sweeper.stores.selection.misleading import ItemChange

_MOST_SAMPLED = 200
"""So many listings are searched for a note."""
_COMPRESSING = ItemChange(dict.fromkeys(("ctime", "btime"), "compressing would renew"), shrinks="compressed")


class Compress(CopyingAction):
    verb = Verb.COMPRESS
    form = Form(".gz", copying.GZIP)

    def __init__(self, policy: RootedPolicy, context: RunContext) -> None:
        super().__init__(policy, context)
        self._notes: dict[str, str] = {}

    def refine(self, root: Root, findings: Findings, enclosing: EnclosingItems) -> None:
        if enclosing:
            stride = len(findings.listings) // _MOST_SAMPLED + 1
            for number, listing in enumerate(findings.listings):
                renaming = outer_items.Renaming(listing, enclosing, self.context.name, _COMPRESSING, self.form.suffix)
                listing.add_vetoes(renaming.vetoes())
                if not number % stride:
                    self._notes |= renaming.lifted_exclusions(self._notes)

    def survey(self, result: ScanResult, guard_context: Callable[[], GuardContext]) -> None:
        super().survey(result, guard_context)
        result.notes += self._notes.values()


ACTION = Compress
