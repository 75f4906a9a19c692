"""The store for logs. Its items are the archives; rotating a log is a chore that comes before their deletion."""

from sweeper.config.policy import LogfilePolicy, PathsPolicy, RootedPolicy
from sweeper.guards.facts import Root, Surroundings
from sweeper.stores.base import Batch, Needs, Note, Outcome, Request
from sweeper.stores.inventory import Inventory, Survey
from sweeper.stores.logfile import recovery
from sweeper.stores.logfile.names import with_archives
from sweeper.stores.logfile.planning import Sorter
from sweeper.stores.logfile.rotation import Rotation, rotate
from sweeper.stores.paths.listing import PathBatch
from sweeper.stores.paths.scan import Findings
from sweeper.stores.paths.store import PathsStore
from sweeper.system import landlock


class LogfileStore(PathsStore):
    _RIGHTS = landlock.REWRITE

    def __init__(self, request: Request) -> None:
        policy = request.config.policies[request.name]
        assert isinstance(policy, LogfilePolicy)
        self._logs = policy
        self._rotations: dict[str, list[Rotation]] = {}
        super().__init__(request)

    def _as_paths_policy(self) -> PathsPolicy:
        shared = {key: getattr(self._logs, key) for key in RootedPolicy.model_fields}
        return PathsPolicy.model_construct(**{**shared, "type": "file", "match": with_archives(self._logs.match)})

    def needs(self) -> Needs:
        return super().needs()._replace(acts_as_owner=True)

    def before(self, inventory: Inventory, going: bytearray) -> list[Batch]:
        return [*self._rotations[inventory.root]]

    def note(self, batch: Batch) -> Note:
        return recovery.note_for(batch) if isinstance(batch, Rotation) else super().note(batch)

    @classmethod
    def recover(cls, names: list[str], note: Note) -> Outcome:
        return recovery.recover(names[0], note) if "archive" in note else super().recover(names, note)

    def _take_stock(self, root: Root, findings: Findings, survey: Survey) -> None:
        sorter = Sorter(self._logs, self.request)
        sorter.sort(sorted(findings.listings, key=lambda listing: (listing.parts, listing.packed_names)))
        findings.listings, self._rotations[root.path] = sorter.archives, sorter.rotations
        findings.warnings += sorter.warnings
        super()._take_stock(root, findings, survey)

    def _work(self, around: Surroundings, batch: PathBatch) -> Outcome:
        if isinstance(batch, Rotation):
            return rotate(self.policy, self.request.stop, around, batch)
        return super()._work(around, batch)
