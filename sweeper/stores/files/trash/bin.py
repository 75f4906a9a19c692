"""Renames items into one batch of the trash, inside a worker."""

import os
from collections.abc import Callable, Sequence

from sweeper.stores.files.renaming import Renamer


class Bin(Renamer):
    """An open batch. It is new and private, and each number is used once, so no rename can overwrite anything."""

    failure = "not moved to the trash"

    def __init__(self, descriptor: int, path: str, targets: Sequence[str]) -> None:
        super().__init__(descriptor, path)
        self._numbers = dict(zip(targets, map(str, range(len(targets))), strict=True))

    def mover(self, prefix: str) -> Callable[[int, str, str], None]:
        rename, numbers, descriptor = os.rename, self._numbers, self._descriptor

        def move(directory: int, name: str, listed: str) -> None:
            rename(name, numbers[prefix + listed], src_dir_fd=directory, dst_dir_fd=descriptor)

        return move

    def new_name(self, prefix: str, name: str) -> str:
        return self._numbers[prefix + name]
