"""How a config is armed, and whether the armed files still fit it and the host. Changes nothing."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sweeper._text import escape
from sweeper.arming import files, systemctl
from sweeper.arming.files import Arming, ArmMethod, OwnFile, armings
from sweeper.arming.render import needed_sandboxes, render, with_root_defaults
from sweeper.arming.sandbox import Sandbox, log_file, mountable
from sweeper.config.fields import secret_keys
from sweeper.config.model import Config, Settings
from sweeper.config.policy import KINDS
from sweeper.config.source import read_documents
from sweeper.errors import SweeperError, cause
from sweeper.host.jitter import delay_of
from sweeper.records.daemons import running_daemons

_VARIABLE = re.compile(r"\$\$|\$\{([A-Za-z_]\w*)", re.ASCII)
_OWN_HOME = re.compile(r"(^|:-)~($|[/}])")
_SECRET_KEYS = secret_keys(Settings, *KINDS.values())
_NEVER_EXPANDED = ("where", "query", "match", "exclude", "disposable", "name_format", "delete_branch")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Armed:
    way: ArmMethod
    execute: bool
    since: float
    """When `arm` last changed a file."""
    stale: list[str]
    """One sentence, with its remedy, for each way in which the armed files and the config disagree."""
    warnings: list[str]


def armed_state(config: Config, destdir: str | None = None) -> Armed | None:
    """Returns how this config is armed. None if nothing is armed, or only another config file."""
    own = files.own_files(destdir)
    arming = _arming_of(config, own)
    if arming is None:
        return None
    try:
        faults = [
            *_changed_variables(config, arming),
            *_changed_files(with_root_defaults(config), arming, own, destdir),
        ]
        if destdir is None:
            faults += _not_running(arming, own)
    except (SweeperError, OSError) as error:
        faults = [f"the armed files cannot be compared with the config ({escape(cause(error))})"]
    stale = [_with_remedy(fault, arming) for fault in faults]
    if destdir is None and arming.way == "cron" and (problem := cron_problem()):
        stale.append(problem)
    others = running_daemons(config)[1 if arming.way == "daemon" else 0 :]
    warnings = [f"a daemon runs this config beside the armed {arming.way}; stop one of them"] if others else []
    return Armed(arming.way, arming.execute, max(file.written for file in own.values()), stale, warnings)


def armed_as_recorded(config: Config) -> Armed | None:
    """Like `armed_state`, but it finds no faults, and so looks at no policy's data and asks systemd nothing."""
    own = files.own_files(None)
    arming = _arming_of(config, own)
    return Armed(arming.way, arming.execute, max(file.written for file in own.values()), [], []) if arming else None


def is_armed_for_dry_runs(config: Config) -> bool:
    try:
        armed = armed_as_recorded(config)
    except (SweeperError, OSError):
        return False
    return armed is not None and not armed.execute


def daemon_sandbox_faults(config: Config) -> list[str]:
    """Returns a sentence for each thing that the config needs and the armed daemon's sandbox does not allow."""
    own = files.own_files(None)
    arming = _arming_of(config, own)
    armed = files.recorded(own, files.DAEMON_SANDBOX, Sandbox)
    if arming is None or armed is None:
        return []
    lacking = armed.lacks(needed_sandboxes(config, "daemon")[files.DAEMON_SANDBOX])
    if log_file(config.settings) is None and "\nLogRateLimitBurst=" not in own[files.DAEMON_SANDBOX].text:
        lacking.append("writing the audit log to the journal without a rate limit")
    return [_with_remedy(f"the sandbox does not allow {what}", arming) for what in lacking]


def _arming_of(config: Config, own: Mapping[str, OwnFile]) -> Arming | None:
    return next((each for each in armings(own) if config.files and each.config_file == config.files[0].path), None)


def _with_remedy(fault: str, arming: Arming) -> str:
    is_default = arming.config_file == "/etc/sweeper/sweeper.toml"
    config = "" if is_default else f" --config {shlex.quote(arming.config_file)}"
    mode = " --execute" if arming.execute else ""
    return f"{fault}; run `sweeper arm {arming.way}{config}{mode}` again"


def _changed_variables(config: Config, arming: Arming) -> Iterator[str]:
    for name, value in pinned_environment(config).items():
        if name not in arming.environment:
            yield f"the config now reads ${name}, which armed runs are not given"
        elif (armed := str(arming.environment[name])) != value:
            yield f"armed runs have {name}={escape(armed)}, but here it is {escape(value) or 'unset'}"


def _changed_files(config: Config, arming: Arming, own: Mapping[str, OwnFile], destdir: str | None) -> list[str]:
    faults, sandboxes = [], {}
    for path, needed in needed_sandboxes(config, arming.way).items():
        # The armed one need only be wide enough: what a policy needs varies with what is on disk.
        if armed := files.recorded(own, path, Sandbox):
            faults += [f"{path} does not allow {what}" for what in armed.lacks(needed)]
        sandboxes[path] = armed or mountable(needed, config.settings)
    wanted = render(config, arming, sandboxes)
    for path, text in wanted.items():
        if path in own:
            if own[path].mode != files.MODE or files.without_record(own[path].text) != files.without_record(text):
                faults.append(f"{path} is out of date, but still in force")
        elif path != files.LOGROTATE_FILE or not files.is_foreign(path, own, destdir):
            faults.append(f"{path} is missing")
    return faults + [f"{escape(path)} is no longer wanted" for path in own if path not in wanted]


def _not_running(arming: Arming, own: Mapping[str, OwnFile]) -> Iterator[str]:
    if not os.path.exists(arming.program[0]):
        yield f"{escape(arming.program[0])}, which armed runs start, is gone"
    units = systemctl.units_of(own)
    yield from (f"{unit} is not enabled" for unit in units if not systemctl.is_enabled(unit))
    if systemctl.is_running():
        yield from (f"{unit} is not running" for unit in systemctl.inactive(units))


def pinned_environment(config: Config) -> dict[str, str]:
    """Returns the present value of each variable that the config reads. An unset one is empty, so its default holds."""
    documents = read_documents(config.files[0].path, drop_ins=True)
    texts = [text for _, document in documents for text in _texts(document)]
    pinned = {name: os.environ.get(name, "") for text in texts for name in _VARIABLE.findall(text) if name}
    if any(map(_OWN_HOME.search, texts)):
        pinned["HOME"] = os.environ.get("HOME") or os.path.expanduser("~")
    return dict(sorted(pinned.items()))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict):
        for key, each in value.items():
            if key in _SECRET_KEYS and isinstance(each, str | list):
                # Only the path of a secret's file is expanded. What looks like a variable in a password is part of it.
                yield from _texts([entry for entry in each if isinstance(entry, dict)])
            elif isinstance(each, dict) or key not in _NEVER_EXPANDED:
                yield from _texts(each)


def cron_problem() -> str | None:
    """Returns why nothing would run the lines in /etc/cron.d, with the fix."""
    found = [path for name in ("cron", "crond") if (path := shutil.which(name, path=_SYSTEM_PATH))]
    if not found:
        return "cron is not installed here; install it, or arm timer instead"
    if all(map(_is_busybox, found)):
        return f"{found[0]} is BusyBox's, which never reads /etc/cron.d; install cronie, or run `sweeper daemon`"
    return None


def _is_busybox(path: str) -> bool:
    """Its commands are symlinks or hard links to one program."""
    busybox = shutil.which("busybox", path=_SYSTEM_PATH)
    is_hard_link = busybox is not None and os.path.samefile(path, busybox)
    return is_hard_link or os.path.basename(os.path.realpath(path)).startswith("busybox")


def wait_for_turn(config: Config, name: str) -> bool:
    """Sleeps for the policy's delay. Returns False if cron was disarmed or armed otherwise in that time."""
    before = files.recorded(files.own_files(None), files.CRON_FILE, Arming)
    time.sleep(delay_of(name, config.policies[name]))
    return before is None or files.recorded(files.own_files(None), files.CRON_FILE, Arming) == before
