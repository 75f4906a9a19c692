"""Decides where each entry goes back to, and which cannot. A dry run and a real one share this."""

import contextlib
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from sweeper._text import escape, with_parents
from sweeper.core.batch import Outcome
from sweeper.core.listing import SEPARATOR, Listing
from sweeper.core.verbs import Verb
from sweeper.errors import UsageError, cause
from sweeper.linux.mounts import is_same_mount
from sweeper.linux.trace import trace
from sweeper.linux.tree import TRASH_NAME
from sweeper.operations.trash.contents import Loaded
from sweeper.records.run_log import RunLog
from sweeper.records.trash_format import Parent, entry_numbers
from sweeper.stores.files.actions.restore import Base, RestoreBatch
from sweeper.stores.files.trash.directory import open_batch
from sweeper.stores.files.trash.stranded import Stranded

_MOST_ENTRIES = 4096
Parents = dict[tuple[str, str], dict[str, Parent]]
"""By root and run."""


class Claims:
    """What the steps so far will put in place, so that a dry run sees the same obstacles as a real one."""

    def __init__(self, stranded: Stranded) -> None:
        self.stranded = stranded
        """What they will not."""
        self._locations: dict[str, str] = {}
        """From each destination to its entry in the trash."""
        self._directories: dict[str, list[str]] = {}
        """From the directory of each path that was asked about to itself and those above it."""
        self._needed: set[str] = set()

    def add(self, path: str, location: str) -> None:
        self._locations[path] = location
        self._needed.update(self._above(path))

    def __contains__(self, path: str) -> bool:
        if path in self._locations or path in self._needed:
            return True
        around = filter(self._locations.__contains__, self._above(path))
        return any(os.path.lexists(self._locations[top] + path[len(top) :]) for top in around)

    def _above(self, path: str) -> list[str]:
        if (directory := path.rpartition("/")[0] or "/") not in self._directories:
            self._directories[directory] = with_parents(directory)
        return self._directories[directory]


def by_policy_in_order(found: Sequence[Loaded]) -> list[tuple[str, list[Loaded]]]:
    """Groups batches, given newest first, by policy.

    A policy gets a further round for entries that lie in a directory which another policy trashed after them.
    """
    if len(names := {loaded.batch.header.policy for loaded in found}) == 1:
        return [(names.pop(), list(found))]
    rounds: list[tuple[str, list[Loaded]]] = []
    last_round: dict[str, int] = {}
    round_of: dict[str, int] = {}
    for loaded in found:
        name, paths = loaded.batch.header.policy, list(map(loaded.original, loaded.numbers))
        above = {each for directory in set(map(os.path.dirname, paths)) for each in with_parents(directory)}
        if last_round.get(name, -1) < max((round_of.get(each, 0) for each in above), default=0):
            last_round[name] = len(rounds)
            rounds.append((name, []))
        rounds[last_round[name]][1].append(loaded)
        round_of.update(dict.fromkeys(paths, last_round[name]))
    return rounds


def resolve_to(text: str) -> str:
    """Returns the resolved directory for --to, which need not exist. Raises `UsageError`."""
    if not text or "\0" in text:
        raise UsageError(f"--to: {text!r} is not a path; name a directory")
    if link := trace(os.path.join(os.getcwd(), text)).foreign_link:
        raise UsageError(f"--to: the symlink {escape(link)} belongs to another user; name the directory itself")
    path = os.path.realpath(text)
    if TRASH_NAME in path.split("/"):
        raise UsageError(f"--to: {escape(path)} is in a trash; name another directory")
    if not os.path.isdir(nearest := _nearest_existing(path)):
        raise UsageError(f"--to: {escape(nearest)} is not a directory; name one")
    return path


def find_stranded(found: Sequence[Loaded], to: str | None, stranded: Stranded) -> None:
    """Plans a whole restore for nothing but its obstacles, since the rest of a set can have its turn before one."""
    claimed = Claims(stranded)
    for loaded in (loaded for _, its in by_policy_in_order(found) for loaded in its):
        deque(_groups(loaded, *_base_and_lead(loaded, to), to, claimed, Outcome()), maxlen=0)


def _base_and_lead(loaded: Loaded, to: str | None) -> tuple[str, str]:
    """Returns a directory that exists, and the way from there to the one that takes the root's place."""
    if not to:
        return loaded.batch.header.root, ""
    return (base := _nearest_existing(to)), to[len(base) :].strip("/")


def plan_batches(loaded: Loaded, parents: Parents, to: str | None, claimed: Claims, log: RunLog) -> list[RestoreBatch]:
    """Returns the batches that bring some entries back, and logs those that cannot come.

    `claimed` collects the destinations, so that none is used twice.
    """
    header, failed = loaded.batch.header, Outcome()
    base, lead = _base_and_lead(loaded, to)
    prefix = base.rstrip("/") + "/"
    entries: dict[int, str] = {}
    owners: dict[int, int] = {}
    for group in _groups(loaded, base, lead, to, claimed, failed):
        owners |= dict.fromkeys(range(len(entries) + 1, len(entries) + len(group)), len(entries))
        entries |= group
    log.outcome(Verb.RESTORE, prefix, failed)
    rest: RestoreBatch | None = RestoreBatch(
        listing=Listing(prefix=prefix, packed_names=SEPARATOR.join(entries.values()), owners=owners),
        positions=range(len(entries)),
        source=loaded.batch.path,
        numbers=list(entries),
        parents=_beneath(lead, parents[header.root, header.run]),
        is_tied=bool(loaded.manifest.ties),
    )
    batches = []
    while rest and entries:
        first, rest = rest.split(_MOST_ENTRIES)
        batches.append(first)
    return batches


def _groups(
    loaded: Loaded, base: str, lead: str, to: str | None, claimed: Claims, failed: Outcome
) -> Iterator[dict[int, str]]:
    """Yields the path for each entry of an item that can come back whole. The others go into `failed`."""
    owners, paths, ties = loaded.manifest.companions, loaded.manifest.paths, loaded.manifest.ties

    def restore_order(group: dict[int, str]) -> tuple[Sequence[tuple[str, int]], str]:
        """A chain comes back from its start, so that a kill leaves no member without what it builds on."""
        number = next(iter(group))
        return ties[number : number + 1], group[number]

    def fail(group: dict[int, str], problems: Mapping[str, str]) -> None:
        for number, path in sorted(group.items(), key=lambda each: each[1] not in problems):  # the cause first
            failed.failed.append((path, problems.get(path, "it stays in the trash with the rest of its item")))
            if not _is_back(loaded, number, os.path.join(base, path)):
                claimed.stranded.add(loaded.location(number), failed.failed[-1][1])

    groups: dict[int, dict[int, str]] = {}
    # Companions first: after a kill, naming the item again finds all that is left.
    for number in sorted(loaded.numbers, key=lambda number: number not in owners):
        groups.setdefault(owners.get(number, number), {})[number] = f"{lead}/{paths[number]}".lstrip("/")
    with contextlib.ExitStack() as cleanup:
        try:
            destination = cleanup.enter_context(contextlib.closing(Base(base)))
        except OSError as error:
            problem = f"{base} cannot be entered as it was ({cause(error)}); put it back, or pass --to DIR"
            for group in groups.values():
                fail(group, dict.fromkeys(group.values(), problem))
            return
        present, problem_of_all = _look_at_batch(loaded, destination, to)
        for group in sorted(groups.values(), key=restore_order):
            problems = {
                path: problem
                for number, path in group.items()
                if (problem := problem_of_all or _obstacle(number in present, destination, path, claimed) or "")
            }
            if not problems and (reasons := claimed.stranded.reasons):
                problems = {path: why for at, path in group.items() if (why := reasons.get(loaded.location(at)))}
            if problems:
                fail(group, problems)
            else:
                for number, path in group.items():
                    claimed.add(os.path.join(base, path), loaded.location(number))
                yield group


def _is_back(loaded: Loaded, number: int, path: str) -> bool:
    """Whether a path is the very entry: a hard link to it, or the work of another restore."""
    with contextlib.suppress(OSError, IndexError):
        status = os.lstat(path)
        return (status.st_dev, status.st_ino) == (os.stat(loaded.batch.trash).st_dev, loaded.manifest.inodes[number])
    return False


def _look_at_batch(loaded: Loaded, destination: Base, to: str | None) -> tuple[set[int], str | None]:
    """Returns the entries that are there now that the locks are held, and why none of them can come back."""
    batch = loaded.batch
    if not (to or batch.is_root_trusted):
        return set(), "no policy has that root, so the trash's word for it is not taken; name it with --to DIR"
    try:
        with open_batch(batch.path) as directory:
            if not is_same_mount(directory, destination.cursor.descriptor):
                return set(), (
                    "the trash is on another filesystem or mount, and sweeper never copies; restore within that one, "
                    "or cp -a from the place that sweeper trash PATH shows"
                )
            return set(entry_numbers(directory)), None
    except FileNotFoundError:
        return set(), None


def _obstacle(is_present: bool, destination: Base, path: str, claimed: Claims) -> str | None:
    if not is_present:
        return "it has just left the trash"
    if TRASH_NAME in path.split("/"):
        return "its manifest names a place in a trash"
    if os.path.join(destination.base, path) in claimed:
        return "another entry goes to the same place; restore them one at a time, each with its own --to DIR"
    return destination.obstacle(path)


def parents_before_runs(found: Sequence[Loaded]) -> Parents:
    """Returns the directories by root and run. The run's own moves renew them, so the oldest sight of each wins."""
    parents: Parents = {}
    for batch, manifest, _ in found:
        known = parents.setdefault((batch.header.root, batch.header.run), {})
        for path, parent in manifest.parents.items():
            if path not in known or parent.mtime_ns < known[path].mtime_ns:
                known[path] = parent
    return parents


def _beneath(lead: str, parents: dict[str, Parent]) -> Mapping[str, Parent]:
    """Returns the parents as they lie under a missing --to directory, which is made like the root."""
    return {f"{lead}/{path}".rstrip("/"): parent for path, parent in parents.items()} if lead else parents


def _nearest_existing(path: str) -> str:
    return next(filter(os.path.lexists, with_parents(path)))
