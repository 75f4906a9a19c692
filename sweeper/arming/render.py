"""The text of every armed file, made from the templates in packaging/."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from itertools import pairwise
from pathlib import Path

from cronsim import CronSim

from sweeper._text import escape
from sweeper.arming import files
from sweeper.arming.files import Arming, ArmMethod, header
from sweeper.arming.sandbox import SHARED_VARIABLE, Sandbox, log_file, needed_sandbox, own_directories
from sweeper.config.locations import ROOTS_STATE_DIR
from sweeper.config.model import Config
from sweeper.config.schedule import MANUAL
from sweeper.errors import UsageError
from sweeper.host.snapshot import Host
from sweeper.linux.trace import is_within
from sweeper.records.outbox import outbox_path

_MAX_CRON_BYTES = 990  # a longer command makes cron ignore the whole file
_LOGROTATE_CAN_NAME = re.compile(r"[\w ./@,:=+-]+")
_HOMES = ("/home", "/root", "/run/user")  # what ProtectHome covers
_ROOT_DEFAULTS = {"state_dir": ROOTS_STATE_DIR, "audit_log": "/var/log/sweeper/audit.log"}
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_STEP_SECONDS = 1800
_YEAR_SECONDS = 366 * 86400
_BARE = re.compile(r"[A-Za-z0-9_./:=@,+-]+")
_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the directory inside the package; a checkout holds it alongside.
_PACKAGING = _PACKAGE / "packaging" if (_PACKAGE / "packaging").is_dir() else _PACKAGE.parent / "packaging"


def scheduled(config: Config) -> list[str]:
    return [name for name, policy in config.policies.items() if policy.schedule != MANUAL]


def with_root_defaults(config: Config) -> Config:
    """Returns the config with root's default paths, which armed runs use whoever renders their files."""
    unset = {key: path for key, path in _ROOT_DEFAULTS.items() if key not in config.settings.model_fields_set}
    return replace(config, settings=config.settings.model_copy(update=unset))


def needed_sandboxes(config: Config, way: ArmMethod) -> dict[str, Sandbox]:
    """Returns what each of a method's sandboxes must allow, by the path of its drop-in."""
    names, host = scheduled(config), Host(config)
    if way == "daemon":
        return {files.DAEMON_SANDBOX: needed_sandbox(config, names, host)}
    if way == "timer":
        return {files.RUN_SANDBOX.format(name): needed_sandbox(config, [name], host) for name in names}
    return {}


def render(config: Config, arming: Arming, sandboxes: Mapping[str, Sandbox]) -> dict[str, str]:
    """Returns each file's text by its path, in the order to write them: a sandbox before its unit."""
    if arming.way == "daemon":
        rendered = _daemon(config, arming, sandboxes)
    elif arming.way == "timer":
        rendered = _timers(config, arming, sandboxes)
    else:
        rendered = {files.CRON_FILE: _cron(config, arming)}
    if config.has_alerts and arming.way != "cron":
        rendered = _sender(config, arming) | rendered
    if (log := log_file(config.settings)) and _LOGROTATE_CAN_NAME.fullmatch(log):
        rotation = _replace_line(_template("logrotate.d/sweeper"), "/var/log/", f'"{log}" {{')
        rendered[files.LOGROTATE_FILE] = header() + rotation
    return rendered


def _daemon(config: Config, arming: Arming, sandboxes: Mapping[str, Sandbox]) -> dict[str, str]:
    words = [*arming.program, "daemon", "--config", arming.config_file, "--execute" if arming.execute else "--dry-run"]
    return {
        files.DAEMON_SANDBOX: _drop_in(config, sandboxes[files.DAEMON_SANDBOX], is_daemon=True),
        files.DAEMON_UNIT: _service("systemd/sweeper.service", arming, unit_command(words)),
    }


def _timers(config: Config, arming: Arming, sandboxes: Mapping[str, Sandbox]) -> dict[str, str]:
    rendered = {}
    for name in scheduled(config):
        path, schedule = files.RUN_SANDBOX.format(name), config.policies[name].schedule
        rendered[path] = _drop_in(config, sandboxes[path], is_daemon=False)
        events = "".join(f"OnCalendar={event}\n" for event in ["", *on_calendar(schedule)])
        if delay := config.policies[name].longest_delay:
            events += f"RandomizedDelaySec={delay}\nFixedRandomDelay=true\n"
        rendered[files.TIMER_SCHEDULE.format(name)] = f"{header()}[Timer]\n# {schedule}\n{events}"
    command = " ".join([unit_command(_run_command(arming)), "--policy %i", *_mode_options(arming)])
    only_armed = f"AssertPathExists={files.RUN_SANDBOX.format('%i')}"
    service = _service("systemd/sweeper@.service", arming, command)
    rendered[files.RUN_UNIT] = _replace_line(service, "[Unit]", "[Unit]", only_armed)
    rendered[files.TIMER_UNIT] = header() + _template("systemd/sweeper@.timer")
    return rendered


def _cron(config: Config, arming: Arming) -> str:
    variables = [f"{name}={value}" for name, value in arming.environment.items()]
    start = ["nice", "ionice", "-t", "-c", "3", *(["env", *variables] if variables else [])]
    lines = []
    for name in scheduled(config):
        jitter = ["--jitter"] if config.policies[name].longest_delay else []
        words = [*start, *_run_command(arming), "--policy", name, *jitter, "--quiet", *_mode_options(arming)]
        lines.append(_cron_line(name, config.policies[name].schedule, words))
    if config.has_alerts:
        lines.append(_cron_line("alerts", "*/5 * * * *", [*start, *_send_command(arming), "--quiet", "--repeating"]))
    return header(arming) + _replace_line(_template("cron.d/sweeper"), "15 3 ", *lines)


def _cron_line(name: str, schedule: str, words: Sequence[str]) -> str:
    command = cron_command(words)
    if len(command.encode()) > _MAX_CRON_BYTES:
        raise UsageError(f"the command for {name} is too long for cron; shorten the config's path, or arm timer")
    return f"{schedule} root {command}"


def _sender(config: Config, arming: Arming) -> dict[str, str]:
    """Returns the units that send alerts for the sweeps, which have no network."""
    state_dir = os.path.realpath(config.settings.state_dir)
    outbox = outbox_path(state_dir)
    service = _service("systemd/sweeper-notify.service", arming, unit_command(_send_command(arming)))
    service = _replace_line(service, "ExecStartPre=", _make_directories([state_dir, outbox]))
    service = _replace_line(service, "ReadWritePaths=", f"ReadWritePaths={_unit_word('-' + outbox)}")
    # This key takes no quotes.
    watch = _replace_line(
        _template("systemd/sweeper-notify.path"), "PathChanged=", f"PathChanged={outbox.replace('%', '%%')}"
    )
    timer = _template("systemd/sweeper-notify.timer")
    return {files.SENDER_UNIT: service, files.SENDER_PATH: header() + watch, files.SENDER_TIMER: header() + timer}


def _send_command(arming: Arming) -> list[str]:
    return [*arming.program, "notify", "--config", arming.config_file]


def _make_directories(paths: Iterable[str]) -> str:
    """Returns a line that runs outside the sandbox, in which the parents of these directories are read-only."""
    return f"ExecStartPre=-+{unit_command(['/bin/mkdir', '-p', '-m', '0750', *filter(str.isprintable, paths)])}"


def _run_command(arming: Arming) -> list[str]:
    """Returns the command. With --if-scheduled, a policy that is set to manual pauses without another `arm`."""
    return [*arming.program, "run", "--config", arming.config_file, "--if-scheduled", "--incremental"]


def _mode_options(arming: Arming) -> list[str]:
    return ["--execute"] if arming.execute else ["--dry-run", "--record"]


def _service(name: str, arming: Arming, command: str) -> str:
    variables = [f"Environment={_unit_word(f'{key}={value}')}" for key, value in arming.environment.items()]
    return header(arming) + _replace_line(_template(name), "ExecStart=", *variables, f"ExecStart={command}")


def _drop_in(config: Config, sandbox: Sandbox, *, is_daemon: bool) -> str:
    mkdir = _make_directories(own_directories(config.settings))
    text = _replace_line(_template("systemd/sandbox.conf"), "ExecStartPre=", mkdir)
    # With the dash a missing root is sweeper's to report, instead of a unit that cannot start.
    paths = [f"ReadWritePaths={_unit_word('-' + path)}" for path in sandbox.writable]
    text = _replace_line(text, "ReadWritePaths=", *paths)
    text = _lift_read_only_rules(text, sandbox)
    if log_file(config.settings) is None:
        # systemd 252 takes a limit of 0 for "not set".
        text += "\n# The journal is the audit log, so it must drop no line.\n"
        text += "LogRateLimitIntervalSec=1ms\nLogRateLimitBurst=1000000\n"
    if not is_daemon:
        text += "\n# The unit sets the priority, so the run need not.\nSystemCallFilter=~setpriority ioprio_set\n"
    if not (sandbox.sets_owners or sandbox.acts_as_owner):
        # It also refuses openat2, so the in-use guard looks paths up in a child, as it does before Linux 5.12.
        text += "\n# No file is copied with its mode.\nRestrictSUIDSGID=yes\n"
    if sandbox.sets_owners:
        text += "\n# To give sidecars, backups and archives to the owner of the data.\n"
        text += "CapabilityBoundingSet=CAP_CHOWN\nSystemCallFilter=@chown\n"
    if sandbox.moves_files:
        text += "\n# To give a copy the capabilities of its file.\nCapabilityBoundingSet=CAP_SETFCAP\n"
    if sandbox.acts_as_owner:
        text += "\n# To work as the owner of the data, and to end such a process.\n"
        text += "CapabilityBoundingSet=CAP_SETUID CAP_SETGID CAP_KILL\nSystemCallFilter=@setuid\n"
    if sandbox.opens_databases:
        text += "\n# To open a database with no more than its owner's rights.\n"
        text += "CapabilityBoundingSet=CAP_SETUID CAP_SETGID\n"
        text += "SystemCallFilter=setfsuid setfsuid32 setfsgid setfsgid32 capset\n"
    return header(sandbox) + (_with_network(text, sandbox) if sandbox.network else text)


def _with_network(text: str, sandbox: Sandbox) -> str:
    """Returns a drop-in's text with the network opened."""
    text = _replace_line(text, "PrivateNetwork=", "# A policy talks to a server.")
    text = _replace_line(text, "IPAddressDeny=", "PrivateNetwork=no")
    text = _replace_line(text, "RestrictAddressFamilies=", "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6")
    if sandbox.remote_only:
        text += "\n# The items are on the server. An empty value takes back every capability above.\n"
        text += "CapabilityBoundingSet=\n"
    else:
        text += "\n# Each of the daemon's runs gives up what only another policy needs.\n"
        text += f"SystemCallFilter=capset\nEnvironment={SHARED_VARIABLE}=1\n"
    return text + "\n[Unit]\nWants=network-online.target\nAfter=network-online.target\n"


def _lift_read_only_rules(text: str, sandbox: Sandbox) -> str:
    """Drops the rules that would beat a ReadWritePaths line: systemd prefers the deeper path, then the stricter."""
    read_only = [] if "/run" in sandbox.writable else ["/run"]
    closed = [home for home in _HOMES if not any(is_within(os.path.realpath(home), w) for w in sandbox.writable)]
    if len(closed) < len(_HOMES):
        text = _replace_line(text, "ProtectHome=", "ProtectHome=no")
        read_only += [f"-{home}" for home in closed]
    return _replace_line(text, "ReadOnlyPaths=", f"ReadOnlyPaths={' '.join(read_only)}")


def on_calendar(schedule: str) -> list[str]:
    """Returns the OnCalendar values. Where cron fires on either day field there are two: an event needs both."""
    cron = CronSim(schedule, datetime(2000, 1, 1))
    time = f"{_field(cron.hours, 24)}:{_field(cron.minutes, 60)}:00"
    months, days = _field(cron.months, 12), _field(cron.days, 31)
    numbers = sorted({(day - 1) % 7 for day in cron.weekdays if isinstance(day, int)})
    weekdays = "" if len(numbers) == 7 else ",".join(_WEEKDAYS[number] for number in numbers) + " "
    if cron.day_and:
        return [f"{weekdays}*-{months}-{days} {time}"]
    return [f"*-{months}-{days} {time}", f"{weekdays}*-{months}-* {time}"]


def skipped_by_timer(schedules: Iterable[str], now: float, zone: tzinfo) -> Iterator[tuple[str, datetime]]:
    """Yields the next year's due times that the start of DST skips. Cron makes those runs up; a timer does not."""
    gaps = list(_gaps(now, zone))
    for schedule in schedules:
        if not any(field.startswith("*") for field in schedule.split()[:2]):  # cron leaves these out too
            for start, end in gaps:
                if (due := next(CronSim(schedule, start - timedelta(seconds=1)), end)) < end:
                    yield schedule, due


def _gaps(now: float, zone: tzinfo) -> Iterator[tuple[datetime, datetime]]:
    moments = range(int(now) // _STEP_SECONDS * _STEP_SECONDS, int(now) + _YEAR_SECONDS, _STEP_SECONDS)
    for before, after in pairwise(datetime.fromtimestamp(moment, zone).replace(tzinfo=None) for moment in moments):
        if after > (expected := before + timedelta(seconds=_STEP_SECONDS)):
            yield expected, after


def _field(values: Iterable[object], size: int) -> str:
    numbers = sorted(value for value in values if isinstance(value, int))
    return "*" if len(numbers) == size else ",".join(f"{number:02}" for number in numbers)


def _template(name: str) -> str:
    """Returns a file of packaging/ without its first paragraph, which is about installing it by hand."""
    return (_PACKAGING / name).read_text("utf-8").partition("\n\n")[2]


def _replace_line(text: str, start: str, *lines: str) -> str:
    """Puts `lines` in place of the one line that begins with `start`."""
    text, count = re.subn(rf"(?m)^{re.escape(start)}.*$", lambda _: "\n".join(lines), text)
    assert count == 1, start
    return text


def _unit_word(text: str) -> str:
    """Quotes a word for ReadWritePaths and Environment, which expand `%` but not `$`."""
    _require_printable(text)
    if _BARE.fullmatch(text):
        return text
    return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("%", "%%") + '"'


def unit_command(words: Sequence[str]) -> str:
    program, *arguments = words
    if re.search(r"""["'\\$]""", program):
        raise UsageError(f"systemd cannot run {escape(program)}; install sweeper at a path without quotes, \\ or $")
    return " ".join([_unit_word(program), *(_unit_word(word.replace("$", "$$")) for word in arguments)])


def cron_command(words: Sequence[str]) -> str:
    return " ".join(map(_cron_word, words))


def _cron_word(text: str) -> str:
    _require_printable(text)
    # Crons differ on a backslash before another or before %, but all pass on one before a quote.
    return shlex.quote(text).replace("\\", "\\''").replace("%", "\\%")


def _require_printable(text: str) -> None:
    if not text.isprintable():
        raise UsageError(f"{escape(text)} has a control character or is not UTF-8, so it cannot be armed; rename it")
