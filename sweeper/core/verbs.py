"""The word for each thing that can be done to an entry, and all that code outside its action may know of it."""

from enum import Enum
from typing import NamedTuple

from sweeper.config.policy import Policy


class _Traits(NamedTuple):
    word: str
    """In the audit log. An action without one has no line of its own."""
    present: str
    past: str
    request: str = ""
    """What a person is asked to agree to, if anything. The braces stand for a count with its noun."""
    noun: str = ""
    """For what it acts on, unless that is the policy's own."""
    limit: str = ""
    """For a step that takes no item: the key that asks for it, and that is missed if the step is not done."""
    takes_items: bool = False
    """It acts on the items of a root, so every gate and every check of a deletion covers it."""
    takes_emptied: bool = False
    """It takes the directories that earlier steps leave empty."""
    is_final: bool = False
    """What it takes is gone for good, and counts as deleted."""
    is_undoable: bool = False
    """It only puts a deletion off, and so frees nothing."""
    is_in_place: bool = False
    """The data stays in its directory."""
    makes_files: bool = True
    """It makes files that can be items of a later step or policy."""
    gives_back: bool = False
    """It undoes what an earlier step did."""
    obeys_holds: bool = True
    suffix: str = ""
    """What it adds to the name of an item that stays in its directory."""
    why: str = ""
    """For a step that takes no item: the sentence that tells a person why it is due."""


class Verb(Enum):
    """Journals hold the names, and saved plans `present`."""

    DELETE = _Traits("DELETED", "delete", "deleted", "delete {}", takes_items=True, is_final=True, makes_files=False)
    EXPIRE = _Traits(
        "DELETED", "expire", "deleted from the trash", "delete {} from the trash", is_final=True, makes_files=False
    )
    TRASH = _Traits(
        "TRASHED", "trash", "trashed", "move {} to the trash", takes_items=True, is_undoable=True, makes_files=False
    )
    COMPRESS = _Traits(
        "COMPRESSED", "compress", "compressed", "compress {}", takes_items=True, is_in_place=True, suffix=".gz"
    )
    MOVE = _Traits("MOVED", "move", "moved", "move {}", takes_items=True)
    ROTATE = _Traits(
        "ROTATED",
        "rotate",
        "rotated",
        "rotate {}",
        noun="log",
        limit="max_size",
        why="It is over max_size, so it would be archived and emptied.",
    )
    PRUNE = _Traits(
        "PRUNED",
        "prune",
        "pruned",
        takes_emptied=True,
        makes_files=False,
        why="All that is in it would go, and prune_empty_dirs is set.",
    )
    RESTORE = _Traits("RESTORED", "restore", "restored", gives_back=True, obeys_holds=False)
    REPAIR = _Traits("REPAIR", "repair", "repaired", makes_files=False, obeys_holds=False)
    MAINTAIN = _Traits("", "maintain", "maintained")
    """A backup, a vacuum, the cleanup of a repository."""

    def __init__(self, *values: object) -> None:
        traits = _Traits._make(values)
        self.word, self.present, self.past = traits.word, traits.present, traits.past
        self.request, self.noun, self.limit = traits.request, traits.noun, traits.limit
        self.suffix, self.why, self.takes_emptied = traits.suffix, traits.why, traits.takes_emptied
        self.takes_items, self.is_final, self.is_undoable = traits.takes_items, traits.is_final, traits.is_undoable
        self.is_in_place, self.makes_files = traits.is_in_place, traits.makes_files
        self.gives_back, self.obeys_holds = traits.gives_back, traits.obeys_holds

    @classmethod
    def of(cls, policy: Policy) -> "Verb":
        """Returns what a policy does with its due items."""
        return cls[policy.action.upper()] if policy.trash_period is None else cls.TRASH

    @property
    def takes_candidates(self) -> bool:
        """Whether what it acts on counts among a run's candidates: items, and entries of the trash."""
        return self.takes_items or self.is_final

    @property
    def takes_contents(self) -> bool:
        """Whether all that is in a directory goes along."""
        return (self.takes_candidates and not self.is_in_place) or self.gives_back

    @property
    def deletes_items(self) -> bool:
        """Whether it takes items from their root for good."""
        return self.takes_items and self.is_final

    @property
    def keeps_data(self) -> bool:
        """Whether it takes items, and yet they are never deleted."""
        return self.takes_items and not (self.is_final or self.is_undoable)

    @property
    def moves_away(self) -> bool:
        """Whether it takes items to another directory, where they stay."""
        return self.keeps_data and not self.is_in_place


ASKED = tuple(verb for verb in Verb if verb.request)
"""Those that make a plan worth a question."""
SUFFIXES = tuple(verb.suffix for verb in Verb if verb.suffix)
"""What an item that stays in its directory can gain."""
NOT_DELETING = tuple(verb for verb in Verb if verb.takes_items and not verb.is_final)
"""Those that have a count of their own beside `deleted`."""
