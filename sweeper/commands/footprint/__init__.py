"""`sweeper footprint`: shows a measurement, its findings and the trend, and writes the report."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

import click

from sweeper._text import human_size, human_span, plural, utc_stamp
from sweeper.cli.options import Shared, print_json, shared_options
from sweeper.cli.viewing import Viewing
from sweeper.commands.footprint.classes import DataClass
from sweeper.commands.footprint.measurement import Measurement
from sweeper.config.model import Config
from sweeper.errors import SweeperError, UsageError, cause
from sweeper.linux.files import read_file, refuse_foreign_link, replace_file
from sweeper.terminal.screen import Screen, Style
from sweeper.usage.state import Point, State, UsageFinding
from sweeper.views.plan_json import summary_as_dict

_EXAMPLES = """\b
Examples:
  sweeper footprint
  sweeper footprint --no-record | sort -n
  sweeper footprint --quiet --output /var/tmp/footprint.json
"""
_LEVELS = "▁▂▃▄▅▆▇█"
_UNKNOWN_LEVEL = "?"
_MAX_PROBLEMS = 20
_REPORT_START = b'{\n  "schema": '
_WIDEST_TREND = 120
_STYLES = {"medium": Style.BAD, "low": Style.NOTICE}


@click.command(epilog=_EXAMPLES)
@click.option("--output", metavar="FILE", help="Also write the report to this file, as JSON.")
@click.option("--no-record", is_flag=True, help="Do not add this measurement to the stored findings and trend.")
@shared_options
def footprint(shared: Shared, output: str | None, no_record: bool) -> int:
    """Show what takes the disk space, and what is prunable.

    Never changes what it measures. Piped, each row is bytes, size and label, separated by tabs,
    with TOTAL last. Exits 1 if something could not be measured.
    """
    if output == "":
        raise UsageError("--output is empty; name a file")
    viewing = Viewing(shared)
    measurement = Measurement(viewing)
    if output:
        refuse_to_replace_data(output, viewing.config, measurement)
    state, warnings = measurement.update_state(record=not no_record and shared.now is None)
    code = int(bool(measurement.problems))
    policies = {each.name: summary_as_dict(each) for each in measurement.previews}
    document = viewing.document(code, policies, **measurement.as_dict(), **state.as_dict(), warnings=warnings)
    if shared.as_json:
        print_json(document)
    else:
        show_result(measurement, state, warnings, shared.quiet)
    if output:
        write_report(output, document)
    return code


def show_result(measurement: Measurement, state: State, warnings: list[str], quiet: bool) -> None:
    screen, aside = Screen(sys.stdout), Screen(sys.stderr)
    if screen.is_terminal and not quiet:
        _show_measurement(screen, measurement, state)
    else:
        if not quiet:
            _show_rows(screen, measurement)
            screen.flush()
            for note in measurement.notes:
                aside.prose(f"Note: {note}")
        _show_problems(aside, measurement)
        for finding in state.findings:
            if not quiet or finding.severity != "info":
                show_finding(aside, finding)
    screen.flush()
    aside.warnings(warnings)
    aside.flush()


def refuse_to_replace_data(output: str, config: Config, measurement: Measurement) -> None:
    """An earlier report may be replaced wherever it lies."""
    path = os.path.realpath(output)
    own = map(os.path.realpath, (*(file.path for file in config.files), config.settings.audit_log))
    if not os.path.isfile(path) or not (path in own or measurement.covers(path)):
        return
    with suppress(OSError):
        if read_file(path, len(_REPORT_START)) == _REPORT_START:
            return
    raise UsageError(f"--output would replace {output}, which sweeper measures or needs; name another file")


def write_report(path: str, document: object) -> None:
    data = json.dumps(document, indent=2).encode() + b"\n"
    sys.stdout.flush()
    try:
        refuse_foreign_link(os.path.abspath(path))
        if os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path, "wb") as file:  # such as /dev/stdout, which must not be replaced
                file.write(data)
        else:
            os.umask(umask := os.umask(0))
            replace_file(path, data, 0o666 & ~umask)
    except OSError as error:
        raise SweeperError(f"cannot write the report to {path} ({cause(error)}); check --output") from None


def _show_rows(screen: Screen, measurement: Measurement) -> None:
    """Prints one tab-separated line for each class, for scripts."""
    rows = [(each.usage.bytes, each.label) for each in measurement.classes]
    for size, label in (*rows, (measurement.total, "TOTAL")):
        screen.line(f"{size}\t{human_size(size)}\t{label}")


def _show_measurement(screen: Screen, measurement: Measurement, state: State) -> None:
    screen.line("Footprint", Style.BOLD)
    screen.line()
    total = (human_size(measurement.total), "", "TOTAL, at least" if measurement.problems else "TOTAL")
    screen.table(("SIZE", "SHARE", "CLASS"), ">>", [*_class_rows(measurement), total], total=True)
    for note in measurement.notes:
        screen.prose(f"Note: {note}", "  ", whole=measurement.places)
    _show_problems(screen, measurement, "  ")
    screen.heading(f"Prunable now: {measurement.prunable_in_words() or 'nothing'}")
    rows = [
        (each.name, str(each.total), str(each.due), human_size(each.freed) if each.freed else "-", each.note)
        for each in measurement.previews
    ]
    if rows:
        screen.table(("POLICY", "ITEMS", "PRUNABLE", "FREES", ""), "<>>>", rows)
    show_state(screen, state)


def _show_problems(screen: Screen, measurement: Measurement, indent: str = "") -> None:
    problems = measurement.problems
    for problem in problems[:_MAX_PROBLEMS]:
        screen.prose(f"NOT MEASURED: {problem}", indent, Style.BAD, measurement.places)
    if len(problems) > _MAX_PROBLEMS:
        screen.prose(f"NOT MEASURED: {len(problems) - _MAX_PROBLEMS} more; --json lists them all", indent, Style.BAD)


def _class_rows(measurement: Measurement) -> Iterator[tuple[str, str, str]]:
    def row(size: int, label: str) -> tuple[str, str, str]:
        return human_size(size), f"{size / (measurement.total or 1):.0%}", label

    def largest_first(tier: str | None) -> list[DataClass]:
        return sorted((each for each in measurement.classes if each.tier == tier), key=lambda each: -each.usage.bytes)

    for tier, size in measurement.tiers.items():
        yield row(size, f"{tier}:")
        yield from ((human_size(each.usage.bytes), "", f"  {each.name}") for each in largest_first(tier))
    yield from (row(each.usage.bytes, each.name) for each in largest_first(None))


def show_state(screen: Screen, state: State) -> None:
    screen.heading("Findings" if state.findings else "Findings: none")
    for finding in state.findings:
        show_finding(screen, finding, "  ")
        screen.prose(f"Open since {utc_stamp(finding.first_seen)}; measured {utc_stamp(finding.updated)}", "    ")
    if state.trend:
        _show_trend(screen, state.trend)


def show_finding(screen: Screen, finding: UsageFinding, indent: str = "") -> None:
    screen.prose(f"[{finding.severity}] {finding.summary}", indent, _STYLES.get(finding.severity, Style.PLAIN))
    if finding.command:
        screen.line(f"{indent}  Run: {finding.command}")


def _show_trend(screen: Screen, trend: Sequence[Point]) -> None:
    points = trend[-max(min(screen.width or _WIDEST_TREND, _WIDEST_TREND) - 4, 1) :]
    sizes = [point.total_bytes for point in points if not point.incomplete] or [0]
    span = f" over {human_span(points[-1].time - points[0].time)}" if len(points) > 1 else ""
    screen.heading(f"Trend: {plural(len(points), 'measurement')}{span}")
    # From zero, so that a small wobble does not look like a cliff.
    scale = (len(_LEVELS) - 1) / (max(sizes) or 1)
    levels = (_UNKNOWN_LEVEL if point.incomplete else _LEVELS[round(point.total_bytes * scale)] for point in points)
    screen.line("  " + "".join(levels))
    if len(sizes) > 1:
        screen.prose(f"From {human_size(sizes[0])} to {human_size(sizes[-1])}; peak {human_size(max(sizes))}", "  ")
    if any(point.incomplete for point in points):
        screen.prose(f"{_UNKNOWN_LEVEL} is a measurement that could not read everything", "  ")
