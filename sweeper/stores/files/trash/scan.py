"""The scan of a policy that has a trash."""

from sweeper.config.policy import PathsPolicy
from sweeper.core.plan import Plan
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.linux import landlock
from sweeper.stores.files.file_actor import FileActor, Job
from sweeper.stores.files.file_scan import FileScan
from sweeper.stores.files.trash import survey
from sweeper.stores.files.trash.actor import TrashActor


class TrashScan(FileScan):
    def __init__(self, policy: PathsPolicy, context: RunContext) -> None:
        super().__init__(policy, context, wide=True)
        self._survey = survey.Survey(context, self.result, self.guard_context)

    def open(
        self, plan: Plan, job: Job | None = None, rights: int = landlock.REMOVE, bundled: bool = True
    ) -> FileActor:
        self._survey.remove_empty_batches()
        return TrashActor(plan, self._context, self.guard_context, self.roots)

    def _check_root(self, root: Root, guard_context: GuardContext) -> None:
        super()._check_root(root, guard_context)
        survey.check_root(self._policy, root.path)
