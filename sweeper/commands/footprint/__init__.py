"""`sweeper footprint`."""

import os
import sys
from typing import TYPE_CHECKING

import click

from sweeper.cli.options import Shared, print_json, shared_options
from sweeper.errors import SweeperError, UsageError, cause

if TYPE_CHECKING:
    from sweeper.cli.viewing import Viewing
    from sweeper.commands.footprint.measurement import Measurement
    from sweeper.config.model import Config
    from sweeper.usage.state import State

_EXAMPLES = """\b
Examples:
  sweeper footprint
  sweeper footprint --no-record | sort -n
  sweeper footprint --quiet --output /var/tmp/footprint.json
"""
_REPORT_START = b'{\n  "schema": '


@click.command(epilog=_EXAMPLES)
@click.option("--output", metavar="FILE", help="Also write the report to this file, as JSON.")
@click.option("--no-record", is_flag=True, help="Do not add this measurement to the stored findings and trend.")
@shared_options
def footprint(shared: Shared, output: str | None, no_record: bool) -> int:
    """Show what takes the disk space, and what is prunable.

    Never changes what it measures. Piped, each row is bytes, size and label, separated by tabs,
    with TOTAL last. Exits 1 if something could not be measured.
    """
    from sweeper.cli.viewing import Viewing
    from sweeper.commands.footprint.classes import despite_guards, measure_classes
    from sweeper.commands.footprint.measurement import Measurement
    from sweeper.views.plan_json import summary_as_dict

    if output == "":
        raise UsageError("--output is empty; name a file")
    viewing = Viewing(shared)
    config, whole = viewing.config, not viewing.selection
    previews = viewing.previews(viewing.names)
    with viewing.working() as options:
        listed = [despite_guards(config, preview, options) for preview in previews]
        classes = measure_classes(config, listed, whole, options)
    warn_size = config.footprint.warn_size if config.footprint else None
    measurement = Measurement(viewing.now, classes, previews, listed, warn_size)
    if output:
        _refuse_to_replace_data(output, config, measurement)
    state, warnings = _update(viewing, measurement, whole, record=not no_record and shared.now is None)
    code = int(bool(measurement.problems))
    policies = {each.name: summary_as_dict(each) for each in previews}
    document = viewing.document(code, policies, **measurement.as_dict(), **state.as_dict(), warnings=warnings)
    if shared.as_json:
        print_json(document)
    else:
        _show(measurement, state, warnings, shared.quiet)
    if output:
        _write_report(output, document)
    return code


def _update(viewing: "Viewing", measurement: "Measurement", whole: bool, record: bool) -> "tuple[State, list[str]]":
    from sweeper.commands.footprint.measurement import figures_after
    from sweeper.pipeline.job import others_can_write
    from sweeper.usage.state import Point, State, read_state, write_state

    def command(*words: str) -> str:
        return viewing.config.command(*words, *viewing.selection)

    if not whole:  # a part says nothing about the findings and the trend of the whole
        return State(list(measurement.findings(command))), []
    state_dir = viewing.config.settings.state_dir
    earlier = read_state(state_dir)
    point = Point(measurement.now, measurement.total, bool(measurement.problems))
    state = earlier.after(point, measurement.findings(command))
    if not record:
        return state, [earlier.problem] if earlier.problem else []
    if any(map(others_can_write, viewing.config.files)):
        return state, ["this measurement is not recorded: users other than root can write the config"]
    state.figures = figures_after(state.figures, measurement)
    return state, write_state(state_dir, earlier, state)


def _show(measurement: "Measurement", state: "State", warnings: list[str], quiet: bool) -> None:
    from sweeper.commands.footprint import view
    from sweeper.terminal.screen import Screen, Style

    screen, aside = Screen(sys.stdout), Screen(sys.stderr)
    if screen.is_terminal and not quiet:
        view.show_measurement(screen, measurement, state)
    else:
        if not quiet:
            view.show_rows(screen, measurement)
            screen.flush()
            for note in measurement.notes:
                aside.prose(f"Note: {note}")
        view.show_problems(aside, measurement)
        for finding in state.findings:
            if not quiet or finding.severity != "info":
                view.show_finding(aside, finding)
    screen.flush()
    for warning in warnings:
        aside.prose(f"WARNING: {warning}", style=Style.NOTICE)
    aside.flush()


def _refuse_to_replace_data(output: str, config: "Config", measurement: "Measurement") -> None:
    """An earlier report may be replaced wherever it lies."""
    import contextlib

    from sweeper.linux.files import read_file

    path = os.path.realpath(output)
    own = map(os.path.realpath, (*(file.path for file in config.files), config.settings.audit_log))
    if not os.path.isfile(path) or not (path in own or measurement.covers(path)):
        return
    with contextlib.suppress(OSError):
        if read_file(path, len(_REPORT_START)) == _REPORT_START:
            return
    raise UsageError(f"--output would replace {output}, which sweeper measures or needs; name another file")


def _write_report(path: str, document: object) -> None:
    import json

    from sweeper.linux.files import refuse_foreign_link, replace_file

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
