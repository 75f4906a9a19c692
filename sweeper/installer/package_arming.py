"""Disarms for the Debian package's removal, and undoes that at its return. Run it with `python -m`."""

import sys

import click

from sweeper.arming import install, shelf
from sweeper.cli.diagnostics import complain
from sweeper.errors import SweeperError, cause


@click.group()
def package_arming() -> None:
    """Run by the package's scripts."""


@package_arming.command()
def shelve() -> None:
    """Disarm, and keep the armed files. Exit with 1 if the host is still armed."""
    try:
        armed = shelf.armed_now()
        install.disarm(None)
    except (SweeperError, OSError) as error:
        complain(cause(error))
        sys.exit(1)
    try:
        if armed:
            shelf.shelve(armed)
            click.echo("sweeper-daemon: disarmed until the package is installed again")
    except OSError as error:  # a full disk must not keep the package from being removed
        complain(f"disarmed, but cannot note how it was armed ({cause(error)}); after a reinstall, run sweeper arm")


@package_arming.command()
def restore() -> None:
    """Arm the host as it was before the removal."""
    try:
        if shelf.restore():
            click.echo("sweeper-daemon: armed as before the package was removed; to stop that, run: sweeper disarm")
    except (SweeperError, OSError) as error:
        complain(f"cannot arm as before the package was removed ({cause(error)}); run sweeper arm")
        sys.exit(1)


if __name__ == "__main__":
    package_arming()
