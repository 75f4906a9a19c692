"""`sweeper explain`."""

import click

from sweeper.cli.adhoc import Adhoc, adhoc_options
from sweeper.cli.options import Shared, shared_options
from sweeper.errors import UsageError

_EXAMPLES = """\b
Examples:
  sweeper explain /srv/builds/20260418-023410
  sweeper explain /srv/builds/20260418-023410/lib/core.so
  sweeper explain '/srv/agents/state.db#sessions/42'
"""


@click.command(epilog=_EXAMPLES)
@click.argument("path", type=click.Path(readable=False))
@shared_options
@adhoc_options
def explain(shared: Shared, adhoc: Adhoc, path: str) -> int:
    """Say why PATH stays, would go, or went.

    For one that stays, also until when. For one that is gone, searches the audit log and its rotated copies.
    Exits 1 if it cannot tell.
    """
    from sweeper.cli.viewing import Viewing
    from sweeper.commands.explain.explanation import Explanation
    from sweeper.commands.explain.policy_verdict import Target
    from sweeper.terminal.screen import Style

    if not path:
        raise UsageError("the path is empty; name a file, a directory or a row")
    viewing = Viewing(shared, adhoc)
    config = viewing.config
    target = Target.of(path, config)
    previews = viewing.previews(name for name in viewing.names if target.concerns(config.policies[name]))
    with viewing.working() as options:
        found = Explanation(config, target, previews, options)
    code = int(found.verdict == "unknown")
    if shared.as_json:
        viewing.print_json(code, {name: each.as_dict() for name, each in found.by_policy.items()}, **found.as_dict())
        return code
    if not shared.quiet or code:
        found.show(viewing.screen, bool(viewing.selection))
    for problem in found.problems:
        viewing.screen.prose(f"WARNING: {problem}", "  ", Style.NOTICE)
    return code
