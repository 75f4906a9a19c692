"""`sweeper forecast`."""

import click

from sweeper.cli.adhoc import Adhoc, adhoc_options
from sweeper.cli.options import Shared, shared_options

_EXAMPLES = """\b
Examples:
  sweeper forecast
  sweeper forecast --policy builds --json
  sweeper forecast --quiet     only warnings, such as a disk that will fill
"""


@click.command(epilog=_EXAMPLES)
@click.option("-v", "--verbose", is_flag=True, help="Show what expires when for every policy, as -p does for one.")
@shared_options
@adhoc_options
def forecast(shared: Shared, adhoc: Adhoc, verbose: bool) -> int:
    """Show when each disk fills, and where each policy will settle.

    Runs each policy's rules at later times, with new items arriving at the rate seen so far.
    """
    from sweeper.cli.viewing import Viewing
    from sweeper.commands.forecast import view
    from sweeper.commands.forecast.filesystems import filesystems_of
    from sweeper.commands.forecast.policy_forecast import make_forecast
    from sweeper.terminal.screen import Style
    from sweeper.usage.state import read_state
    from sweeper.views.plan_view import Trouble

    viewing = Viewing(shared, adhoc)
    previews = viewing.previews(viewing.names)
    with viewing.working() as options:
        forecasts = [make_forecast(preview, viewing.now, options) for preview in previews]
    filesystems = filesystems_of(forecasts, read_state(viewing.config.settings.state_dir).figures, viewing.now)
    code, screen = int(any(any(preview.gaps()) for preview in previews)), viewing.screen
    trouble = Trouble(screen)
    if shared.as_json:
        policies = {each.preview.name: each.as_dict() for each in forecasts}
        viewing.print_json(code, policies, filesystems=[each.as_dict() for each in filesystems])
    elif shared.quiet:
        for each in forecasts:
            trouble.show_alone(each.preview)
            view.show_warnings(screen, each, f"[{each.preview.name}] ", "")
        for filesystem in filesystems:
            view.warn_if_filling(screen, filesystem)
    elif not (verbose or shared.policies or adhoc.words):
        view.show_overview(screen, filesystems, forecasts)
    else:
        screen.line("Forecast", Style.BOLD)
        for filesystem in filesystems:
            view.show_filesystem(screen, filesystem)
        for each in forecasts:
            view.show_forecast(screen, each, trouble)
    return code
