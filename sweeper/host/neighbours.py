"""Where the loaded policies work, and which files they cannot do without."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse
from typing import NamedTuple

from sweeper._text import with_parents
from sweeper.config.globs import GLOBSTAR
from sweeper.config.locations import PathGlob
from sweeper.config.model import Config
from sweeper.config.policy import Policy, RootedPolicy
from sweeper.guards.facts import NeededPath
from sweeper.host.afterwards import afterwards
from sweeper.host.path_index import PathIndex
from sweeper.linux.expand import expand_all
from sweeper.linux.syscalls import Identity, identity
from sweeper.linux.trace import Resolver, is_within

_DATABASE_FILES = ("", "-wal", "-shm", "-journal")


class PolicyRoot(NamedTuple):
    name: str
    path: str
    """Resolved."""


class Neighbours:
    """An index of all policies by directory, so that each finds its neighbours without a look at all the others."""

    def __init__(self, config: Config, avoid: frozenset[str]) -> None:
        """`avoid` are mount points that must not be entered, as they may hang."""
        self._avoid, self._resolver = avoid, Resolver(avoid)
        self._roots = PathIndex[PolicyRoot]()
        self._needs_beneath: dict[str, list[tuple[str, str, NeededPath]]] = {}
        self._deep_globs: list[tuple[str, RootedPolicy, PathGlob]] = []
        self._afterwards = list(afterwards(config.policies, lambda path: self._resolver.resolve(path).path))
        self._afterwards_by_base = PathIndex[int]()
        for number, (_, later) in enumerate(self._afterwards):
            for glob in later.root:
                self._afterwards_by_base.add(glob.base, number)
        for name, policy in config.policies.items():
            self._add_policy(name, policy)

    def roots_near(self, directories: Iterable[str]) -> list[PolicyRoot]:
        """Returns the roots that are, contain or lie in any of some resolved directories."""
        found: dict[PolicyRoot, None] = {}
        for directory in directories:
            self._expand_deep_globs(directory)
            found |= dict.fromkeys(self._roots.near(directory))
        return list(found)

    def afterwards_near(self, directories: Sequence[str]) -> Iterator[tuple[str, RootedPolicy, tuple[str, ...]]]:
        """Yields each policy's `afterwards`, with those of its roots that are near, as in `roots_near`."""

        def is_near(path: str) -> bool:
            return any(is_within(path, each) or is_within(each, path) for each in directories)

        numbers = {number for directory in directories for number in self._afterwards_by_base.near(directory)}
        for name, policy in map(self._afterwards.__getitem__, sorted(numbers)):
            matches = expand_all((glob for glob in policy.root if is_near(glob.base)), self._avoid)
            resolved = filter(is_near, (self._resolver.resolve(path).path for path in matches))
            if roots := tuple(dict.fromkeys(filterfalse(_is_no_directory, resolved))):
                yield name, policy, roots

    def needs_beneath(self, directories: Iterable[str], except_for: str) -> dict[Identity, NeededPath]:
        """Returns what the other policies need in some resolved directories."""
        found: dict[Identity, NeededPath] = {}
        for directory in directories:
            self._expand_deep_globs(directory)
            for name, path, need in self._needs_beneath.get(directory, ()):
                with contextlib.suppress(OSError):
                    known = found.get(key := identity(os.lstat(path)))
                    if name != except_for and (not known or need.is_written or known.root):
                        found[key] = need
        return found

    def _add_policy(self, name: str, policy: Policy) -> None:
        for database in policy.databases:
            need = NeededPath(f"the database of {name}", is_written=True)
            real = self._add_need(name, database, need)
            for suffix in _DATABASE_FILES[1:]:
                self._add_need(name, real + suffix, need)
        for directory, key in policy.output_directories.items():
            self._add_need(name, directory, NeededPath(f"the {key} of {name}", is_written=True))
        for file, key in policy.input_files.items():
            self._add_need(name, file, NeededPath(f"the {key} of {name}"))
        if not isinstance(policy, RootedPolicy):
            return
        for glob in policy.root:
            base = self._resolver.resolve(glob.base).path
            if not policy.missing_ok:
                self._add_need(name, glob.base, NeededPath(f"the root of {name}"), is_root=True)
            if GLOBSTAR in glob.pattern:  # slow to expand, and it follows no link out of its base
                self._deep_globs.append((name, policy, PathGlob(base, glob.pattern)))
            else:
                self._add_roots(name, policy, PathGlob(base, glob.pattern))

    def _expand_deep_globs(self, directory: str) -> None:
        for entry in list(self._deep_globs):
            if is_within(directory, base := entry[2].base) or is_within(base, directory):
                self._deep_globs.remove(entry)
                self._add_roots(*entry)

    def _add_roots(self, name: str, policy: RootedPolicy, glob: PathGlob) -> None:
        for path in expand_all([glob], self._avoid):
            resolved = self._resolver.resolve(path)
            if glob.pattern and resolved.is_complete and _is_no_directory(resolved.path):
                continue  # the policy itself passes over such a match
            root = PolicyRoot(name, resolved.path)
            self._roots.add(root.path, root)
            if policy.require_file:
                need = NeededPath(f"the require_file of {name}", root=root.path)
                self._add_need(name, f"{root.path}/{policy.require_file}", need)

    def _add_need(self, name: str, path: str, need: NeededPath, *, is_root: bool = False) -> str:
        """Records a path and each symlink on the way to it. Returns it resolved."""
        resolved, written = self._resolver.resolve(path), NeededPath(need.what, is_written=True)
        for each in (*resolved.links, *([resolved.path] if resolved.is_complete else ())):
            for above in with_parents(os.path.dirname(each)):
                # An entry that a root only leads through by a link, such as the live release, is a real item.
                is_named = is_root and each == resolved.path and path.endswith(each[len(above) :])
                self._needs_beneath.setdefault(above, []).append((name, each, written if is_named else need))
        return resolved.path


def _is_no_directory(path: str) -> bool:
    """False if that cannot be told."""
    try:
        return not stat.S_ISDIR(os.lstat(path).st_mode)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
