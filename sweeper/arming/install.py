"""Arms and disarms: puts the rendered files in place, removes the others, and tells systemd."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sweeper.arming import files, preflight, systemctl
from sweeper.arming.environment import pinned_environment
from sweeper.arming.files import Arming, ArmMethod, OwnFile
from sweeper.arming.render import render, with_root_defaults
from sweeper.arming.sandbox import Sandbox, mountable, needed_sandbox
from sweeper.config.model import Config
from sweeper.linux.files import replace_file

_TIMER_STAMPS = "/var/lib/systemd/timers"


@dataclass
class Changes:
    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    started: list[str] = field(default_factory=list)
    """Units that had to be enabled, started or restarted."""
    warnings: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.written or self.removed or self.started)


def arm(config: Config, way: ArmMethod, execute: bool, program: tuple[str, ...], destdir: str | None) -> Changes:
    """Writes the armed files and starts their units. Every refusal comes before the first change.

    With `destdir`, only files are written.
    """
    preflight.check_config(config, execute)
    config = with_root_defaults(config)
    arming = Arming(way, execute, config.files[0].path, program, pinned_environment(config))
    changes = Changes()

    def sandbox_for(_path: str, names: Sequence[str]) -> Sandbox:
        needed = needed_sandbox(config, names)
        granted = mountable(needed, config.settings)
        changes.warnings += preflight.widening_warnings(needed, granted)
        return granted

    wanted = render(config, arming, sandbox_for)
    if destdir is None:
        preflight.check_host(way)
    own = files.own_files(destdir)
    changes.warnings += preflight.warnings(config, arming, wanted, own, destdir)
    if files.is_foreign(files.LOGROTATE_FILE, own, destdir):
        wanted.pop(files.LOGROTATE_FILE, None)
    preflight.check_no_foreign_files(wanted, own, destdir)

    changes.removed = [path for path in own if path not in wanted]
    changes.written = [path for path, text in wanted.items() if _differs(own.get(path), text)]
    if destdir is None:
        _stop_units(own, changes)
    _remove_timer_stamps([*changes.removed, *changes.written], destdir)
    _remove(changes.removed, destdir)
    for path in changes.written:
        write(files.located(path, destdir), wanted[path])
    if destdir is None and systemctl.is_running():
        _start_units(wanted, changes)
    return changes


def disarm(destdir: str | None) -> Changes:
    own = files.own_files(destdir)
    changes = Changes(removed=list(own), warnings=list(preflight.foreign_files(own, (), destdir)))
    if own and destdir is None:
        preflight.check_root()
        _stop_units(own, changes)
    _remove_timer_stamps(changes.removed, destdir)
    _remove(changes.removed, destdir)
    with contextlib.suppress(OSError):  # or installing the package would arm the host again
        os.unlink(files.located(files.SHELF, destdir))
    if own and destdir is None and systemctl.is_running():
        systemctl.run("daemon-reload")
    return changes


def _differs(file: OwnFile | None, text: str) -> bool:
    return file is None or (file.text, file.mode) != (text, files.MODE)


def _stop_units(own: Mapping[str, OwnFile], changes: Changes) -> None:
    """Stops what is about to change, while systemd still knows how to stop it gently."""
    if not systemctl.is_running():
        return
    touched = {*changes.removed, *changes.written}.intersection(own)
    triggers = [unit for unit in systemctl.units_of(touched) if unit != systemctl.DAEMON]
    if triggers:
        systemctl.run_unchecked("stop", *triggers)
    services = [unit.rpartition(".")[0] + ".service" for unit in triggers]
    if files.RUN_UNIT in touched:
        services.append("sweeper@*.service")
    if touched & {files.DAEMON_UNIT, files.DAEMON_SANDBOX}:
        services.append(systemctl.DAEMON)
    if services:
        systemctl.run_unchecked("stop", *services)
        systemctl.run_unchecked("reset-failed", *services)


def _start_units(wanted: Iterable[str], changes: Changes) -> None:
    units = systemctl.units_of(wanted)
    if any(path.startswith(files.UNITS) for path in (*changes.written, *changes.removed)):
        systemctl.run("daemon-reload")
    inactive = systemctl.inactive(units)
    changes.started = [unit for unit in units if unit in inactive or not systemctl.is_enabled(unit)]
    if changes.started:
        systemctl.run("enable", "--now", *changes.started)
    if systemctl.DAEMON in units and systemctl.DAEMON not in inactive:  # its files say nothing of schedules and rules
        systemctl.run("reload", systemctl.DAEMON)


def _remove_timer_stamps(paths: list[str], destdir: str | None) -> None:
    """Forgets when these files' timers last fired. By its old stamp, a new schedule would look overdue and fire."""
    # Not `systemctl clean`, which systemd 239 lacks.
    for unit in systemctl.units_of(paths):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(files.located(f"{_TIMER_STAMPS}/stamp-{unit}", destdir))


def _remove(paths: list[str], destdir: str | None) -> None:
    # Not `systemctl disable`: systemd may not be running, as in an image that is being built.
    for link in map(systemctl.enabling_link, systemctl.units_of(paths)):
        if os.path.islink(files.located(link, destdir)):
            os.unlink(files.located(link, destdir))
    for path in paths:
        os.unlink(files.located(path, destdir))
        if path.endswith(".conf"):
            with contextlib.suppress(OSError):  # it holds the operator's own drop-ins
                os.rmdir(os.path.dirname(files.located(path, destdir)))


def write(path: str, text: str) -> None:
    mask = os.umask(0o022)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    finally:
        os.umask(mask)
    replace_file(path, text.encode(), files.MODE)
