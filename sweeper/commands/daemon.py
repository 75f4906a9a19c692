"""`sweeper daemon`."""

import click

from sweeper.alerts.sending import report_broken_config
from sweeper.cli.diagnostics import complain, remark
from sweeper.cli.options import Shared, mode_options, shared_options
from sweeper.daemon.service import Daemon, Setup
from sweeper.errors import ConfigError, UsageError

_EXAMPLES = """\b
Examples:
  sweeper daemon                  dry runs on schedule, in the foreground
  sweeper daemon --execute
  sweeper arm daemon --execute    the same, as a sandboxed systemd service
"""


@click.command(epilog=_EXAMPLES)
@mode_options
@shared_options
def daemon(shared: Shared, execute: bool) -> None:
    """Stay up and run each policy on its schedule. Dry runs, unless --execute.

    It follows edits to the config. SIGTERM lets each run finish its item, and then exits with 0.
    """
    if shared.as_json or shared.now is not None:
        raise UsageError("the daemon takes neither --json nor --now; use sweeper status --json, or sweeper check --now")
    setup = Setup(
        config_file=shared.config_file,
        load=shared.load,
        select=lambda config: config.select(shared.policies, shared.scopes),
        execute=execute,
        quiet=shared.quiet,
        remark=(lambda _: None) if shared.quiet else remark,
        complain=complain,
    )
    try:
        service = Daemon(setup)
    except ConfigError:
        complain(*report_broken_config(shared.config_file))
        raise
    service.serve()
