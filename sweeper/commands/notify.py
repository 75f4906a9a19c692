"""`sweeper notify`."""

import click

from sweeper.alerts.sending import send_alerts, send_test
from sweeper.alerts.watch import Watch
from sweeper.cli import diagnostics
from sweeper.cli.options import Shared, print_json, shared_options
from sweeper.errors import ConfigError, UsageError
from sweeper.records.result import SCHEMA

_EXAMPLES = """\b
Examples:
  sweeper notify --test    send a test message to each notify URL
  sweeper notify           send what still waits, and say why if it fails
"""
_PATIENCE_SECONDS = 60.0


@click.command(epilog=_EXAMPLES)
@click.option("--test", is_flag=True, help="Send a test message to each notify URL.")
@click.option("--repeating", is_flag=True, hidden=True)
@shared_options
def notify(shared: Shared, test: bool, repeating: bool) -> int:
    """Send the alerts and pings that are due. Armed hosts do this by themselves."""
    if shared.policies or shared.scopes or shared.now is not None:
        raise UsageError("notify covers every policy, as it is now; drop --policy, --scope and --now")
    watch = Watch.load(shared.config_file)
    if test and watch.config_problems:
        raise ConfigError(watch.config_problems)
    if test and not watch.notify:
        raise UsageError('there is nothing to test; under [settings], add a URL like notify = "ntfys://ntfy.sh/TOPIC"')
    sent = (send_test if test else send_alerts)(watch, _PATIENCE_SECONDS)
    code = 2 if watch.config_problems else int(bool(sent.complaints()))
    # Cron mails any output, and comes back every few minutes. The runs mail a broken config.
    problems = () if repeating else watch.config_problems or ()
    diagnostics.complain(*problems, *sent.complaints(only_new=repeating))
    if shared.as_json:
        print_json({"schema": SCHEMA, "exit_code": code, "sent": sent.delivered, "errors": sent.complaints()})
    elif not shared.quiet and (sent.delivered or not code):
        click.echo("\n".join(f"Sent to {each}" for each in sent.delivered) or "Nothing to send.")
    return code
