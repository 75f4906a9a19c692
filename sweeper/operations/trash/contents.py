"""Finds every trash that a config leads to, reads what is in it, and adds that up by policy and by run."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from sweeper._text import escape, human_size, plural, utc_stamp, with_parents
from sweeper.config.model import Config
from sweeper.config.policy import PathsPolicy, RootedPolicy
from sweeper.errors import cause
from sweeper.linux.cursor import opened
from sweeper.linux.expand import GlobLimitError, expand
from sweeper.linux.tree import TRASH_NAME
from sweeper.records.trash_format import (
    Entries,
    Header,
    ManifestError,
    batch_names,
    entry_numbers,
    known_trashes,
    read_entries,
    read_header,
)
from sweeper.stores.files.trash.directory import open_batch, open_trash, trash_path, why_orphaned


@dataclass(frozen=True, eq=False)
class TrashBatch:
    trash: str
    name: str
    header: Header
    orphaned: str | None
    """Why no run will ever delete it."""
    expires: float | None
    is_root_trusted: bool
    """The trash lies in the root that the manifest names, or the policy has that root."""

    @property
    def path(self) -> str:
        return f"{self.trash}/{self.name}"


class Loaded(NamedTuple):
    """A batch with its manifest, and some or all of the entries that are still in it."""

    batch: TrashBatch
    manifest: Entries
    numbers: list[int]

    @property
    def bytes(self) -> int:
        return sum(map(self.manifest.sizes.__getitem__, self.numbers))

    def original(self, number: int) -> str:
        return f"{self.batch.header.root.rstrip('/')}/{self.manifest.paths[number]}"

    def location(self, number: int) -> str:
        return f"{self.batch.path}/{number}"


@dataclass
class FoundTrash:
    batches: list[TrashBatch] = field(default_factory=list)
    """Oldest first."""
    problems: list[str] = field(default_factory=list)
    """What could not be read, escaped."""
    unread: set[str] = field(default_factory=set)
    """The paths of those trashes and batches."""
    with_half_deleted: bool = False
    """Also load the trees whose deletion has begun. Nothing is at their `location`."""

    def load(self, batches: Iterable[TrashBatch], mentioning: str = "") -> Iterator[Loaded]:
        """Yields the batches that have entries. `mentioning` passes over those whose manifest lacks that text."""
        for batch in batches:
            with self.reading(batch.path), open_batch(batch.path) as directory:
                manifest = read_entries(directory, mentioning)
                if not (count := len(manifest.paths)):
                    continue
                present = entry_numbers(directory, with_half_deleted=self.with_half_deleted)
                if numbers := [number for number in present if number < count]:
                    yield Loaded(batch, manifest, numbers)

    @contextlib.contextmanager
    def reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:  # there is no trash, or a run has just emptied the batch
            pass
        except (OSError, ManifestError) as error:
            self.unread.add(path)
            if (problem := f"the trash in {escape(path)} cannot be read: {escape(cause(error))}") not in self.problems:
                self.problems.append(problem)


def find_trash(config: Config, near: Iterable[str] = (), *, remembered: bool = True) -> FoundTrash:
    """Returns the batches of all policies, present or gone.

    It looks where the policies keep their trash, in and above each resolved path in `near`, and with `remembered`,
    wherever `state_dir` says that trash was put.
    """
    policies = {name: policy for name, policy in config.policies.items() if isinstance(policy, PathsPolicy)}
    roots = {name: set(roots_of(policy)) for name, policy in policies.items()}
    known = set(known_trashes(config.settings.state_dir) if remembered else ())
    for name, each in policies.items():
        if each.trash_dir:
            known.add(trash_path("/", each.trash_dir))
        elif each.trash_period is not None:
            known.update(trash_path(root, None) for root in roots[name])
    places = {*(root for each in roots.values() for root in each), *near}
    guessed = {os.path.join(above, TRASH_NAME) for above in {above for each in places for above in with_parents(each)}}
    found = FoundTrash()
    for path in sorted(known.union(filter(_is_ours, guessed - known))):
        with found.reading(path), contextlib.suppress(NotADirectoryError), open_trash(path) as trash:
            for name in batch_names(trash):
                with found.reading(f"{path}/{name}"), opened(name, trash) as directory:
                    if header := _header_if_used(directory):
                        policy, its_roots = policies.get(header.policy), roots.get(header.policy, set())
                        found.batches.append(_batch(path, name, header, policy, header.root in its_roots))
    found.batches.sort(key=lambda batch: batch.header.time)
    return found


def roots_of(policy: RootedPolicy) -> Iterator[str]:
    for glob in policy.root:
        with contextlib.suppress(GlobLimitError):
            yield from map(os.path.realpath, expand(glob, []))


def _is_ours(path: str) -> bool:
    """A trash that nothing names may be that of another user's sweeper."""
    try:
        return os.lstat(path).st_uid == os.geteuid()
    except OSError:
        return False


def _header_if_used(batch: int) -> Header | None:
    try:
        return read_header(batch)
    except (FileNotFoundError, ManifestError) as error:
        if not entry_numbers(batch):  # a run is writing the manifest, or died doing so
            return None
        raise ManifestError(cause(error) if isinstance(error, ManifestError) else "it has no manifest") from None


def _batch(trash: str, name: str, header: Header, policy: PathsPolicy | None, has_root: bool) -> TrashBatch:
    orphaned = why_orphaned(trash, header, policy, has_root)
    expires = header.expiry(policy.trash_period) if policy and not orphaned else None
    return TrashBatch(trash, name, header, orphaned, expires, has_root or header.root == os.path.dirname(trash))


def select_policies(trash: FoundTrash, config: Config, names: Sequence[str], scopes: Sequence[str]) -> list[TrashBatch]:
    """Returns the batches of the named policies and scopes, or all. A policy that is gone can still be named."""
    if not names and not scopes:
        return trash.batches
    gone = {batch.header.policy for batch in trash.batches}.intersection(names).difference(config.policies)
    present = [name for name in names if name not in gone]
    chosen = gone.union(config.select(present, scopes) if present or scopes else ())
    return [batch for batch in trash.batches if batch.header.policy in chosen]


@dataclass
class Totals:
    """Some of the trash. A companion counts as an item, as it does in a run."""

    found: list[Loaded] = field(default_factory=list)
    """Oldest first."""

    @property
    def items(self) -> int:
        return sum(len(each.numbers) for each in self.found)

    @property
    def bytes(self) -> int:
        return sum(each.bytes for each in self.found)

    @property
    def expires(self) -> float | None:
        """When the first of it may be deleted. None if no run will delete any."""
        return min((each.batch.expires for each in self.found if each.batch.expires is not None), default=None)

    @property
    def orphaned(self) -> list[str]:
        """Each reason why no run will delete some of it."""
        return list(dict.fromkeys(filter(None, (each.batch.orphaned for each in self.found))))

    def __str__(self) -> str:
        return f"{plural(self.items, 'item')} ({human_size(self.bytes)})"

    def by(self, field: Literal["policy", "run"]) -> dict[str, "Totals"]:
        groups: dict[str, Totals] = {}
        for loaded in self.found:
            groups.setdefault(getattr(loaded.batch.header, field), Totals()).found.append(loaded)
        return groups

    def as_dict(self) -> dict[str, Any]:
        expires = None if self.expires is None else utc_stamp(self.expires)
        return {"items": self.items, "bytes": self.bytes, "expires": expires, "orphaned": self.orphaned}


def read_totals(config: Config, names: Sequence[str] | None) -> tuple[dict[str, Totals], list[str]]:
    """Returns the trash of the named policies, or of all, present or gone, and what could not be read."""
    trash = find_trash(config)
    chosen = [batch for batch in trash.batches if names is None or batch.header.policy in names]
    return Totals(list(trash.load(chosen))).by("policy"), trash.problems


def totals_of(config: Config, name: str) -> Totals:
    """Returns what one policy has in the places where it keeps its trash now."""
    trash = find_trash(replace(config, policies={name: config.policies[name]}), remembered=False)
    return Totals(list(trash.load(batch for batch in trash.batches if batch.header.policy == name)))


def orphan_warning(config: Config, name: str, totals: Totals) -> str | None:
    if not (reasons := totals.orphaned):
        return None
    left = Totals([each for each in totals.found if each.batch.orphaned])
    return (
        f"no run will delete {left} in the trash of {escape(name)}, as {' and '.join(reasons)}; "
        f"restore it, or run: {config.command('trash', '--empty', '--execute', '-p', name)}"
    )
