"""What `purge --free` points to when it falls short: the largest data that no policy covers."""

from operator import attrgetter
from typing import NamedTuple

from sweeper._text import escape, human_size
from sweeper.cli.viewing import Viewing
from sweeper.commands.top import ranking
from sweeper.commands.top.coverage import Coverage
from sweeper.commands.top.report import Subtree, Tree
from sweeper.linux.tree import TRASH_NAME
from sweeper.terminal.screen import Screen
from sweeper.usage.totals import Parts

_MOST_LISTED = 5
_LOOKED_AT = 50  # some lie in others
_NOTABLE_FILE = 0.01


class Uncovered(NamedTuple):
    """Largest first. None lies in another."""

    directories: tuple[Subtree, ...] = ()
    files: tuple[Subtree, ...] = ()
    """Large ones that lie among what a policy covers, or in the top directory itself."""

    @classmethod
    def beneath(cls, directory: str, viewing: Viewing) -> "Uncovered":
        with viewing.working() as options:
            tree = Tree(directory, Coverage(viewing.config, directory).of, options.stop, lambda count: None)
        least = tree.subtrees[()].blocks * _NOTABLE_FILE

        def is_wanted(parts: Parts) -> bool:
            return TRASH_NAME not in parts and tree.is_uncovered(parts)

        def largest(chosen: list[Parts]) -> tuple[Subtree, ...]:
            return tuple(map(tree.row, sorted(chosen, key=tree.size, reverse=True)[:_MOST_LISTED]))

        directories = {parts: usage for parts, usage in tree.subtrees.items() if usage.is_directory}
        ranked = ranking.largest(directories, attrgetter("blocks"), _LOOKED_AT, is_wanted)
        outermost = [parts for parts in ranked if not any(parts[:depth] in ranked for depth in range(len(parts)))]
        files = [parts for parts, usage in tree.subtrees.items() if not usage.is_directory and usage.blocks > least]
        loose = [parts for parts in files if is_wanted(parts) and not (parts[:-1] and is_wanted(parts[:-1]))]
        return cls(largest(outermost), largest(loose))

    def show(self, screen: Screen) -> None:
        for noun, rows in (("directories", self.directories), ("other files", self.files)):
            if rows:
                screen.heading(f"The largest {noun if self.directories else 'files'} that no policy covers")
                screen.table(("SIZE", "PATH"), ">", [(human_size(each.bytes), escape(each.path)) for each in rows])

    def as_dict(self) -> dict[str, object]:
        return {
            "uncovered": [each.as_dict() for each in self.directories],
            "uncovered_files": [each.as_dict() for each in self.files],
        }
