"""`sweeper release`."""

import time

import click

from sweeper._text import escape
from sweeper.cli.options import Shared, load_or_default, shared_options
from sweeper.commands.hold import refuse_selection, report_change
from sweeper.errors import UsageError

_EXAMPLES = """\b
Examples:
  sweeper release /srv/builds/20260418-023410
  sweeper release --recursive /srv/reports
"""


@click.command(epilog=_EXAMPLES)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("-r", "--recursive", is_flag=True, help="Also release the holds beneath each PATH.")
@shared_options
def release(shared: Shared, paths: tuple[str, ...], recursive: bool) -> int:
    """End the hold on each PATH, so that the rules apply again.

    If one of them has no hold, nothing is released, and the exit code is 1.
    """
    from sweeper.operations.holds import as_typed, containers, holds_to_release
    from sweeper.pipeline.job import check_may_execute
    from sweeper.records.holds.changes import release_holds
    from sweeper.records.holds.store import active_holds

    refuse_selection(shared)
    if shared.now is not None:
        raise UsageError("--now only previews another time; drop it")
    config, names = load_or_default(shared), list(map(as_typed, paths))
    check_may_execute(config)
    change = release_holds(config.settings, lambda holds: holds_to_release(names, config, holds, recursive))
    remaining = {hold.target.path for hold in active_holds(config, time.time())}
    outer = {path for hold in change.holds for path in remaining.intersection(containers(hold.target))}
    warnings = [f"the hold on {escape(path)} still keeps all that is in it" for path in sorted(outer)]
    twice = remaining.intersection(hold.target.path for hold in change.holds)
    warnings += [f"{escape(path)} has another hold, on a file that had that name before" for path in sorted(twice)]
    lines = [f"Released: {escape(hold.target.path)}" for hold in change.holds]
    return report_change(shared, config, change, lines, warnings)
