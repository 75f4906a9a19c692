"""Finds the keep markers that cover a batch in the trash. Planning, deleting and other policies all ask here."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from math import inf

from sweeper.config.policy import RootedPolicy
from sweeper.core.veto import Veto, marked_by
from sweeper.errors import cause
from sweeper.host.context import RunContext
from sweeper.linux.cursor import Cursor, open_directory
from sweeper.records.trash_format import Header
from sweeper.stores.files.markers import MarkerReader, Markers
from sweeper.stores.files.opener import veto_for
from sweeper.stores.files.trash.directory import trash_path


class TrashMarkers:
    """They lie in the root that the batch came from, or beside the trash if that was moved along with the root."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._finder_for = cache(self._make_finder)

    def finder(self, batch: str, policy: str, root: str) -> Callable[[], Markers]:
        """Returns a function that looks for them afresh, and raises `OSError` if it cannot tell."""
        return self._finder_for(os.path.dirname(batch), policy, root)

    def vetoes(self, batch: str, header: Header, numbers: Sequence[int]) -> dict[int, Veto]:
        """Returns, by position in `numbers`, the entries that a marker keeps or may keep."""
        try:
            for_all, by_owner = self.finder(batch, header.policy, header.root)()
            if not (for_all or by_owner):
                return {}
            markers = [for_all or by_owner.get(os.lstat(f"{batch}/{number}").st_uid) for number in numbers]
        except OSError as error:
            return dict.fromkeys(range(len(numbers)), veto_for(error))
        return {position: marked_by(marker) for position, marker in enumerate(markers) if marker}

    def _make_finder(self, trash: str, name: str, root: str) -> Callable[[], Markers]:
        root, policies = os.path.realpath(root), self._context.config.policies  # a link may lead to its new place
        directories = [root]
        trash_dir = policies[name].trash_dir if name in policies else None
        if not (trash_dir and trash == trash_path(root, trash_dir)):
            directories = list(dict.fromkeys((root, os.path.dirname(trash))))
        near = self._context.host.neighbours(directories).roots_near(directories)
        present = [each.name for each in near if each.path in directories]
        # Only its own policy's marker also stops the trash from growing. If that has left the root, the others' count.
        names = [name] if name in present else [name, *present]
        chosen = [policies[each] for each in names if each in policies] or [self._context.policy]
        readers = [MarkerReader(each, scanned=-inf) for each in chosen if isinstance(each, RootedPolicy)]
        return partial(_find, directories, readers)


def _find(directories: Sequence[str], readers: Sequence[MarkerReader]) -> Markers:
    markers = Markers()
    for path in directories:
        try:
            with Cursor(open_directory(path)) as cursor:
                for reader in readers:
                    markers = reader.for_directory(cursor, markers)
        except (FileNotFoundError, NotADirectoryError):  # a root that has gone has none
            continue
        except OSError as error:
            raise OSError(error.errno, f"{path} may have a keep marker, and cannot be read: {cause(error)}") from None
    return markers
