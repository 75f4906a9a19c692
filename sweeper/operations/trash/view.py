"""What `sweeper trash` shows, and what `explain` says about a path that is in the trash."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from sweeper._text import escape, human_size, plural, utc_stamp
from sweeper.config.model import Config
from sweeper.operations.trash.contents import Loaded, Totals, orphan_warning
from sweeper.operations.trash.selection import holding, location_of
from sweeper.terminal.screen import Screen, Style
from sweeper.views.wording import moment_in_words

_SAMPLE = 5


def show_policy(screen: Screen, config: Config, name: str, totals: Totals, in_full: bool) -> None:
    screen.heading(f"{escape(name)}: {totals}")
    runs = [
        (escape(run), _time(its), str(its.items), human_size(its.bytes), _expiry(its))
        for run, its in reversed(totals.runs().items())
    ]
    screen.table(("RUN", "TRASHED", "ITEMS", "SIZE", "EXPIRES"), "<<>>", runs)
    screen.line()
    rows = _rows(totals, in_full)
    widths = (max(len(run[0]) for run in runs), len("1023.9 KiB"))
    screen.stream(("RUN", "SIZE", "PATH"), "<>", widths, rows if in_full else islice(rows, _SAMPLE))
    if not in_full and totals.items > _SAMPLE:
        screen.line(f"  and {totals.items - _SAMPLE} more; --long lists them all, and their places in the trash")
    show_orphans(screen, config, name, totals)
    screen.line(f"  To undo the last run: {config.command('restore', '-p', name, '--run', 'last', '--execute')}")


def show_orphans(screen: Screen, config: Config, name: str, totals: Totals) -> None:
    if warning := orphan_warning(config, name, totals):
        text, _, command = warning.partition("or run: ")
        screen.prose(f"WARNING: {text}or run:", "  ", Style.NOTICE)
        screen.line(f"    {command}")


def policy_as_dict(totals: Totals) -> dict[str, Any]:
    runs = [
        {"id": escape(run), "time": _time(its), **its.as_dict(), "entries": list(_entries(its))}
        for run, its in reversed(totals.runs().items())
    ]
    return {**totals.as_dict(), "runs": runs}


def _time(run: Totals) -> str:
    return utc_stamp(run.found[0].batch.header.time)


def _expiry(run: Totals) -> str:
    return "never" if run.expires is None else utc_stamp(run.expires)


def _rows(totals: Totals, in_full: bool) -> Iterator[tuple[str, str, str]]:
    for loaded in reversed(totals.found):
        run = escape(loaded.batch.header.run)
        for number in sorted(loaded.numbers, key=loaded.manifest.paths.__getitem__):
            place = f"  (at {loaded.location(number)})" if in_full else ""
            yield run, human_size(loaded.manifest.sizes[number]), escape(loaded.original(number) + place)


def _entries(run: Totals) -> Iterator[dict[str, Any]]:
    for loaded in run.found:
        for number in loaded.numbers:
            owner = loaded.manifest.companions.get(number)
            yield {
                "path": escape(loaded.original(number)),
                "location": escape(loaded.location(number)),
                "bytes": loaded.manifest.sizes[number],
                "companion_of": None if owner is None else escape(loaded.original(owner)),
            }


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
