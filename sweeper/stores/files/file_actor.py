"""Hands each batch of a file kind to the action of its verb."""

import itertools
from collections.abc import Iterator, Mapping

from sweeper.config.policy import RootedPolicy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.guards.facts import Root
from sweeper.host.context import RunContext
from sweeper.stores.files.actions.base import Action, Guards, SharedState, action_for
from sweeper.stores.files.timestamps import DirectoryTimes


class FileActor:
    def __init__(
        self,
        plan: Plan,
        policy: RootedPolicy,
        context: RunContext,
        roots: Mapping[str, Root],
        guards: Guards,
        *own: Action,
    ) -> None:
        """`own` take the place of the usual actions for their verbs."""
        self._actions = {action.verb: action for action in own}
        for verb in {batch.verb for _, batch in plan.steps()} - self._actions.keys():
            self._actions[verb] = action_for(verb)(policy, context)
        self._shared = SharedState(plan, roots, guards, DirectoryTimes(plan))
        self._busy: Action | None = None
        for action in self._actions.values():
            action.open(self._shared)

    def journal_entry(self, batch: Batch) -> JournalData:
        return self._actions[batch.verb].journal_entry(batch)

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        for verb, run in itertools.groupby(batches, lambda batch: batch.verb):
            yield from self._turn_to(verb).perform(run, ordered)

    def recheck(self, batch: Batch) -> Objection | None:
        return self._actions[batch.verb].recheck(batch)

    def close(self) -> None:
        for action in self._actions.values():
            action.end_workers()
        self._shared.times.restore_all()
        for action in self._actions.values():
            action.close()

    def _turn_to(self, verb: Verb) -> Action:
        """Only one action has workers at a time, so the in-use check knows all of them as sweeper's own."""
        if self._busy and self._busy.verb is not verb:
            self._busy.end_workers()
        self._busy = self._actions[verb]
        return self._busy
