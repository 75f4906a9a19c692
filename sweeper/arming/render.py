"""The text of every armed file."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from sweeper.arming import files
from sweeper.arming.calendar import on_calendar
from sweeper.arming.files import Arming, header
from sweeper.arming.network import with_network
from sweeper.arming.sandbox import Sandbox, log_file, own_directories
from sweeper.arming.templates import cron_command, replace_line, template, unit_command, unit_word
from sweeper.config.model import Config
from sweeper.config.schedule import MANUAL
from sweeper.errors import UsageError
from sweeper.linux.trace import is_within
from sweeper.records.outbox import outbox_path

SandboxFor = Callable[[str, Sequence[str]], Sandbox]
"""Returns the sandbox for a drop-in's path and the policies that it serves."""

_MAX_CRON_BYTES = 990  # a longer command makes cron ignore the whole file
_LOGROTATE_CAN_NAME = re.compile(r"[\w ./@,:=+-]+")
_HOMES = ("/home", "/root", "/run/user")  # what ProtectHome covers
_ROOT_DEFAULTS = {"state_dir": "/var/lib/sweeper", "audit_log": "/var/log/sweeper/audit.log"}


def scheduled(config: Config) -> list[str]:
    return [name for name, policy in config.policies.items() if policy.schedule != MANUAL]


def with_root_defaults(config: Config) -> Config:
    """Returns the config with root's default paths, which armed runs use whoever renders their files."""
    unset = {key: path for key, path in _ROOT_DEFAULTS.items() if key not in config.settings.model_fields_set}
    return replace(config, settings=config.settings.model_copy(update=unset))


def render(config: Config, arming: Arming, sandbox_for: SandboxFor) -> dict[str, str]:
    """Returns each file's text by its path, in the order to write them: a sandbox before its unit."""
    if arming.way == "daemon":
        rendered = _daemon(config, arming, sandbox_for)
    elif arming.way == "timer":
        rendered = _timers(config, arming, sandbox_for)
    else:
        rendered = {files.CRON_FILE: _cron(config, arming)}
    if config.has_alerts and arming.way != "cron":
        rendered = _sender(config, arming) | rendered
    if (log := log_file(config.settings)) and _LOGROTATE_CAN_NAME.fullmatch(log):
        rotation = replace_line(template("logrotate.d/sweeper"), "/var/log/", f'"{log}" {{')
        rendered[files.LOGROTATE_FILE] = header() + rotation
    return rendered


def _daemon(config: Config, arming: Arming, sandbox_for: SandboxFor) -> dict[str, str]:
    words = [*arming.program, "daemon", "--config", arming.config_file, "--execute" if arming.execute else "--dry-run"]
    return {
        files.DAEMON_SANDBOX: _drop_in(config, sandbox_for(files.DAEMON_SANDBOX, scheduled(config)), is_daemon=True),
        files.DAEMON_UNIT: _service("systemd/sweeper.service", arming, unit_command(words)),
    }


def _timers(config: Config, arming: Arming, sandbox_for: SandboxFor) -> dict[str, str]:
    rendered = {}
    for name in scheduled(config):
        path, schedule = files.RUN_SANDBOX.format(name), config.policies[name].schedule
        rendered[path] = _drop_in(config, sandbox_for(path, [name]), is_daemon=False)
        events = "".join(f"OnCalendar={event}\n" for event in ["", *on_calendar(schedule)])
        if delay := config.policies[name].longest_delay:
            events += f"RandomizedDelaySec={delay}\nFixedRandomDelay=true\n"
        rendered[files.TIMER_SCHEDULE.format(name)] = f"{header()}[Timer]\n# {schedule}\n{events}"
    command = " ".join([unit_command(_run_command(arming)), "--policy %i", *_mode_options(arming)])
    only_armed = f"AssertPathExists={files.RUN_SANDBOX.format('%i')}"
    service = _service("systemd/sweeper@.service", arming, command)
    rendered[files.RUN_UNIT] = replace_line(service, "[Unit]", "[Unit]", only_armed)
    rendered[files.TIMER_UNIT] = header() + template("systemd/sweeper@.timer")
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
    return header(arming) + replace_line(template("cron.d/sweeper"), "15 3 ", *lines)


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
    service = replace_line(service, "ExecStartPre=", _make_directories([state_dir, outbox]))
    service = replace_line(service, "ReadWritePaths=", f"ReadWritePaths={unit_word('-' + outbox)}")
    # This key takes no quotes.
    watch = replace_line(
        template("systemd/sweeper-notify.path"), "PathChanged=", f"PathChanged={outbox.replace('%', '%%')}"
    )
    timer = template("systemd/sweeper-notify.timer")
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
    variables = [f"Environment={unit_word(f'{key}={value}')}" for key, value in arming.environment.items()]
    return header(arming) + replace_line(template(name), "ExecStart=", *variables, f"ExecStart={command}")


def _drop_in(config: Config, sandbox: Sandbox, *, is_daemon: bool) -> str:
    mkdir = _make_directories(own_directories(config.settings))
    text = replace_line(template("systemd/sandbox.conf"), "ExecStartPre=", mkdir)
    # With the dash a missing root is sweeper's to report, instead of a unit that cannot start.
    paths = [f"ReadWritePaths={unit_word('-' + path)}" for path in sandbox.writable]
    text = replace_line(text, "ReadWritePaths=", *paths)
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
    return header(sandbox) + (with_network(text, sandbox) if sandbox.network else text)


def _lift_read_only_rules(text: str, sandbox: Sandbox) -> str:
    """Drops the rules that would beat a ReadWritePaths line: systemd prefers the deeper path, then the stricter."""
    read_only = [] if "/run" in sandbox.writable else ["/run"]
    closed = [home for home in _HOMES if not any(is_within(os.path.realpath(home), w) for w in sandbox.writable)]
    if len(closed) < len(_HOMES):
        text = replace_line(text, "ProtectHome=", "ProtectHome=no")
        read_only += [f"-{home}" for home in closed]
    return replace_line(text, "ReadOnlyPaths=", f"ReadOnlyPaths={' '.join(read_only)}")
