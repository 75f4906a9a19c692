"""Turns find's patterns and depths into globs, whose wildcards neither match a leading dot nor cross a slash."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from sweeper.config import globs
from sweeper.importing.expression import PATHS, Test
from sweeper.importing.notes import ImportNotes, refuse

_TOKEN = re.compile(r"\*+|\\.|\[[!^]?(?:\[:(?:digit|alpha|alnum|lower|upper|xdigit):\]|[\w.+-])+\]|.", re.A | re.S)
_WILDCARDS = ("*", "?")
_MAX_DOTTED_DEPTH = 6  # each level doubles the alternatives
MAX_DEPTH = 16
_NOT_ASCII = "[![:ascii:]]"
_PIECE = re.compile(r"\\.|\[[!^]?\]?(?:\[:\w+:\]|[^]])*\]|.", re.S)


class Depths(NamedTuple):
    least: int
    most: int | None


def tokens(pattern: str, fold_case: bool = False) -> list[str]:
    """Returns a piece of a glob for each wildcard, set or character of a pattern that has no slash."""
    if not pattern or "/" in pattern:
        refuse(f"the name '{pattern}'", "no name is empty or has a slash, so find never matches it")
    return [_token(token, pattern, fold_case) for token in _TOKEN.findall(pattern)]


def _token(token: str, pattern: str, fold_case: bool) -> str:
    if token[0] in _WILDCARDS:
        return token[0]
    if token in ("[", "\\") or (token[0] == "[" and fold_case and re.search("[A-Za-z]", token)):
        refuse(f"the pattern {pattern}", "write its [set] with plain letters and digits, under -name")
    if token[0] == "[":
        return token.replace("[^", "[!")
    cases = dict.fromkeys((token[-1].lower(), token[-1].upper(), token[-1]))
    if fold_case and len(cases) == 2 and all(len(case) == 1 for case in cases):
        return f"[{''.join(cases)}]"
    return globs.escape(token[-1])


def tokens_of(test: Test, spares: bool = False) -> list[str]:
    """Letters outside ASCII have a case only in some locales, so that is ignored only where the test spares."""
    plain, folded = tokens(test.value), tokens(test.value, test.name == "-iname")
    return [wide if spares or wide.isascii() else exact for exact, wide in zip(plain, folded, strict=True)]


def _dot_name_forms(pieces: list[str]) -> Iterator[str]:
    """Yields the globs for the names in which the first wildcard stands for a leading dot."""
    first, rest = pieces[0], pieces[1:]
    if first == "*":
        yield "." + "".join(pieces)
        if rest:
            yield from ["".join(rest)] if rest[0] == "." else _dot_name_forms(rest)
    elif first == "?" or (first[0] == "[" and globs.Matcher.for_trees([(f"x{first}",)]).test("x.")):
        yield "." + "".join(rest)


def _name_glob(name: Test | None) -> str:
    pieces = tokens_of(name) if name else ["*"]
    forms = [form for form in dict.fromkeys(["".join(pieces), *_dot_name_forms(pieces)]) if form not in (".", "..")]
    if not forms:
        refuse(str(name), "a policy never deletes its root")
    return forms[0] if len(forms) == 1 else f"{{{','.join(forms)}}}"


def matches(name: Test | None, entry: str | None, depths: Depths, whole: bool, notes: ImportNotes) -> list[str]:
    """Returns the `match` patterns. `entry` is the `*` of `find DIR/*`, and `whole` says that directories are items."""
    found = []
    if entry and depths.least == 0:
        if name is None:
            found.append(entry)
        elif entry == "*" and not name.value.startswith((".", "\\.")):
            found.append("".join(tokens_of(name)))
        elif entry != "*":
            notes.differences.append(f"What {entry} names stays, even if it matches {name}; only its contents go.")
    least, most = max(depths.least, 1), depths.most
    if whole and name is None and most != depths.least:
        notes.differences.append("Only the outermost directories are judged, not the old ones inside a young one.")
        most = 0 if found else least if most is None else min(least, most)
    start = f"{entry}/" if entry else ""
    return found + [f"{start}{parent}{_name_glob(name)}" for parent in _parent_globs(least, most, notes)]


def _parent_globs(least: int, most: int | None, notes: ImportNotes) -> list[str]:
    """Returns globs for the directories above an item."""
    if least > MAX_DEPTH:
        refuse(f"-mindepth {least}", f"that is over {MAX_DEPTH}; start find further down")
    if most is not None and most > MAX_DEPTH:
        notes.differences.append(f"What lies over {MAX_DEPTH} levels deep stays.")
    deepest = least if most is None else min(most, MAX_DEPTH)
    if deepest > _MAX_DOTTED_DEPTH:
        notes.differences.append(f"Over {_MAX_DOTTED_DEPTH} levels deep, what is in a dot-directory may stay.")
    parents = [("{*,.*}/" if depth <= _MAX_DOTTED_DEPTH else "*/") * (depth - 1) for depth in range(least, deepest + 1)]
    if most is not None:
        return parents
    notes.differences.append("What is in a dot-directory within another dot-directory stays.")
    return [f"{parents[0]}**/", f"{parents[0]}**/.*/**/"]


def name_excludes(test: Test, depths: Depths) -> list[str]:
    """Returns the `exclude` patterns for a name test. `depths` count from the root. Excludes match dot-names too."""
    name = "".join(tokens_of(test, spares=True))
    if name in (".", ".."):
        return []
    if depths.most is None or depths.most > _MAX_DOTTED_DEPTH:
        return [f"**/{name}"]
    return ["*/" * (depth - 1) + name for depth in range(max(depths.least, 1), depths.most + 1)]


def path_exclude(test: Test, start: str) -> str:
    """Returns an `exclude` that covers at least what a -path test does. `start` is as it was typed."""
    assert test.name in PATHS
    prefix = start if start.endswith("/") else f"{start}/"
    anywhere = test.value.startswith("*/")
    rest = test.value.removeprefix("*/" if anywhere else prefix)
    *above, last = rest.removesuffix("/*").split("/")
    # find's wildcards cross slashes. Only a final * is safe, since an excluded directory is never entered.
    names = [*above, last.removesuffix("*")]
    if rest == test.value or re.search(r"[*?[\\]", start + "".join(names)) or {"", ".", ".."} & {*above, last}:
        refuse(str(test), f"only the forms {prefix}DIR/* and */DIR/* are known; leave it out, and write an exclude")
    if anywhere and any(fnmatchcase(name, (*above, last)[0]) for name in start.split("/")[1:]):
        refuse(str(test), f"it also matches {start} itself; correct it")
    glob = "/".join(map(globs.escape, names)) + ("*" if last.endswith("*") else "")
    return f"**/{glob}" if anywhere else glob


def uncertain_names(glob: str, selects: bool) -> Iterator[str]:
    """Yields a glob for the names that must stay too, given the glob of a name that the line selects or spares.

    Outside ASCII, a pattern's meaning depends on the locale that the line ran in. A policy's classes and ranges hold
    only ASCII, and its `?` is one character. Under UTF-8, find's `[[:alpha:]]` also holds é. Under the C locale, its
    `?` is one byte.
    """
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
