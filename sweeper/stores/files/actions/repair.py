"""Renames a batch whose manifest is damaged, so that no run looks at it again and a person can sort it out."""

import os
from collections.abc import Iterator

from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.verbs import Verb
from sweeper.errors import cause
from sweeper.linux.files import exists
from sweeper.linux.syscalls import rename_new
from sweeper.stores.files.actions.base import Action
from sweeper.stores.files.trash.directory import open_trash

SET_ASIDE = "damaged-"
"""Starts the new name."""


class SetBatchAside(Action[Batch]):
    """A batch's listing has the trash as its prefix, and the new name."""

    verb = Verb.REPAIR

    def journal_entry(self, batch: Batch) -> JournalData:
        return {"trash": batch.listing.prefix[:-1]}

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        for batch in batches:
            (name,), outcome = batch.names(), Outcome()
            try:
                with open_trash(batch.listing.prefix[:-1]) as trash:
                    rename_new(trash, name.removeprefix(SET_ASIDE), name)
                    outcome.done.append(name)
                    os.fsync(trash)
            except OSError as error:
                outcome.failed.append((name, cause(error)))
            yield batch, outcome

    @classmethod
    def recover(cls, names: list[str], note: JournalData) -> Outcome:
        with open_trash(note["trash"]) as trash:
            return Outcome([name for name in names if not exists(name.removeprefix(SET_ASIDE), trash)])


ACTION = SetBatchAside
