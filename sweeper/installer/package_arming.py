"""Disarms for the Debian package's removal, and undoes that at its return. Run it with `python -m`.

The files come back as they were: arming anew could schedule a policy that nobody has armed yet.
"""

import os
import stat
import sys
from dataclasses import dataclass

import click

from sweeper.arming import files, install, systemctl
from sweeper.arming.files import armings
from sweeper.cli.diagnostics import complain
from sweeper.errors import SweeperError, cause
from sweeper.records.state_file import StateFile

_COMMAND = "/usr/bin/sweeper"


@dataclass
class Shelved:
    texts: dict[str, str]
    """By path."""
    enabled: list[str]
    """Units. One that the operator had disabled stays so."""
    program: str


def _armed_now() -> Shelved | None:
    if not (armed := armings(own := files.own_files(None))):
        return None
    enabled = list(filter(systemctl.is_enabled, systemctl.units_of(own)))
    return Shelved({path: file.text for path, file in own.items()}, enabled, armed[0].program[0])


def _restore() -> bool:
    """Returns whether it armed the host. Raises `SweeperError` or `OSError`."""
    if not os.path.lexists(files.SHELF):
        return False
    if armings(own := files.own_files(None)):
        os.unlink(files.SHELF)
        return False
    shelved = _read()
    if files.is_foreign(files.LOGROTATE_FILE, own, None):
        shelved.texts.pop(files.LOGROTATE_FILE, None)
    if taken := [path for path in shelved.texts if files.is_foreign(path, own, None)]:
        raise SweeperError(f"{taken[0]} is in the way")
    # The main file last, since it is what says that the host is armed.
    for path in sorted(shelved.texts, key=lambda path: path in files.MAIN_FILES.values()):
        install.write(path, shelved.texts[path].replace(shelved.program, _successor(shelved.program)))
    os.unlink(files.SHELF)
    if is_running := systemctl.is_running():
        systemctl.run("daemon-reload")
    if shelved.enabled:
        systemctl.run("enable", *(["--now"] if is_running else []), *shelved.enabled)
    return True


def _read() -> Shelved:
    with open(os.open(files.SHELF, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid != 0 or status.st_mode != stat.S_IFREG | 0o600:  # it says what root will run
            raise SweeperError(f"{files.SHELF} is not root's alone")
        return StateFile(files.SHELF, Shelved).parse(file.read())


def _successor(program: str) -> str:
    """The old version's own directory has gone, and so has the link that was left for `install.sh`'s command."""
    if os.path.exists(program):
        return program
    return _COMMAND if os.path.basename(program) == "sweeper" else sys.executable


@click.group()
def package_arming() -> None:
    """Run by the package's scripts."""


@package_arming.command()
def shelve() -> None:
    """Disarm, and keep the armed files. Exit with 1 if the host is still armed."""
    try:
        armed = _armed_now()
        install.disarm(None)
    except (SweeperError, OSError) as error:
        complain(cause(error))
        sys.exit(1)
    try:
        if armed:
            os.makedirs(os.path.dirname(files.SHELF), 0o750, exist_ok=True)
            StateFile(files.SHELF, Shelved).write(armed, 0o600)
            click.echo("sweeper-daemon: disarmed until the package is installed again")
    except OSError as error:  # a full disk must not keep the package from being removed
        complain(f"disarmed, but cannot note how it was armed ({cause(error)}); after a reinstall, run sweeper arm")


@package_arming.command()
def restore() -> None:
    """Arm the host as it was before the removal."""
    try:
        if _restore():
            click.echo("sweeper-daemon: armed as before the package was removed; to stop that, run: sweeper disarm")
    except (SweeperError, OSError) as error:
        complain(f"cannot arm as before the package was removed ({cause(error)}); run sweeper arm")
        sys.exit(1)


if __name__ == "__main__":
    package_arming()
