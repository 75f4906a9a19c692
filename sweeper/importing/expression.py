"""Parses find's arguments, with find's precedence."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeper.config.globs import literal
from sweeper.importing.notes import Notes, refuse
from sweeper.importing.shell import Word

NEWER = ("-newermt", "-newerct", "-newerat")
AGES = ("-mtime", "-mmin", "-ctime", "-cmin", "-atime", "-amin", *NEWER)
EXECUTORS = ("-exec", "-execdir")
PRINTERS = ("-print", "-print0", "-printf", "-ls")
_WITH_VALUE = (*AGES, "-name", "-iname", "-path", "-wholename", "-type", "-xtype", "-printf", "-size", "-user", "-uid")
_BARE = ("-empty", "-delete", "-prune", "-print", "-print0", "-ls")
_IGNORED_OPTIONS = ("-xdev", "-mount", "-noleaf", "-ignore_readdir_race", "-nowarn", "-true")
_HINTS = {
    "-i?regex(type)?": "write it with -name, or see name_format",
    "-[ac]?newer.*": "a policy counts age from now; write it like -mtime +7",
    "-ok(dir)?": "it asks first; import it as -exec, and set review = true",
    "-L|-follow": "a policy never follows symlinks; remove it",
}
_MAX_NESTING = 50


class Primary(NamedTuple):
    """A test or an action."""

    name: str
    values: tuple[str, ...] = ()
    one_by_one: bool = False
    """For -exec: it ends in a semicolon."""


class Not(NamedTuple):
    term: "Term"


class AnyOf(NamedTuple):
    chains: list[list["Term"]]
    """What -o separates; within each, all terms must hold."""


Term = Primary | Not | AnyOf


@dataclass
class Find:
    starts: list[Word] = field(default_factory=list)
    chains: list[list[Term]] = field(default_factory=list)
    mindepth: int = 0
    maxdepth: int | None = None
    follows_starts: bool = False
    has_age: bool = False
    depth_first: bool = False
    acts_at_once: bool = False
    """It removes each match before it tests the next, unlike `-exec ... +` and xargs."""


def parse(arguments: list[Word], notes: Notes) -> Find:
    return _Parser(arguments, notes).parse()


class _Parser:
    def __init__(self, arguments: list[Word], notes: Notes) -> None:
        self._rest, self._notes, self._find = arguments[::-1], notes, Find()

    def parse(self) -> Find:
        find = self._find
        while self._next in ("-H", "-P"):
            find.follows_starts = self._rest.pop().text == "-H"
        while self._next is not None and not self._next.startswith("-") and self._next not in ("(", "!"):
            find.starts.append(self._rest.pop())
        find.starts = find.starts or [Word(".", ".")]
        find.chains = self._alternatives(0) if self._rest else [[]]
        if self._rest:
            refuse(")", "nothing opens it")
        return find

    @property
    def _next(self) -> str | None:
        return self._rest[-1].text if self._rest else None

    def _accept(self, *texts: str) -> bool:
        return self._next in texts and bool(self._rest.pop())

    def _alternatives(self, nesting: int) -> list[list[Term]]:
        chains = [self._chain(nesting)]
        while self._accept("-o", "-or"):
            chains.append(self._chain(nesting))
        if len(chains) > 1 and not all(chains):
            refuse("an option alone beside -o", "find's own reading of that is erratic; put the option first")
        return chains

    def _chain(self, nesting: int) -> list[Term]:
        terms = self._terms(nesting)
        while self._next not in (None, ")", "-o", "-or"):
            self._accept("-a", "-and")
            terms += self._terms(nesting)
        return terms

    def _terms(self, nesting: int) -> list[Term]:
        if nesting > _MAX_NESTING:
            refuse("the expression", f"it nests over {_MAX_NESTING} deep; simplify it")
        if self._accept("!", "-not"):
            return [Not(AnyOf([self._terms(nesting + 1)]))]
        if not self._accept("("):
            name, terms = self._next, self._primary()
            if nesting and not terms:
                refuse(f"{name} in parentheses or after !", "find can reject an option there; put it first")
            return terms
        chains = self._alternatives(nesting + 1)
        if not self._accept(")"):
            refuse("(", "nothing closes it")
        return chains[0] if len(chains) == 1 else [AnyOf(chains)]

    def _primary(self) -> list[Term]:
        """Parses one test or action. An option is always true, so it gives no term."""
        name = self._value("the expression").text
        self._find.depth_first |= name in ("-depth", "-delete")
        self._find.acts_at_once |= name == "-delete"
        if name in _BARE:
            return [Primary(name)]
        if name in EXECUTORS:
            return [self._command(name)]
        if name in _WITH_VALUE:
            value = self._value(name)
            self._find.has_age |= name in AGES
            if literal(value.pattern) is None:
                self._notes.reviews.append(f"The shell can narrow {name} {value.text} to one name; put it in quotes.")
            return [Primary(name, (value.text,))]
        if name in ("-mindepth", "-maxdepth"):
            if not re.fullmatch(r"[0-9]{1,9}", depth := self._value(name).text):
                refuse(f"{name} {depth}", "it needs a whole number")
            setattr(self._find, name[1:], int(depth))
        elif name == "-daystart":
            self._notes.differences.append("-daystart is dropped: age counts from now, so items stay up to a day more.")
        elif name not in (*_IGNORED_OPTIONS, "-depth"):
            hints = (hint for names, hint in _HINTS.items() if re.fullmatch(names, name))
            unknown = "a policy has nothing like it" if name.startswith("-") else "find takes no such word there"
            refuse(name, next(hints, unknown))
        return []

    def _value(self, name: str) -> Word:
        return self._rest.pop() if self._rest else refuse(name, "it is cut short; paste the whole line")

    def _command(self, name: str) -> Primary:
        words: list[str] = []
        while self._next != ";" and not (words[-1:] == ["{}"] and self._next == "+"):
            if not self._rest:
                refuse(name, "it must end with \\; or {} +; quote the whole line, so that the backslash survives")
            words.append(self._rest.pop().text)
        one_by_one = self._rest.pop().text == ";"
        self._find.acts_at_once |= one_by_one
        return Primary(name, tuple(words), one_by_one)
