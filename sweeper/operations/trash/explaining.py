"""What `explain` says about a path that is in the trash."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sweeper._text import escape, plural, utc_stamp
from sweeper.config.model import Config
from sweeper.operations.trash.contents import Loaded
from sweeper.operations.trash.selection import holding, location_of
from sweeper.views.wording import moment_in_words


@dataclass
class TrashSearch:
    path: str = ""
    entries: list[tuple[Loaded, int]] = field(default_factory=list)
    """Those that the path is or lies in, newest first."""
    command: str = ""
    """Restores the newest."""
    problems: list[str] = field(default_factory=list)

    @property
    def is_place_in_trash(self) -> bool:
        return any(self.path.startswith(loaded.batch.path) for loaded, _ in self.entries)

    def as_list(self) -> list[dict[str, Any]]:
        return [
            {
                "policy": escape(loaded.batch.header.policy),
                "run": escape(loaded.batch.header.run),
                "time": utc_stamp(loaded.batch.header.time),
                "item": escape(loaded.original(number)),
                "location": escape(location_of(self.path, loaded, number) or loaded.location(number)),
                "expires": None if loaded.batch.expires is None else utc_stamp(loaded.batch.expires),
            }
            for loaded, number in self.entries
        ]

    def sentences(self, now: float) -> Iterator[str]:
        (loaded, number), facts = self.entries[0], self.as_list()[0]
        what = "It" if self.path == loaded.original(number) else f"The item {facts['item']}"
        yield f"{what} was trashed at {facts['time']} by policy {facts['policy']}, in run {facts['run']}."
        yield f"It is now at {facts['location']}"
        if (expires := loaded.batch.expires) is None:
            yield f"No run will delete it, as {loaded.batch.orphaned}."
        elif expires <= now:
            yield f"Its time was up at {utc_stamp(expires)}, so the next run deletes it for good."
        else:
            yield f"It stays there until {moment_in_words(expires, now)}, unless the trash is emptied sooner."
        if len(self.entries) > 1:
            yield f"The trash also has {plural(len(self.entries) - 1, 'older version')} of it."


def search_trash(config: Config, path: str) -> TrashSearch:
    selection = holding(config, path)
    entries = [(loaded, number) for loaded in reversed(selection.found) for number in loaded.numbers]
    found = TrashSearch(path, entries, problems=selection.problems)
    for loaded, number in entries[:1]:
        name = loaded.location(number) if found.is_place_in_trash else loaded.original(number)
        found.command = config.command("restore", name, "--execute")
    return found
