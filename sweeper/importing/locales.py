"""Names outside ASCII, on which a pattern's meaning depends on the locale that the line ran in.

A policy's classes and ranges hold only ASCII, and its `?` is one character. Under UTF-8, find's `[[:alpha:]]` also
holds é. Under the C locale, its `?` is one byte.
"""

import re
from collections.abc import Iterator

_NOT_ASCII = "[![:ascii:]]"
_PIECE = re.compile(r"\\.|\[[!^]?\]?(?:\[:\w+:\]|[^]])*\]|.", re.S)


def uncertain_names(glob: str, selects: bool) -> Iterator[str]:
    """Yields a glob for the names that must stay too, given the glob of a name that the line selects or spares."""
    pieces = _PIECE.findall(glob)
    places = [at for at, piece in enumerate(pieces) if _is_uncertain(piece, selects)]
    if not places:
        return
    before, after = "".join(pieces[: places[0]]), "".join(pieces[places[-1] + 1 :])
    if len(places) > 1:
        yield f"{before}*{_NOT_ASCII}*{after.lstrip('*')}"
    elif _has_range(pieces[places[0]]) or not (pieces[: places[0]][-1:] == ["*"] or after.startswith("*")):
        yield f"{before}{_NOT_ASCII}*{after.lstrip('*')}"


def _is_uncertain(piece: str, selects: bool) -> bool:
    if piece == "?" or piece[:2] in ("[!", "[^"):
        return True
    return not selects and len(piece) > 2 and _has_range(piece)


def _has_range(piece: str) -> bool:
    return bool(re.search(r"\[:(?!x?digit)|\w-\w", piece[1:]))
