"""Glob syntax, matched one path component at a time so that a walk can tell where to stop."""

import fnmatch
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import compress
from typing import NamedTuple

from sweeper.config import limits

GLOBSTAR = "**"
_TOP = "."
"""Starts an exclude that names one entry of the root."""
_SET = re.compile(r"((?<!\\)\[[^]]*\])")
Pattern = tuple[str, ...]
NameTest = Callable[[str], object]
Position = frozenset[Pattern]
"""What remains to be matched of each pattern, in some directory."""


def escape(literal: str) -> str:
    return re.sub(r"([\\*?\[\]{},])", r"\\\1", literal)


def literal(component: str) -> str | None:
    """The one name that a component stands for, or None if it has wildcards."""
    if re.search(r"[*?\[]", re.sub(r"\\.", "", component, flags=re.S)):
        return None
    return re.sub(r"\\(.)", r"\1", component, flags=re.S)


def expand_braces(text: str) -> list[str]:
    if "{" not in text:
        return [text]

    import bracex

    try:
        return bracex.expand(text, keep_escapes=True, limit=limits.BRACE_EXPANSIONS)
    except (bracex.ExpansionLimitException, RecursionError):
        raise ValueError(
            f"{text[:80]!r} expands past the limit of {limits.BRACE_EXPANSIONS} alternatives; use a wildcard"
        ) from None


def parse_pattern(text: str) -> list[Pattern]:
    """The components of a glob that is relative to a root, once for each brace alternative."""
    # Taken literally, such an exclude would match nothing, and so widen the deletion.
    if text.startswith("~/") or re.search(r"(?<!\\)\$\{", text):
        raise ValueError(f"{text!r} must be a glob relative to the root, where ~ and variables do not expand")
    patterns = []
    for alternative in expand_braces(text) or [""]:
        parts = tuple(part for part in alternative.split("/") if part not in ("", "."))
        if not parts or alternative.startswith("/") or ".." in parts or "\0" in alternative:
            raise ValueError(f'{text!r} must be a glob relative to the root, like "*.log" or "cache/**"')
        patterns.append(parts)
    return patterns


def parse_exclude(text: str) -> list[Pattern]:
    """Like `parse_pattern`, but tells "./name", which is in the root, from "name", which is at any depth."""
    patterns = zip(expand_braces(text) or [""], parse_pattern(text), strict=True)
    return [(_TOP, *parts) if len(parts) == 1 and written.startswith("./") else parts for written, parts in patterns]


def is_reserved(name: str) -> bool:
    """Names that no pattern ever selects."""
    return name.startswith(".sweeper-") or name == "lost+found"


class Matcher(NamedTuple):
    """A set of patterns, seen from one directory. Falsy when nothing beneath it can match."""

    position: Position
    dot_names: bool
    loose: bool = False
    """Letter case and Unicode form make no difference."""
    anywhere: Position = frozenset()
    """The patterns that start anew in each directory."""

    @classmethod
    def for_match(cls, patterns: Iterable[Pattern]) -> "Matcher":
        # A final ** means everything beneath, not the directory itself.
        return cls(_position_of((*p, "*") if p[-1] == GLOBSTAR else p for p in patterns), False)

    @classmethod
    def for_any_depth(cls, patterns: Iterable[Pattern]) -> "Matcher":
        """Like `for_match`, but a pattern of one component matches at any depth."""
        return cls.for_match((GLOBSTAR, *each) if len(each) == 1 else each for each in patterns)

    @classmethod
    def for_trees(cls, patterns: Iterable[Pattern]) -> "Matcher":
        """For patterns that see dot-names, and stand for all that is beneath a match."""
        # A matching directory is never entered, so "keep/**" need only match "keep".
        return cls(_position_of(map(_without_final_globstar, patterns)), True)

    @staticmethod
    def for_exclude(patterns: Iterable[Pattern], loose: bool = True) -> "Matcher":
        """A pattern of one component matches at any depth, down to where `for_contents` is called."""
        return _for_exclude(tuple(patterns), loose)

    def along(self, parts: Iterable[str], item_depth: int) -> "Matcher | None":
        """Follows a path whose first `item_depth` names are an item. Returns None if it matches one on the way."""
        here = self
        for depth, name in enumerate(parts, 1):
            if here and here.test(name):
                return None
            here = (here.for_contents() if depth == item_depth else here).enter(name)
        return here

    def as_excludes(self) -> list[Pattern]:
        """Returns what `for_exclude` would need to start in this directory."""
        return [*self.anywhere, *((_TOP, *each) if len(each) == 1 else each for each in self.position - self.anywhere)]

    def for_contents(self) -> "Matcher":
        """Returns the matcher with which to enter a directory that is an item."""
        return self._replace(anywhere=frozenset()) if self.anywhere else self

    def __bool__(self) -> bool:
        return bool(self.position)

    @property
    def test(self) -> NameTest:
        """Whether a name in this directory matches."""
        return _final_test(self)

    @property
    def descends(self) -> bool:
        return bool(_first_tests(self))

    @property
    def first_tests(self) -> tuple[NameTest, ...]:
        """The tests of a subdirectory's name that decide what `enter` returns."""
        return _first_tests(self)

    def enter(self, name: str) -> "Matcher":
        return _entered(self, tuple([test(name) is not None for test in _first_tests(self)]))


@cache
def _for_exclude(patterns: tuple[Pattern, ...], loose: bool) -> Matcher:
    position = Matcher.for_trees(each[1:] if each[0] == _TOP else each for each in patterns).position
    anywhere = frozenset(_without_final_globstar(each) for each in patterns if len(each) == 1)
    return Matcher(position, True, loose, anywhere)


@cache
def _first_components(matcher: Matcher) -> tuple[str, ...]:
    """Returns what a subdirectory's name can match."""
    return tuple(sorted({pattern[0] for pattern in matcher.position if len(pattern) > 1}))


@cache
def _first_tests(matcher: Matcher) -> tuple[NameTest, ...]:
    return tuple(name_test((each,), matcher.dot_names, matcher.loose) for each in _first_components(matcher))


@lru_cache(maxsize=4096)
def _entered(matcher: Matcher, matches: tuple[bool, ...]) -> Matcher:
    matched = set(compress(_first_components(matcher), matches))
    rests = (p if p[0] == GLOBSTAR else p[1:] for p in matcher.position if len(p) > 1 and p[0] in matched)
    return matcher._replace(position=_position_of(rests) | matcher.anywhere)


def _without_final_globstar(pattern: Pattern) -> Pattern:
    while pattern and pattern[-1] == GLOBSTAR:
        pattern = pattern[:-1]
    return pattern or ("*",)


def _position_of(patterns: Iterable[Pattern]) -> Position:
    """Adds the readings in which a leading ** matches no directory."""
    position = set()
    for pattern in patterns:
        position.add(pattern)
        while pattern[0] == GLOBSTAR:
            pattern = pattern[1:]
            position.add(pattern)
    return frozenset(position)


@cache
def _final_test(matcher: Matcher) -> NameTest:
    return name_test(tuple(sorted(p[0] for p in matcher.position if len(p) == 1)), matcher.dot_names, matcher.loose)


@cache
def name_test(components: tuple[str, ...], dot_names: bool, loose: bool = False) -> NameTest:
    """Returns a test for whether a name matches any of the components."""
    translate = _translate_loosely if loose else _translate
    return re.compile("|".join(translate(part, dot_names) for part in components) or "(?!)").fullmatch


def _translate_loosely(component: str, dot_names: bool) -> str:
    """Ignores letter case and Unicode form, unless the writer has chosen letters in a [set]."""
    pieces = _SET.split(component)
    if any(map(str.isalpha, "".join(pieces[1::2]))):
        return _translate(component, dot_names)
    forms = {component, unicodedata.normalize("NFC", component), unicodedata.normalize("NFD", component)}
    return f"(?i:{'|'.join(_translate(form, dot_names) for form in sorted(forms))})"


def _translate(component: str, dot_names: bool) -> str:
    if "[" in component or "\\" in component:
        import wcmatch.fnmatch as full

        return full.translate(component, flags=full.DOTMATCH if dot_names else 0)[0][0]
    # For plain wildcards the standard library's expression is quicker, and cannot backtrack badly.
    hide_dots = "" if dot_names or component.startswith(".") else r"(?!\.)"
    return hide_dots + fnmatch.translate(component)
