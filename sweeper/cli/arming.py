"""What `sweeper arm` and `sweeper disarm` have in common."""

from typing import TYPE_CHECKING

import click

from sweeper._text import escape
from sweeper.cli.options import Shared, parse_destdir, print_json

if TYPE_CHECKING:
    from sweeper.arming.install import Changes

destdir_option = click.option(
    "--destdir",
    metavar="DIR",
    callback=parse_destdir,
    help="Keep the armed files beneath DIR instead of /, and leave systemd alone.",
)


def tell_changes(changes: "Changes", shared: Shared, summary: str, facts: dict[str, object]) -> None:
    from sweeper.cli.diagnostics import remark

    done = {"removed": changes.removed, "written": changes.written, "started": changes.started}
    done = {verb: list(map(escape, names)) for verb, names in done.items()}
    if shared.as_json:
        print_json({"schema": 1, "changed": bool(changes), **done, "warnings": changes.warnings, **facts})
        return
    for warning in changes.warnings:
        remark(f"WARNING: {warning}")
    if not shared.quiet:
        # Standard output is the one word, for config management to test.
        for line in (*(f"{verb} {name}" for verb, names in done.items() for name in names), summary):
            remark(line)
        click.echo("changed" if changes else "unchanged")
