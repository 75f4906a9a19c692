"""Tells an installer whether this version loads the config of the armed runs. Run it with `python -m`."""

import os
import subprocess
import sys

import click

from sweeper.arming import files
from sweeper.arming.files import armings
from sweeper.cli.diagnostics import complain
from sweeper.config.load import load_config
from sweeper.errors import ConfigError


@click.command()
@click.option("--old", metavar="COMMAND", help="Pass a config that this other sweeper does not load either.")
@click.option("--destdir", metavar="DIR", help="Look beneath DIR instead of /.")
def upgrade_check(old: str | None, destdir: str | None) -> None:
    """Load the armed config as armed runs do, or else the default one. Exit with 2 if it is invalid."""
    armed = armings(files.own_files(destdir))
    path = armed[0].config_file if armed else files.located("/etc/sweeper/sweeper.toml", destdir)
    if armed:
        os.environ.update(armed[0].environment)
    try:
        load_config(path)
    except ConfigError as error:
        if old is None or _loads(old, path):
            for problem in error.problems:
                complain(problem)
            sys.exit(2)


def _loads(command: str, path: str) -> bool:
    # Unlike `check`, a quiet `status` scans nothing, and exits with 0 whatever the policies' health.
    try:
        return subprocess.run([command, "status", "--quiet", "--config", path], capture_output=True).returncode == 0
    except OSError:
        return False


if __name__ == "__main__":
    upgrade_check()
