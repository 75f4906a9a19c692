"""tmpreaper's --protect spares inodes, and an `exclude` only names."""

import os
from contextlib import suppress

from sweeper.config import globs
from sweeper.importing.beneath import parts
from sweeper.importing.survey import directories, is_hard_link
from sweeper.linux.trace import is_within


def other_name(glob: str, root: str) -> str | None:
    """Returns a symlink or hard link through which a glob now reaches something in the root."""
    try:
        alternatives = globs.expand_braces(glob)
    except ValueError:
        return None  # refused where it becomes an exclude
    found = (_other_name(each, directory) for directory in directories(root) for each in alternatives)
    return next(filter(None, found), None)


def _other_name(glob: str, root: str) -> str | None:
    real, names = os.path.realpath(root), parts(glob)
    paths = ["/" if glob.startswith("/") else root]
    for depth, name in enumerate(names, start=1):
        paths = [path for directory in paths for path in _matches(directory, name)]
        if depth < len(names) or glob.endswith(("/", "/.")):
            for link in filter(os.path.islink, paths):
                # A link in the root can be pointed anywhere tomorrow.
                is_inside = is_within(os.path.realpath(os.path.dirname(link)), real)
                if is_inside or is_within(os.path.dirname(os.path.realpath(link)), real):
                    return link
    return next(filter(is_hard_link, paths), None)


def _matches(directory: str, glob: str) -> list[str]:
    if (name := globs.literal(glob)) is not None:
        return [os.path.join(directory, name)]
    with suppress(OSError, ValueError):
        return [
            os.path.join(directory, name) for name in os.listdir(directory) if globs.name_test((glob,), False)(name)
        ]
    return []
