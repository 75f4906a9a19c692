"""Works out which tests an item must pass to be removed, as a list of plain alternatives."""

from itertools import product
from typing import NamedTuple

from sweeper.importing import pipes
from sweeper.importing.expression import AGES, EXECUTORS, PRINTERS, AnyOf, Not, Primary, Term
from sweeper.importing.notes import Notes, refuse
from sweeper.importing.pipes import RemovalMode

NAMES = ("-name", "-iname")
PATHS = ("-path", "-wholename")
ONLY_LISTS = "The line only lists, and deletes nothing; add -delete if it should."
_DELETERS = ("-delete", *EXECUTORS)
_ACTIONS = (*_DELETERS, *PRINTERS)
_PRUNE = Primary("-prune")
_MAX_ALTERNATIVES = 256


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


def clauses(chains: list[list[Term]], xargs: list[str] | None, notes: Notes) -> list[Clause]:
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


def _remover(action: Term, xargs: list[str] | None, notes: Notes) -> tuple[RemovalMode, tuple[str, ...]]:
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
