"""Cleans up repositories after their worktrees are deleted, and retries in later runs what failed."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from sweeper.core.batch import Batch, JournalData, Outcome, SideEffect
from sweeper.core.inventory import Listing
from sweeper.core.verbs import Verb
from sweeper.errors import SweeperError
from sweeper.stores.files.actions.base import Action
from sweeper.stores.git.age import RepositoryAge
from sweeper.stores.git.registration import Registration, leftovers, remove_git_data

_GIVE_UP_SECONDS = 7 * 86400


@dataclass(kw_only=True)
class Retry(Batch):
    """An extra step that removes a registration or branch that an earlier run could not."""

    registration: Registration


class CleanUp(Action):
    """Performs each `Retry`. Git needs the repository, so no confined worker can."""

    verb = Verb.MAINTAIN

    def journal_entry(self, batch: Batch) -> JournalData:
        assert isinstance(batch, Retry)
        return {"retry": asdict(batch.registration), "also": [list(also) for also in batch.also]}

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        return ((batch, self.recover(batch.names(), self.journal_entry(batch))) for batch in batches)

    @classmethod
    def recover(cls, names: list[str], note: JournalData) -> Outcome:
        outcome, also = Outcome(), [SideEffect(*each) for each in note["also"]]
        if failure := remove_git_data(Registration(**note["retry"]), outcome, also):
            outcome.failed.append((names[0], failure))
        return outcome


def after_deletion(
    root: str, registrations: Sequence[tuple[str, Registration]], outcome: Outcome
) -> list[tuple[str, str]]:
    """Removes the git data of the deleted items, and returns the failures by item name.

    A half-removed item keeps its git data. Its journal entry lists it for the run that finishes the item.
    """
    for note in outcome.unfinished:
        note["registrations"] = [asdict(each) for name, each in registrations if name == note["name"]]
    failures = []
    for name, registration in registrations:
        if name in outcome.done and (failure := remove_git_data(registration, outcome)):
            failures.append((name, failure))
            outcome.unfinished.append({"retry": asdict(registration), "root": root, "at": time.time()})
    return failures


def needs_retry(note: JournalData) -> bool:
    """Whether a failed cleanup still has something to do. It is given up after a week."""
    if time.time() - note["at"] > _GIVE_UP_SECONDS:
        return False
    try:
        registration = Registration(**note["retry"])
        age = RepositoryAge(registration.common, registration.state_dir, [])
        return age.was_interrupted or bool(leftovers(registration))
    except (OSError, SweeperError):
        return True


def plan_retries(root: str, unfinished: Iterable[JournalData]) -> list[Batch]:
    """Returns a step for each failed cleanup under `root`."""
    extra_steps: list[Batch] = []
    notes = (note for note in unfinished if "retry" in note and note["root"] == root)
    for registration in dict.fromkeys(Registration(**note["retry"]) for note in notes):
        directory, name = os.path.split(registration.checkout)
        listing = Listing(prefix=f"{directory}/", packed_names=name)
        with contextlib.suppress(OSError, SweeperError):  # the repository is out of reach for now
            also = leftovers(registration)
            extra_steps.append(
                Retry(verb=Verb.MAINTAIN, listing=listing, positions=[0], also=also, registration=registration)
            )
    return extra_steps
