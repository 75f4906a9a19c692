"""Which of another policy's claims bind the running one."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from sweeper.config.narrowing import is_narrower, selects_within
from sweeper.config.policy import Policy
from sweeper.core.verbs import Verb
from sweeper.planning.others.overlap import Relation
from sweeper.planning.others.view import Ground


class Say(Enum):
    NONE = auto()
    BINDS = auto()
    DECIDES = auto()
    """The other policy is narrower. Only a limit overrides it."""
    DISPUTES = auto()
    """Neither is narrower. Only a limit overrides it, and it is a problem."""


@dataclass(frozen=True)
class Precedence:
    ours: Policy
    our_root: str
    theirs: Policy
    their_root: str
    is_adhoc: bool
    by_rules: bool
    """False if a person has named what goes."""

    def say(self, ground: Ground, relation: Relation, takes_series: bool = False) -> Say:
        """`takes_series` says that our entry contains the whole series of their item."""
        if ground is Ground.RULE:
            return self._of_rule(relation)
        return Say.BINDS if self._binds(ground, relation, takes_series) else Say.NONE

    def _binds(self, ground: Ground, relation: Relation, takes_series: bool) -> bool:
        if ground is Ground.MARKER:
            return True
        if ground is Ground.EXCLUDE:
            return self.is_adhoc and relation in (Relation.SAME, Relation.CONTAINS)
        if Verb.of(self.ours).is_in_place:
            return ground is Ground.ACTIVE and relation is not Relation.PART
        if relation is Relation.PART:  # the item stays too
            return self.is_adhoc and ground is Ground.FLOOR
        if ground in (Ground.FLOOR, Ground.ACTIVE):
            return True
        # A series in a build stops with that build, and always has a last item. Neither must keep the build for ever.
        if takes_series or not self.by_rules:
            return False
        if ground is Ground.LAST_ITEM:
            return not Verb.of(self.theirs).keeps_data and not (relation is Relation.CONTENTS and self._names_parts)
        return True

    def _of_rule(self, relation: Relation) -> Say:
        both_delete = not (Verb.of(self.ours).keeps_data or Verb.of(self.theirs).keeps_data)
        is_unattended = self.by_rules and not (self.is_adhoc or self.ours.review)
        if not (both_delete and is_unattended and relation in (Relation.SAME, Relation.CONTENTS)):
            return Say.NONE
        if self._theirs_is_narrower:
            return Say.DECIDES
        if self._ours_is_narrower or (relation is Relation.CONTENTS and self._names_parts):
            return Say.NONE
        # A policy that only caps bytes has no wish to keep anything.
        return Say.DISPUTES if self.theirs.has_keep_rule or self.theirs.max_count else Say.NONE

    @cached_property
    def _theirs_is_narrower(self) -> bool:
        return is_narrower(self.theirs, self.their_root, self.ours, self.our_root)

    @cached_property
    def _ours_is_narrower(self) -> bool:
        return is_narrower(self.ours, self.our_root, self.theirs, self.their_root)

    @cached_property
    def _names_parts(self) -> bool:
        """Whether we select only in their items, as a cleaner of their logs does."""
        return selects_within(self.ours, self.our_root, self.theirs, self.their_root, parts=True)
