"""`sweeper status`."""

import sys

import click

from sweeper.cli.options import Shared, shared_options

_EXAMPLES = """\b
Examples:
  sweeper status
  sweeper status -p builds
  sweeper status --check --quiet || echo 'sweeper needs attention'
"""


@click.command(epilog=_EXAMPLES)
@click.option("--check", is_flag=True, help="Exit 1 if a policy is unhealthy or armed files are stale.")
@click.option("-v", "--verbose", is_flag=True, help="Also show every policy's rules and runs, as -p does for one.")
@shared_options
def status(shared: Shared, check: bool, verbose: bool) -> int:
    """Show each policy's health, size and last run.

    Unhealthy policies come first. Then come the way that sweeper is armed, and each problem with its fix.
    """
    from dataclasses import asdict

    from sweeper._text import utc_stamp
    from sweeper.alerts.health import Health
    from sweeper.arming.state import armed_state
    from sweeper.cli.viewing import Viewing
    from sweeper.commands.status.summaries import HoldSummary
    from sweeper.commands.status.view import health_as_dict
    from sweeper.records.daemons import running_daemons
    from sweeper.terminal.screen import Screen, Style
    from sweeper.usage.state import read_state

    viewing = Viewing(shared)
    config, armed = viewing.config, armed_state(viewing.config)
    # A monitor's quiet check shows no plan, so it need not pay for one.
    wanted = [name for name in viewing.names if config.policies[name].review and (shared.as_json or not shared.quiet)]
    reviews = {each.name: each for each in viewing.previews(wanted)}
    healths = [Health.of(config, name, armed, viewing.now, reviews.get(name)) for name in viewing.names]
    stale = [f"stale armed files: {fault}" for fault in (armed.stale if armed else ())]
    daemons = running_daemons(config)
    holds = HoldSummary.of(config, viewing.now)
    others = [*(problem for each in daemons for problem in each.problems), *holds.problems]
    if config.has_alerts:
        from sweeper.alerts.delivery import delivery_problems

        others += delivery_problems(config, viewing.now)
    problems = [*stale, *(f"{each.name}: {problem.text}" for each in healths for problem in each.problems), *others]
    state, code = read_state(config.settings.state_dir), int(check and bool(problems))
    if shared.as_json:
        viewing.print_json(
            code,
            {each.name: health_as_dict(each) for each in healths},
            armed={**asdict(armed), "since": utc_stamp(armed.since)} if armed else None,
            daemons=[each.as_dict() for each in daemons],
            problems=problems,
            holds=holds.as_json(),
            warnings=[state.problem] if state.problem else [],
            **state.as_dict(),
        )
        return code
    screen = Screen(sys.stdout)
    if shared.quiet:
        for problem in problems:
            screen.prose(problem, style=Style.BAD)
        return code

    from sweeper.commands.status.overview import Overview
    from sweeper.commands.status.sizes import measure_sizes

    sizes = measure_sizes(config, viewing.names, viewing.now)
    overview = Overview(
        config, viewing.now, healths, sizes, armed, daemons, [*stale, *others], holds, state, viewing.selection
    )
    if verbose or shared.policies:
        overview.show_in_full(screen)
    else:
        overview.show(screen)
    return code
