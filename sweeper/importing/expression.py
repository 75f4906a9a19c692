"""Parses find's arguments, with find's precedence, into the plain alternatives under which an item is removed."""

import re
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from sweeper.config.globs import literal
from sweeper.importing import pipes
from sweeper.importing.notes import ImportNotes, refuse
from sweeper.importing.pipes import RemovalMode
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
NAMES = ("-name", "-iname")
PATHS = ("-path", "-wholename")
ONLY_LISTS = "The line only lists, and deletes nothing; add -delete if it should."
_DELETERS = ("-delete", *EXECUTORS)
_ACTIONS = (*_DELETERS, *PRINTERS)
_MAX_ALTERNATIVES = 256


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
_PRUNE = Primary("-prune")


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


def parse(arguments: list[Word], notes: ImportNotes) -> Find:
    return _Parser(arguments, notes).parse()


class _Parser:
    def __init__(self, arguments: list[Word], notes: ImportNotes) -> None:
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


class Test(NamedTuple):
    name: str
    value: str
    holds: bool

    def __str__(self) -> str:
        return f"{'' if self.holds else '! '}{self.name} {self.value}".rstrip()


class Clause(NamedTuple):
    """What passes all the tests is removed, unless it lies in something pruned."""

    tests: list[Test]
    pruned: list[Test]
    remover: RemovalMode
    only_lists: bool
    outermost_only: bool
    """It prunes what it has matched, even where that is too young to go."""
    garbled: tuple[str, ...]


def clauses(chains: list[list[Term]], xargs: list[str] | None, notes: ImportNotes) -> list[Clause]:
    used = {term.name for chain in chains for term in chain if isinstance(term, Primary)}
    if {"-prune", "-delete"} <= used:
        refuse("-prune with -delete", "find refuses that too, or ignores -prune; write ! -path instead")
    if xargs is not None and used.intersection(_DELETERS):
        refuse("| xargs after -delete or -exec", "keep only one of them")
    if not used.intersection(_ACTIONS):
        chains = [chain if _PRUNE in chain else [*chain, Primary("-print")] for chain in chains]
    deciding = _DELETERS if used.intersection(_DELETERS) else PRINTERS
    acting = [next((at for at, term in enumerate(chain) if _is(term, deciding)), None) for chain in chains]
    pruned = [test for chain, at in zip(chains, acting, strict=True) if at is None for test in _pruned(chain)]

    found: list[Clause] = []
    failed: list[Term] = []  # -o goes on only with what the chains before it turned down
    for chain, at in zip(chains, acting, strict=True):
        if at is None:
            if _PRUNE not in chain:
                failed.append(Not(AnyOf([_tests_of(chain)])))
                notes.differences.append("One side of -o deletes nothing, as in find; were parentheses meant?")
            continue
        remover, garbled = _remover(chain[at], xargs, notes)
        if remover is RemovalMode.COMPRESS and any(_is(term, _DELETERS) for term in chain[at + 1 :]):
            refuse("a second action after gzip", "a policy has one action; import a line for each")
        _check_own_prune(chain, at, remover, alone=acting.count(None) == len(chains) - 1)
        alternatives = _alternatives(AnyOf([[*failed, *_tests_of(chain[:at])]]), True)
        only_lists = deciding is PRINTERS and xargs is None
        found += [Clause(tests, pruned, remover, only_lists, _PRUNE in chain[:at], garbled) for tests in alternatives]
    modes = {clause.remover for clause in found}
    if len(modes) > 1 and modes & {RemovalMode.RECURSIVE, RemovalMode.COMPRESS}:
        refuse("a mix of rm -r or gzip with other actions", "import them as separate lines")
    return found


def _is(term: Term, names: tuple[str, ...]) -> bool:
    return isinstance(term, Primary) and term.name in names


def _tests_of(chain: list[Term]) -> list[Term]:
    return [term for term in chain if not _is(term, (*PRINTERS, "-prune"))]


def _remover(action: Term, xargs: list[str] | None, notes: ImportNotes) -> tuple[RemovalMode, tuple[str, ...]]:
    """Returns how names are removed, and globs for those that never get there."""
    assert isinstance(action, Primary)
    if action.name == "-delete":
        return RemovalMode.NON_RECURSIVE, ()
    if action.name in EXECUTORS:
        return pipes.read_command(list(action.values), "{}", action.one_by_one), ()
    if xargs is None:
        notes.reviews.append(ONLY_LISTS)
        return RemovalMode.RECURSIVE, ()
    if action.name not in ("-print", "-print0"):
        refuse(f"{action.name} | xargs", "write -print0 | xargs -0")
    command, placeholder, one_by_one, garbled = pipes.read_xargs(xargs, action.name)
    return pipes.read_command(command, placeholder, one_by_one), garbled


def _pruned(chain: list[Term]) -> list[Test]:
    """Returns name and path tests that cover all that the chain prunes."""
    if _PRUNE not in chain:
        return []
    return [
        next((test for test in tests if test.holds and test.name in (*NAMES, *PATHS)), None)
        or refuse("this -prune", "put a -name or a -path before it, or write -maxdepth")
        for tests in _alternatives(AnyOf([_tests_of(chain[: chain.index(_PRUNE)])]), True)
    ]


def _check_own_prune(chain: list[Term], at: int, remover: RemovalMode, alone: bool) -> None:
    """Refuses -prune beside a deletion, except as in `-type d -prune -exec rm -r`, which is how a policy works too."""
    if _PRUNE not in chain:
        return
    between, directories = chain[chain.index(_PRUNE) + 1 : at], Primary("-type", ("d",)) in chain[:at]
    aged_only = all(_is(term, (*AGES, *PRINTERS)) for term in between)
    if not (alone and directories and aged_only and remover is RemovalMode.RECURSIVE):
        refuse("this -prune", "write -maxdepth, or -name NAME -prune -o before the rest")


def _alternatives(term: Term, holds: bool) -> list[list[Test]]:
    if isinstance(term, Not):
        return _alternatives(term.term, not holds)
    if isinstance(term, Primary):
        if term.name in (*_ACTIONS, "-prune"):
            refuse(f"{term.name} in that place", "put it last, outside any parentheses, and use only one")
        return [[Test(term.name, "".join(term.values), holds)]]
    inner, outer = (_all, _any) if holds else (_any, _all)
    return outer([inner([_alternatives(each, holds) for each in chain]) for chain in term.chains])


def _any(parts: list[list[list[Test]]]) -> list[list[Test]]:
    return [tests for part in parts for tests in part]


def _all(parts: list[list[list[Test]]]) -> list[list[Test]]:
    found: list[list[Test]] = [[]]
    for part in parts:
        if len(found) * len(part) > _MAX_ALTERNATIVES:
            refuse("the expression", f"it has over {_MAX_ALTERNATIVES} alternatives; split the line")
        found = [list(dict.fromkeys(left + right)) for left, right in product(found, part)]
    return found
