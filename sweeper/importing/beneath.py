"""Works out how an absolute glob lies to a root, by any of their names."""

import os
from collections.abc import Iterator

from sweeper.config import globs


def beneath(glob: str, root: str) -> Iterator[str]:
    """Yields the part of a glob that lies inside the root."""
    for own, above in _alignments(glob, root):
        if len(own) > len(above):
            yield "/".join(own[len(above) :])


def levels_above(glob: str, root: str) -> int | None:
    """Returns 0 if a glob names the root, 1 if its parent, and so on."""
    return min(
        (len(above) - len(own) for own, above in _alignments(glob, root) if len(own) <= len(above)), default=None
    )


def as_exclude(glob: str) -> str:
    """Spells a glob from the root so that the config reads it as that."""
    return f"./{glob}" if glob.startswith("~/") else glob


def parts(glob: str) -> list[str]:
    return ["*" if part == "**" else part for part in glob.split("/") if part not in ("", ".")]


def _alignments(glob: str, root: str) -> Iterator[tuple[list[str], list[str]]]:
    for own in _names(parts(glob)):
        for above in _names(parts(root.replace("$$", "$"))):
            if all(map(_can_match, own, above)):
                yield own, above


def _names(components: list[str]) -> tuple[list[str], list[str]]:
    """Returns a glob as it is, and with the symlinks on its way resolved."""
    fixed = next((at for at, part in enumerate(components) if globs.literal(part) is None), len(components))
    path = "/" + "/".join(globs.literal(part) or "" for part in components[:fixed])
    return components, parts(globs.escape(path if "\0" in path else os.path.realpath(path))) + components[fixed:]


def _can_match(pattern: str, of_root: str) -> bool:
    name = globs.literal(of_root)
    return name is None or bool(globs.name_test((pattern,), True)(name))
