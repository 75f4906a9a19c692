"""Arms and disarms: refuses or warns first, then puts the rendered files in place and tells systemd."""

import contextlib
import os
import stat
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from sweeper._text import escape
from sweeper.arming import files, systemctl
from sweeper.arming.files import Arming, ArmMethod, OwnFile, armings
from sweeper.arming.render import needed_sandboxes, render, scheduled, skipped_by_timer, with_root_defaults
from sweeper.arming.sandbox import Sandbox, log_file, mountable
from sweeper.arming.state import cron_problem, pinned_environment
from sweeper.config.model import Config
from sweeper.config.schedule import host_zone
from sweeper.errors import SweeperError, UsageError
from sweeper.linux.files import replace_file
from sweeper.linux.trace import is_within, trace
from sweeper.pipeline.job import check_may_execute

_TIMER_STAMPS = "/var/lib/systemd/timers"


@dataclass
class ArmingChanges:
    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    started: list[str] = field(default_factory=list)
    """Units that had to be enabled, started or restarted."""
    warnings: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.written or self.removed or self.started)


def arm(config: Config, way: ArmMethod, execute: bool, program: tuple[str, ...], destdir: str | None) -> ArmingChanges:
    """Writes the armed files and starts their units. Every refusal comes before the first change.

    With `destdir`, only files are written.
    """
    _check_config(config, execute)
    config = with_root_defaults(config)
    arming = Arming(way, execute, config.files[0].path, program, pinned_environment(config))
    needed = needed_sandboxes(config, way)
    granted = {path: mountable(each, config.settings) for path, each in needed.items()}
    wanted, changes = render(config, arming, granted), ArmingChanges()
    for path in needed:
        changes.warnings += _widening_warnings(needed[path], granted[path])
    if destdir is None:
        _check_host(way)
    own = files.own_files(destdir)
    changes.warnings += _warnings(config, arming, wanted, own, destdir)
    if files.is_foreign(files.LOGROTATE_FILE, own, destdir):
        wanted.pop(files.LOGROTATE_FILE, None)
    for path in wanted:
        if files.is_foreign(path, own, destdir):
            raise SweeperError(f"{files.located(path, destdir)} was not written by sweeper; move it away and arm again")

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


def disarm(destdir: str | None) -> ArmingChanges:
    own = files.own_files(destdir)
    changes = ArmingChanges(removed=list(own), warnings=list(_foreign_files(own, (), destdir)))
    if own and destdir is None:
        _check_root()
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


def _stop_units(own: Mapping[str, OwnFile], changes: ArmingChanges) -> None:
    """Stops what is about to change, while systemd still knows how to stop it gently."""
    if not systemctl.is_running():
        return
    touched = {*changes.removed, *changes.written}.intersection(own)
    triggers = [unit for unit in systemctl.units_of(touched) if unit != systemctl.DAEMON]
    if triggers:
        systemctl.run("stop", *triggers, check=False)
    services = [unit.rpartition(".")[0] + ".service" for unit in triggers]
    if files.RUN_UNIT in touched:
        services.append("sweeper@*.service")
    if touched & {files.DAEMON_UNIT, files.DAEMON_SANDBOX}:
        services.append(systemctl.DAEMON)
    if services:
        systemctl.run("stop", *services, check=False)
        systemctl.run("reset-failed", *services, check=False)


def _start_units(wanted: Iterable[str], changes: ArmingChanges) -> None:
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


def _check_config(config: Config, execute: bool) -> None:
    path = config.files[0].path
    if not os.path.isfile(path) or path.startswith(("/proc/", "/dev/")):
        raise UsageError(f"{path} is not a file that later runs can read; save the config to one")
    if not scheduled(config):
        raise UsageError(f'nothing to arm: no policy in {path} has a schedule; add one, like schedule = "15 3 * * *"')
    if execute:
        check_may_execute(config)


def _check_root() -> None:
    if os.geteuid() != 0:
        raise SweeperError("only root can change what this host runs; use sudo, or --destdir to work on a directory")


def _check_host(way: ArmMethod) -> None:
    _check_root()
    if way != "cron" and not systemctl.is_running():
        raise SweeperError("systemd is not running here; arm cron instead, or use --destdir to only write the files")
    if way == "cron" and (problem := cron_problem()):
        raise SweeperError(problem)


def _warnings(
    config: Config, arming: Arming, wanted: Container[str], own: Mapping[str, OwnFile], destdir: str | None
) -> Iterator[str]:
    for earlier in armings(own):
        if earlier.config_file != arming.config_file:
            yield f"{escape(earlier.config_file)} is no longer armed: a host has one armed config"
        elif earlier.execute and not arming.execute:
            yield "armed runs no longer delete, because --execute was not given"
    yield from _foreign_files(own, wanted, destdir)
    if log := log_file(config.settings):
        if files.LOGROTATE_FILE not in wanted:
            yield f"{escape(log)} is not rotated: logrotate would misread its name; rename it"
        elif files.is_foreign(files.LOGROTATE_FILE, own, destdir):
            foreign = files.located(files.LOGROTATE_FILE, destdir)
            yield f"{foreign} is not sweeper's, so it stays; check that it rotates {escape(log)}"
    if destdir is None and _others_can_replace(arming.program[0]):
        yield f"root will run {escape(arming.program[0])}, which another user can replace; install it with install.sh"
    if arming.way == "timer":
        yield from _daylight_saving_warnings(config)


def _widening_warnings(needed: Sandbox, granted: Sandbox) -> Iterator[str]:
    for wider in sorted(set(granted.writable).difference(needed.writable)):
        within = [path for path in needed.writable if is_within(path, wider)]
        path = escape(min(within, key=lambda path: os.path.isdir(path) and path.isprintable()))
        yield f"the sandbox opens all of {wider}, because {path} is missing or cannot be named in a unit"


def _foreign_files(own: Container[str], wanted: Container[str], destdir: str | None) -> Iterator[str]:
    for path in files.MAIN_FILES.values():
        if path not in wanted and files.is_foreign(path, own, destdir):
            yield f"{files.located(path, destdir)} was not written by sweeper, so it stays, and may still run it"


def _daylight_saving_warnings(config: Config) -> Iterator[str]:
    schedules = {config.policies[name].schedule for name in scheduled(config)}
    for schedule, due in skipped_by_timer(sorted(schedules), time.time(), host_zone()):
        yield f'a timer will miss "{schedule}" on {due:%Y-%m-%d}, when clocks skip {due:%H:%M}; pick another hour'


def _others_can_replace(program: str) -> bool:
    return any(
        status.st_uid != 0 or (status.st_mode & stat.S_IWOTH and not status.st_mode & stat.S_ISVTX)
        for path in (program, os.path.dirname(program))
        for status in trace(path).lineage
    )
