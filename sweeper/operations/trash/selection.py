"""Works out which entries of the trash a person means."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from sweeper._text import escape, plural, unescape, utc_stamp, with_parents
from sweeper.config.model import Config
from sweeper.config.policy import PathsPolicy
from sweeper.errors import UsageError, cause
from sweeper.linux.files import make_directory
from sweeper.linux.trace import is_within, resolve_above
from sweeper.linux.tree import TRASH_NAME
from sweeper.operations.trash.contents import FoundTrash, Loaded, TrashBatch, find_trash, roots_of, select_policies
from sweeper.records.state_file import StateFile, named_path

LAST = "last"
_MOST_SEARCHES = 4  # for more paths, parsing every manifest once is quicker


@dataclass(frozen=True, kw_only=True)
class Request:
    """An entry must meet every condition that is given."""

    paths: Sequence[str] = ()
    """As typed."""
    policies: Sequence[str] = ()
    scopes: Sequence[str] = ()
    run: str | None = None
    since: float | None = None


@dataclass
class ChosenTrash:
    found: list[Loaded] = field(default_factory=list)
    """Oldest first."""
    problems: list[str] = field(default_factory=list)
    """Trash that could not be read."""
    misses: list[str] = field(default_factory=list)
    """An answer for each path that names no entry."""
    all_batches: Sequence[TrashBatch] = ()
    """Selected or not."""


def select(config: Config, request: Request) -> ChosenTrash:
    """Returns the entries asked for, with their companions. Raises `UsageError`."""
    spellings = [_spellings(text) for text in request.paths]
    trash = find_trash(config, (path for each in spellings for path in each))
    batches = select_policies(trash, config, request.policies, request.scopes)
    if request.since is not None:
        batches = [batch for batch in batches if batch.header.time >= int(request.since)]
    if request.run is not None:
        batches = _of_run(trash, batches, request.run, config)
    if not spellings:
        return ChosenTrash(list(trash.load(batches)), trash.problems, all_batches=trash.batches)
    found, matched = _matching(trash, batches, {path for each in spellings for path in each})
    missed = [each for each in spellings if matched.isdisjoint(each)]
    around = _matching(trash, batches, {above for each in missed for above in with_parents(each[0])}, exact=True)[0]
    holders = {
        name: (loaded, number)
        for loaded in around
        for number in loaded.numbers
        for name in (loaded.original(number), loaded.location(number))
    }
    return ChosenTrash(found, trash.problems, [_why_missed(each[0], holders, config) for each in missed], trash.batches)


def separate_companions(
    config: Config, found: Sequence[Loaded], batches: Sequence[TrashBatch], *, in_place: bool
) -> list[Loaded]:
    """Returns the companions of some entries that were trashed as items, by a policy that has other rules.

    Of several versions it takes the one nearest in time to its item. With `in_place`, one that exists is not needed.
    """
    if not (wanted := {path: trashed for path, _, trashed in companion_paths(config, found)}):
        return []
    chosen = {loaded.original(number) for loaded in found for number in loaded.numbers}
    missing = {path for path in wanted.keys() - chosen if not (in_place and os.path.lexists(path))}
    versions: dict[str, list[Loaded]] = {}
    for loaded in _matching(FoundTrash(), batches, missing, exact=True)[0]:
        for number in loaded.numbers:
            if number not in loaded.manifest.companions and (path := loaded.original(number)) in missing:
                versions.setdefault(path, []).append(loaded._replace(numbers=_with_companions(loaded, [number])))
    return [min(its, key=lambda each: abs(each.batch.header.time - wanted[path])) for path, its in versions.items()]


def by_batch(parts: Iterable[Loaded], batches: Sequence[TrashBatch]) -> list[Loaded]:
    """Joins the entries of each batch. Returns the newest batch first."""
    found: dict[TrashBatch, Loaded] = {}
    for batch, manifest, numbers in parts:
        found.setdefault(batch, Loaded(batch, manifest, [])).numbers.extend(numbers)
    return [found[batch] for batch in reversed(batches) if batch in found]


def companion_paths(config: Config, found: Sequence[Loaded]) -> Iterator[tuple[str, str, float]]:
    """Yields the path of each companion that any policy gives some entries, its item, and when that was trashed."""
    for policy in config.policies.values():
        if not isinstance(policy, PathsPolicy) or not policy.companions:
            continue
        roots = tuple(root.rstrip("/") + "/" for root in roots_of(policy))
        for loaded in found:
            for path in map(loaded.original, loaded.numbers):
                if path.startswith(roots):
                    directory, name = os.path.split(path)
                    for before, after in policy.companions:
                        yield f"{directory}/{before}{name}{after}", path, loaded.batch.header.time


def holding(config: Config, path: str) -> ChosenTrash:
    """Returns the entries that a resolved path is, or lies in."""
    trash, wanted = find_trash(config, [path]), set(with_parents(path))
    found = [
        loaded._replace(numbers=numbers)
        for loaded in _matching(trash, trash.batches, wanted, exact=True)[0]
        if (numbers := [number for number in loaded.numbers if location_of(path, loaded, number)])
    ]
    return ChosenTrash(found, trash.problems)


def touching(config: Config, paths: set[str]) -> list[Loaded]:
    """Returns the entries that are, contain or lie in some resolved paths, even half-deleted ones."""
    trash, above = find_trash(config, paths), {each for path in paths for each in with_parents(path)}
    trash.with_half_deleted = True
    return _matching(trash, trash.batches, paths)[0] + _matching(trash, trash.batches, above - paths, exact=True)[0]


def location_of(path: str, loaded: Loaded, number: int) -> str | None:
    """Returns where a path is in the trash, if it is an entry or exists in one."""
    for top in (loaded.original(number), loaded.location(number)):
        if is_within(path, top) and os.path.lexists(location := loaded.location(number) + path[len(top) :]):
            return location
    return None


def keep_newest(found: Sequence[Loaded]) -> tuple[list[Loaded], list[str]]:
    """Returns the newest entry for each path, newest first, and a remark for each path that has older ones."""
    newest: dict[str, TrashBatch] = {}
    older: dict[str, int] = {}
    kept = []
    for loaded in reversed(found):
        owners, outdated = loaded.manifest.companions, set()
        for number in loaded.numbers:
            if newest.setdefault(path := loaded.original(number), loaded.batch) is not loaded.batch:
                older[path] = older.get(path, 0) + 1
                outdated.add(number)
        if numbers := [each for each in loaded.numbers if outdated.isdisjoint((each, owners.get(each)))]:
            kept.append(loaded._replace(numbers=numbers))
    remarks = [
        f"{escape(path)} was trashed {count + 1} times; this is the newest, of {utc_stamp(newest[path].header.time)}, "
        f"and the trash keeps {plural(count, 'older one')} (choose with --run ID)"
        for path, count in older.items()
    ]
    return kept, remarks


def _spellings(text: str) -> list[str]:
    """Returns the absolute paths that may be meant. The text may have been copied from the log, where it is escaped."""
    texts = [each for each in dict.fromkeys((unescape(text), text)) if each and "\0" not in each]
    if not texts or "\0" in text:
        raise UsageError(f"{text!r} is not a path; name a file or a directory that was trashed")
    found = []
    for each in texts:
        found += [resolve_above(each), os.path.abspath(each)]
        if each.endswith("/"):
            found.append(os.path.realpath(each))
    return list(dict.fromkeys(found))


def _of_run(trash: FoundTrash, batches: Sequence[TrashBatch], run: str, config: Config) -> list[TrashBatch]:
    hint = f"to see the runs, run: {config.command('trash')}"
    if run == LAST:
        if len(policies := sorted({batch.header.policy for batch in batches})) > 1:
            raise UsageError(f"--run last needs one policy; add -p with one of: {escape(', '.join(policies))}")
        runs = {newest.batch.header.run} if (newest := next(trash.load(reversed(batches)), None)) else set()
        if policies:
            runs -= passed_runs(config.settings.state_dir, policies[0])
    else:
        runs = {batch.header.run for batch in batches if run and batch.header.run.startswith(run)}
        if len(runs) != 1:
            raise UsageError(f"{'several runs have' if runs else 'no run in the trash has'} the id {run!r}; {hint}")
    return [batch for batch in batches if batch.header.run in runs]


def _matching(
    trash: FoundTrash, batches: Sequence[TrashBatch], wanted: set[str], exact: bool = False
) -> tuple[list[Loaded], set[str]]:
    """Returns the entries at the wanted paths, or beneath them unless `exact`, and the paths that led to one."""
    found, matched = [], set[str]()
    by_root: dict[str, list[str]] = {}
    numbered: dict[str, set[str]] = {}
    for path in (path for path in wanted if TRASH_NAME in path):
        numbered.setdefault(os.path.dirname(path), set()).add(os.path.basename(path))
    for batch in batches:
        root = batch.header.root.rstrip("/") + "/"
        if root not in by_root:
            by_root[root] = [path[len(root) :] for path in wanted if path.startswith(root)]
        inside, names = by_root[root], numbered.get(batch.path, set())
        above = set() if exact else wanted.intersection((*with_parents(batch.header.root), batch.trash, batch.path))
        texts = [""] if above or names or len(inside) > _MOST_SEARCHES else inside
        if loaded := next((each for text in texts for each in trash.load([batch], text)), None):
            hits = _hits(loaded, set(inside), exact)
            by_number = {number for number in loaded.numbers if str(number) in names} if names else set()
            matched.update(above, (root + path for path in hits.values()), map(loaded.location, by_number))
            if numbers := loaded.numbers if above else _with_companions(loaded, [*hits, *by_number]):
                found.append(loaded._replace(numbers=numbers))
                matched.update(root + path for path in _also_above(hits.values(), inside))
    return found, matched


def _hits(loaded: Loaded, wanted: set[str], exact: bool) -> dict[int, str]:
    """Returns the nearest wanted path at or above each entry that has one. Paths are from the root."""
    if not wanted:
        return {}
    hits = {}
    for number in loaded.numbers:
        path = loaded.manifest.paths[number]
        while path and path not in wanted:
            path = "" if exact else path.rpartition("/")[0]
        if path:
            hits[number] = path
    return hits


def _also_above(hits: Iterable[str], wanted: Sequence[str]) -> set[str]:
    return {above[1:] for path in set(hits) for above in with_parents(f"/{path}")}.intersection(wanted)


def _with_companions(loaded: Loaded, numbers: Iterable[int]) -> list[int]:
    if not (owners := loaded.manifest.companions):
        return sorted(set(numbers))
    items = {owners.get(number, number) for number in numbers}
    return [number for number in loaded.numbers if owners.get(number, number) in items] if items else []


def _why_missed(path: str, holders: dict[str, tuple[Loaded, int]], config: Config) -> str:
    for loaded, number in filter(None, map(holders.get, with_parents(path))):
        if location := location_of(path, loaded, number):
            return (
                f"{escape(path)} is part of a trashed directory, which comes back whole. Copy it from "
                f"{escape(location)}, or run: {config.command('restore', loaded.original(number), '--execute')}"
            )
    return f"{escape(path)} is not in the trash; for what became of it, run: {config.command('explain', path)}"


@dataclass
class _Passed:
    older_runs: list[str]


def passed_runs(state_dir: str, policy: str) -> set[str]:
    """Returns their ids, or none if the file is missing or damaged."""
    return set(_file(state_dir, policy).read_or(_Passed([])).older_runs)


def note_restoring(state_dir: str, restored: Sequence[TrashBatch], batches: Sequence[TrashBatch]) -> Iterator[str]:
    """Yields warnings. `batches` is all the trash, oldest first."""
    for policy in {batch.header.policy for batch in restored}:
        runs = list(dict.fromkeys(batch.header.run for batch in batches if batch.header.policy == policy))
        newest = max(runs.index(batch.header.run) for batch in restored if batch.header.policy == policy)
        if older := {*runs[:newest], *passed_runs(state_dir, policy).intersection(runs)}:
            file = _file(state_dir, policy)
            try:
                make_directory(state_dir)
                file.write(_Passed(sorted(older)))
            except OSError as error:
                yield f"cannot write {escape(file.path)} ({cause(error)}), so --run last may next mean an earlier run"


def _file(state_dir: str, policy: str) -> StateFile[_Passed]:
    # The name comes from a manifest, not from a config.
    return StateFile(named_path(state_dir, "restored", policy.replace("/", "_")), _Passed)
