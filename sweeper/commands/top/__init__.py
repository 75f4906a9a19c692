"""`sweeper top`: what it finds out about a directory and its filesystem, as JSON and on the screen."""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

from sweeper._text import escape, human_size, human_span, plural, printable, some_of, utc_stamp
from sweeper.cli.options import print_json
from sweeper.commands.top.deleted import deleted_files
from sweeper.config.load import load_config
from sweeper.config.locations import is_configured
from sweeper.config.model import Config
from sweeper.errors import ConfigError, UsageError, cause
from sweeper.linux.cursor import open_directory
from sweeper.linux.mounts import filesystem_type
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import describe_directory
from sweeper.linux.tree import BLOCK
from sweeper.records.result import SCHEMA
from sweeper.terminal.progress import Bar, may_draw
from sweeper.terminal.screen import Screen, Style
from sweeper.usage.state import Capacity, byte_capacity, mount_point_of, read_state, record_reading
from sweeper.usage.tree import DiskTree, PolicyCover, Subtree

_EXAMPLES = """\b
Examples:
  sweeper top                  the filesystem of the current directory
  sweeper top /var --limit 30
  sweeper top /srv --uncovered
  sweeper top /srv --json | jq '.deleted_open'
"""
_ENTRIES_FOR_A_ROW = 20
_RANKINGS = ("largest", "most_inodes", "oldest", "growing")
_NEARLY_FULL = 90
_MOST_NAMED = 3
_NOTABLE_GAP = 0.05


@click.command(epilog=_EXAMPLES)
@click.argument("path", required=False, type=click.Path(readable=False))
@click.option(
    "--limit", metavar="N", type=click.IntRange(1), default=10, help="Show this many rows in each table. Default: 10."
)
@click.option("--uncovered", is_flag=True, help="Show only what no policy covers.")
@click.option("--no-record", is_flag=True, help="Do not keep these sizes to show growth next time.")
@click.option("-c", "--config", "config_file", metavar="FILE", help="Name the policies of this config beside each row.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document instead of text.")
def top(path: str | None, limit: int, uncovered: bool, no_record: bool, config_file: str | None, as_json: bool) -> int:
    """Show what fills a disk. Needs no config, and deletes nothing.

    Lists the largest and the oldest subtrees of PATH, the policy that covers each, and deleted files that a process
    still holds open. With a config, it also shows what has grown since an earlier look. Stays on one mount.
    Without PATH, it looks at the whole filesystem of the current directory.
    Exits 1 if something could not be read.
    """
    gc.disable()  # the walk makes no cycles

    directory = mount_point_of(os.getcwd()) if path is None else _directory(path)
    config, warnings = _config(config_file)
    coverage, earlier, stop, bar = None, None, Stop(), Bar() if may_draw(1) else None
    if config:
        coverage = PolicyCover(config, directory)
        earlier = read_state(config.settings.state_dir).figures.baseline(directory, time.time())
    try:
        with stop.on_signals():
            tree = DiskTree(directory, stop, bar.update if bar else lambda *_: None, coverage, uncovered, earlier)
            report = TopReport(tree, limit)
    finally:
        if bar:
            bar.clear()
    if config and not no_record and not report.unreadable:
        warnings += record_reading(config, tree.reading(report.now), {report.mount_point: report.bytes.used})
    code = int(bool(report.unreadable))
    if as_json:
        print_json({"schema": SCHEMA, "exit_code": code, **report.as_dict(), "warnings": warnings})
        return code
    screen = Screen(sys.stdout)
    show_report(screen, report, limit, uncovered)
    screen.warnings(warnings)
    return code


def _directory(path: str) -> str:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_DIRECTORY))
    except OSError as error:
        raise UsageError(f"cannot read '{escape(path)}' ({cause(error)}); name a directory") from None
    return os.path.realpath(path)


def _config(named: str | None) -> tuple[Config | None, list[str]]:
    """Returns the config if there is one, and warnings. A broken one must not hide a full disk, unless it was named."""
    if not is_configured(named):
        return None, []

    try:
        return load_config(named), []
    except ConfigError as error:
        if named is not None:
            raise
        return None, [f"no policy is shown, as the config does not load: {printable(str(error).splitlines()[0])}"]


class TopReport:
    def __init__(self, tree: DiskTree, limit: int) -> None:
        """Each ranking has up to `limit` rows."""
        descriptor = open_directory(tree.top)
        try:
            mount, (device, _), *_ = describe_directory(descriptor)
            self.type, space = filesystem_type(descriptor), os.fstatvfs(descriptor)
        finally:
            os.close(descriptor)
        self.now, self.mount_point = time.time(), mount_point_of(tree.top)
        self.bytes = byte_capacity(space)
        self.inodes = Capacity(space.f_files, space.f_files - space.f_ffree, space.f_favail)
        self.total, self.largest, self.most_inodes = tree.row(()), tree.largest(limit), tree.most_inodes(limit)
        self.oldest = tree.oldest(self.now, limit)
        self.old_entries = tree.oldest(self.now, limit * _ENTRIES_FOR_A_ROW)
        """More of the oldest, to be grouped by directory."""
        self.growing, self.since = tree.growing(limit), tree.earlier.time if tree.earlier else None
        self.deleted, self.saw_all_processes = deleted_files(device, mount)
        self.mounts = sorted(map(tree.path, tree.found.mounts))
        self.unreadable = {tree.path(parts): why for parts, why in sorted(tree.found.unreadable.items())}

    @property
    def deleted_bytes(self) -> int:
        return BLOCK * sum(file.blocks for file in self.deleted)

    @property
    def unexplained_bytes(self) -> int | None:
        """What is used but was not found. None unless the walk began at the mount point."""
        missing = self.bytes.used - self.total.bytes - self.deleted_bytes
        return max(missing, 0) if self.total.path == self.mount_point else None

    def as_dict(self) -> dict[str, Any]:
        return {
            "now": utc_stamp(self.now),
            "filesystem": {
                "mount_point": escape(self.mount_point),
                "type": self.type,
                "bytes": self.bytes.as_dict(),
                "inodes": self.inodes.as_dict(),
            },
            "total": self.total.as_dict(),
            **{key: [each.as_dict() for each in getattr(self, key)] for key in _RANKINGS},
            "growth_since": None if self.since is None else utc_stamp(self.since),
            "deleted_open": [
                {
                    "path": escape(file.path),
                    "bytes": file.blocks * BLOCK,
                    "processes": [{"pid": pid, "name": escape(name)} for pid, name in file.holders.items()],
                }
                for file in self.deleted
            ],
            "all_processes_seen": self.saw_all_processes,
            "unexplained_bytes": self.unexplained_bytes,
            "not_entered": list(map(escape, self.mounts)),
            "errors": [f"cannot read {escape(path)} ({why})" for path, why in self.unreadable.items()],
        }


def show_report(screen: Screen, report: TopReport, limit: int, only_uncovered: bool) -> None:
    kind = f" ({report.type})" if report.type else ""
    screen.line(f"Filesystem {escape(report.mount_point)}{kind}", Style.BOLD)
    _show_capacity(screen, "Bytes", report.bytes, human_size)
    _show_capacity(screen, "Inodes", report.inodes, "{:,}".format)
    _show_deleted(screen, report, limit)
    top = escape(report.total.path)
    if only_uncovered:
        tables = [(f"Largest with no policy in {top}", report.largest)]
    else:
        tables = [(f"Largest in {top}", [report.total, *report.largest])]
    if report.growing:
        tables.insert(0, (f"Growing in {top}", report.growing))
    if report.most_inodes and (report.inodes.percent or 0) > min(report.bytes.percent or 0, _NEARLY_FULL):
        tables.append(("Most inodes", report.most_inodes))
    for title, subtrees in tables:
        screen.heading(title)
        _show_subtrees(screen, [(each, _name(each.path, each.is_directory, report)) for each in subtrees], report)
    if report.oldest:
        screen.heading("Oldest, by the last write to any file")
        _show_subtrees(screen, list(_by_directory(report))[:limit], report)
    if notes := _notes(report):
        screen.line()
    for note in notes:
        screen.prose(f"Note: {note}", whole=report.mounts[:_MOST_NAMED])
    if paths := list(report.unreadable):
        places = some_of([f"{escape(path)} ({why})" for path, why in report.unreadable.items()])
        screen.prose(f"WARNING: the sizes are too low; cannot read {places}", "", Style.NOTICE, paths[:_MOST_NAMED])


def _show_capacity(screen: Screen, label: str, capacity: Capacity, written: Callable[[int], str]) -> None:
    text = "not reported"
    if (percent := capacity.percent) is not None:
        text = f"{percent}% used: {written(capacity.used)} of {written(capacity.total)}, {written(capacity.free)} free"
        if (reserved := capacity.total - capacity.used - capacity.free) > 0:
            text += f", {written(reserved)} reserved"
    screen.field(label, len("Inodes"), text, Style.BAD if (percent or 0) >= _NEARLY_FULL else Style.PLAIN)


def _show_deleted(screen: Screen, report: TopReport, limit: int) -> None:
    if not (files := report.deleted):
        return
    screen.heading(f"Deleted, but still open: {human_size(report.deleted_bytes)} in {plural(len(files), 'file')}")
    rows = []
    for file in files[:limit]:
        holders = some_of([f"pid {pid} ({escape(name)})" for pid, name in file.holders.items()], 1)
        rows.append((human_size(file.blocks * BLOCK), holders, escape(file.path)))
    screen.table(("SIZE", "HELD BY", "PATH"), "><", rows)
    screen.prose("The space comes back when the process closes the file: reload or restart it.", "  ")


def _name(path: str, is_directory: bool, report: TopReport) -> str:
    """From the directory that the heading names, so that a row fits one line."""
    return escape(os.path.relpath(path, report.total.path)) + ("/" if is_directory else "")


def _by_directory(report: TopReport) -> Iterator[tuple[Subtree, str]]:
    """Adds up the oldest entries that share a directory and a policy. The age is that of the oldest."""
    groups: dict[tuple[str, str], list[Subtree]] = {}
    for each in report.old_entries:
        groups.setdefault((os.path.dirname(each.path), _policies(each)), []).append(each)
    for (directory, _), members in groups.items():
        first = members[0]
        if len(members) == 1:
            yield first, _name(first.path, first.is_directory, report)
        else:
            size, inodes = sum(each.bytes for each in members), sum(each.inodes for each in members)
            total = first._replace(bytes=size, inodes=inodes, growth=None)
            yield total, f"{_name(directory, True, report)} ({len(members)} entries)"


def _show_subtrees(screen: Screen, named: Sequence[tuple[Subtree, str]], report: TopReport) -> None:
    if not named:
        screen.line("  Nothing")
        return
    subtrees = [each for each, _ in named]
    columns = [("SIZE", ">", [human_size(each.bytes) for each in subtrees])]
    if any(each.growth for each in subtrees):
        columns.append(("GROWTH", ">", [_growth(each.growth) for each in subtrees]))
    ages = ["-" if each.newest is None else human_span(report.now - each.newest) for each in subtrees]
    columns += [("INODES", ">", [f"{each.inodes:,}" for each in subtrees]), ("AGE", ">", ages)]
    columns.append(("POLICY", "<", list(map(_policies, subtrees))))
    header, align, cells = zip(*columns, strict=True)
    screen.table((*header, "PATH"), "".join(align), list(zip(*cells, (name for _, name in named), strict=True)))


def _growth(size: int | None) -> str:
    if not size:
        return "-" if size is None else "0"
    return f"+{human_size(size)}" if size > 0 else human_size(size)


def _policies(subtree: Subtree) -> str:
    names = subtree.policies or subtree.policies_beneath
    text = ", ".join(names) if len(names) <= 2 else f"{len(names)} policies"
    return text if subtree.policies else f"partly {text}" if names else "no policy"


def _notes(report: TopReport) -> list[str]:
    notes = []
    if report.since is not None:
        then = f"{utc_stamp(report.since)}, {human_span(report.now - report.since)} ago"
        notes.append(f"sizes are compared with those of {then}; any change shows as GROWTH.")
    if (gap := report.unexplained_bytes or 0) > report.bytes.total * _NOTABLE_GAP:
        notes.append(
            f"{human_size(gap)} is used, but was not found. It may be in snapshots, in the filesystem's own data, "
            "in files that a mount hides, or in what could not be read."
        )
    if report.mounts:
        notes.append(f"other mounts are not entered: {some_of(list(map(escape, report.mounts)))}")
    if not report.saw_all_processes:
        notes.append("some processes cannot be inspected, and may hold more deleted files; root on the host sees all.")
    return notes
