"""`sweeper run`, which is also what plain `sweeper` does."""

import gc
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING

import click

from sweeper.cli.adhoc import Adhoc, adhoc_options
from sweeper.cli.options import Shared, mode_options, shared_options
from sweeper.errors import ConfigError, UsageError

if TYPE_CHECKING:
    from sweeper.config.model import Config

_EXAMPLES = """\b
Examples:
  sweeper run --policy builds
  sweeper run --execute --quiet
  sweeper run --root /var/log/app --match '**/*.log' --type file --max-age 30d
"""


@click.command(epilog=_EXAMPLES)
@mode_options
@shared_options
@click.option("--incremental", is_flag=True, help="Skip unchanged directories with nothing due, as armed runs do.")
@click.option("--record", is_flag=True, help="Write the history and metrics for a dry run too, as armed runs do.")
@click.option("--if-scheduled", is_flag=True, help="Leave out policies whose schedule is manual, as armed runs do.")
@click.option("--jitter", is_flag=True, help="First wait for the policy's jitter, as cron runs do.")
@adhoc_options
def run(
    shared: Shared, execute: bool, incremental: bool, record: bool, if_scheduled: bool, jitter: bool, adhoc: Adhoc
) -> int:
    """Run each selected policy once. A dry run, unless --execute."""
    # The process is short-lived, and `sweep` collects between policies.
    gc.disable()

    from sweeper.config.schedule import MANUAL
    from sweeper.host.snapshot import Host

    if record and shared.now is not None:
        raise UsageError("--now only previews another time; drop it or --record")
    if if_scheduled and adhoc:
        raise UsageError("a --root policy has no schedule; drop --if-scheduled")
    try:
        config, names = adhoc.choose(shared)
        if jitter and names:
            from sweeper.arming.state import wait_for_turn

            if not wait_for_turn(config, names[0]):
                return 0
            config, names = adhoc.choose(shared)  # an edit made during the wait must count
        names = [name for name in names if not if_scheduled or config.policies[name].schedule != MANUAL]
        host = Host(config)
        # The engine takes longer to import than /proc to read, so a fork does that meanwhile.
        with nullcontext() if "sweeper.pipeline.runner" in sys.modules else host.reading_ahead(names):
            from sweeper.cli.sweeping import print_report, run_sweep
            from sweeper.pipeline.runner import Options

            options = Options(
                execute=execute,
                incremental=incremental,
                record=record,
                is_armed_for_dry_runs=record and not execute and _is_armed_for_dry_runs(config),
                config_is_fresh=True,
            )
            report = run_sweep(config, names, options, shared, host=host)
    except ConfigError:
        if (execute or record) and not adhoc:
            _report_broken_config(shared)
        raise
    print_report(report, shared)
    return report.status


def _is_armed_for_dry_runs(config: "Config") -> bool:
    from sweeper.arming.state import is_armed_for_dry_runs

    return is_armed_for_dry_runs(config)


def _report_broken_config(shared: Shared) -> None:
    from sweeper.alerts.sending import report_broken_config
    from sweeper.cli import diagnostics

    diagnostics.remark(*report_broken_config(shared.config_file))
