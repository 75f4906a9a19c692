"""Patches that change the world at an exact moment of a real run."""

from tests.support import seams
from tests.support.patches import after, before


def between_plan_and_removal(statement):
    return before(seams.acting, statement)


def after_rename_aside(statement):
    """Runs in the worker, which cannot write outside the root. The line sees `directory`, `old` and `new`."""
    named = f"directory, old, new = arguments\n    if new.startswith('.sweeper-'):\n        {statement}"
    return after(seams.renaming_aside, named)
