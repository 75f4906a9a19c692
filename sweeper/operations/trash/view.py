"""What `sweeper trash` shows."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from sweeper._text import escape, human_size, utc_stamp
from sweeper.config.model import Config
from sweeper.operations.trash.summary import Totals, orphan_warning
from sweeper.terminal.screen import Screen, Style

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
