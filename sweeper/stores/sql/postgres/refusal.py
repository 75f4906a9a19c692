"""Why a deletion must be undone."""

from sweeper.core.objection import Objection

KEPT = Objection("trigger", "the database keeps the row")


class RefusedError(Exception):
    """The deletion must be undone. If it was of a single row, `objection` says why that stays."""

    def __init__(self, objection: Objection) -> None:
        self.objection = objection


class RepeatError(Exception):
    """The deletion must be undone and repeated, since some of what a trigger did went unseen."""
