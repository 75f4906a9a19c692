"""The receivers: what is wrong with any, and handing them pings and messages, all at once and within a time limit."""

import json
import math
import os
import re
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from importlib.util import find_spec
from urllib.parse import urlsplit

from sweeper._text import encode, escape, utc_stamp
from sweeper.alerts.child import NO_APPRISE
from sweeper.config.model import Config
from sweeper.config.secret import Secret, SecretError
from sweeper.errors import SweeperError, cause
from sweeper.records.outbox import Message, alert_state_path, read_alert_state

_FAILING_SECONDS = 3600


@dataclass(frozen=True)
class Receiver:
    name: str
    """What messages call it."""
    url: str = field(repr=False, default="")
    problem: str | None = None
    """Why there is no URL."""

    @property
    def fingerprint(self) -> str:
        return blake2b(encode(self.url), digest_size=3).hexdigest()


Job = tuple[Receiver, Sequence[Message] | bool]
"""Messages in order, or for a ping, whether the run was healthy."""


def notify_receivers(secrets: Iterable[Secret]) -> list[Receiver]:
    receivers: list[Receiver] = []
    for secret in secrets:
        try:
            for url in secret.reveal_lines():
                scheme = re.match(r"[a-z0-9]{1,20}(?=://)", url.lower())
                receivers.append(
                    Receiver(f"notify URL {len(receivers) + 1}" + (f" ({scheme[0]})" if scheme else ""), url)
                )
        except SecretError as error:
            receivers.append(Receiver(f"notify URL {len(receivers) + 1}", problem=str(error)))
    return receivers


def ping_receiver(policy: str, secret: Secret) -> Receiver:
    name = f"the ping_url of {policy}"
    try:
        urls = secret.reveal_lines()
    except SecretError as error:
        return Receiver(name, problem=str(error))
    if len(urls) != 1 or not urls[0].lower().startswith(("http://", "https://")):
        return Receiver(name, problem="it must be one URL that starts with https:// or http://")
    if not _is_well_formed(urls[0]):
        return Receiver(name, problem="it is not a valid URL; check its host and port, and look for spaces or accents")
    return Receiver(name, urls[0])


def _is_well_formed(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and bool(re.fullmatch("[!-~]+", url))
    except ValueError:
        return False


def deliver(jobs: Sequence[Job], seconds: float, config_file: str) -> list[list[str | None]]:
    """Returns, for each part of each job, why it did not arrive, or None.

    The work is another process's, which can be ended whatever it waits for. It gets the URLs through a pipe.
    """
    parts = [[what] if isinstance(what, bool) else [_as_part(each, config_file) for each in what] for _, what in jobs]
    usable = [number for number, (receiver, _) in enumerate(jobs) if not receiver.problem]
    request = [{"url": jobs[n][0].url, "is_ping": isinstance(jobs[n][1], bool), "parts": parts[n]} for n in usable]
    answers, otherwise = _ask_child(request, seconds) if request else (b"", "")
    results: list[list[str | None]] = [[job[0].problem or otherwise] * len(parts[n]) for n, job in enumerate(jobs)]
    for number, position, failure in _parse(answers):
        results[usable[number]][position] = failure
    return results


def _as_part(message: Message, config_file: str) -> dict[str, str]:
    """All messages about one subject of one config on one host share an incident. A test message has none."""
    about = "\0".join((os.uname().nodename, config_file, message.subject))
    return {
        "title": message.title,
        "body": message.body,
        "type": "success" if message.is_good_news else "failure",
        "incident": f"sweeper-{blake2b(encode(about), digest_size=16).hexdigest()}" if message.subject else "",
    }


def _ask_child(request: object, seconds: float) -> tuple[bytes, str]:
    """Returns its output, and the cause for each attempt that the output lacks."""
    command = [sys.executable, "-P", "-m", "sweeper.alerts.child", str(math.ceil(seconds) + 1)]
    try:
        ran = subprocess.run(
            command,
            input=json.dumps(request).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired as expired:
        return expired.stdout or b"", "it did not answer in time"
    except OSError as error:
        return b"", f"the sending process could not start ({cause(error)})"
    return ran.stdout, f"the sending process ended early, with code {ran.returncode}"


def _parse(answers: bytes) -> Iterator[tuple[int, int, str | None]]:
    lines = re.findall(rb'(?m)^\[\d+, \d+, (?:null|".*")\]$', answers)  # a plugin may print too
    return (tuple(json.loads(line)) for line in lines)


def setup_problems(config: Config) -> Iterator[str]:
    """Yields why an alert could not be sent."""
    if config.settings.notify and not find_spec("apprise"):
        yield f"notify cannot send: {NO_APPRISE}"
    pings = (ping_receiver(name, policy.ping_url) for name, policy in config.policies.items() if policy.ping_url)
    for receiver in (*notify_receivers(config.settings.notify), *pings):
        if receiver.problem:
            yield f"{receiver.name} cannot be used: {receiver.problem}"


def exposed_secrets(config: Config) -> Iterator[str]:
    """Yields a warning for each file with a secret that every user can read."""
    secrets = config.alert_urls
    for path in dict.fromkeys(each.file for each in secrets if each.file):
        with suppress(OSError):
            if os.stat(path).st_mode & stat.S_IROTH:
                yield f"every user can read the secret in {escape(path)}; run chmod 600 on it"
    if any(each.inline for each in secrets) and all(file.mode & stat.S_IROTH for file in config.files):
        yield 'every user can read the URLs in the config; move each to a private file, written { file = "PATH" }'


def delivery_problems(config: Config, now: float) -> Iterator[str]:
    """Yields a sentence for each receiver that has taken nothing for an hour."""
    try:
        failing = read_alert_state(alert_state_path(config.settings.state_dir, config.files[0].path)).failing
    except SweeperError as error:
        yield f"alerts: {error}"
        return
    for name, since in failing.items():
        if now - since > _FAILING_SECONDS:
            yield f"alerts: nothing has reached {escape(name)} since {utc_stamp(since)}; run {config.command('notify')}"
