"""The process that talks to receivers. Reads the jobs from standard input, and prints a line for each attempt.

A library's errors and logs can quote a URL, so none leaves this process: every cause is put into words here.
"""

import base64
import json
import os
import signal
import ssl
import sys
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

_PING_SECONDS = 8
_MOST_AT_ONCE = 64
NO_APPRISE = f"the extra [notify] is not installed; run {sys.executable} -m pip install apprise"
_NOT_APPRISE = "Apprise does not understand the URL; compare it with that service's page in Apprise's manual"
_NOT_TAKEN = "it did not take the message; check the URL, and that this host can reach the service"
_ANSWER_BYTES = 32
_IGNORED = {  # Healthchecks sends these with status 200
    b"OK (not found)": "it knows no such check; correct the URL",
    b"OK (rate limited)": "it ignored the ping, as too many came; give each policy a check of its own",
}

Send = Callable[[Any], str | None]
"""Returns why it failed, or None."""


def main(seconds: int) -> None:
    signal.alarm(seconds)  # in case the parent is killed before it can end this process
    jobs = list(enumerate(json.load(sys.stdin)))
    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        # Pings first: they need not wait for Apprise to load.
        for number, job in sorted(jobs, key=lambda each: not each[1]["is_ping"]):
            send = partial(_ping, job["url"]) if job["is_ping"] else _notifier(job["url"])
            pool.submit(_work_through, number, job["parts"], send)


def _work_through(number: int, parts: list[Any], send: Send) -> None:
    for position, part in enumerate(parts):
        try:
            failure = send(part)
        except Exception as error:
            failure = _cause(error)
        os.write(1, json.dumps([number, position, failure]).encode() + b"\n")


def _ping(url: str, is_healthy: bool) -> str | None:
    parts = urllib.parse.urlsplit(url)
    login, at, host = parts.netloc.rpartition("@")
    path = parts.path if is_healthy else parts.path.rstrip("/") + "/fail"
    request = urllib.request.Request(parts._replace(netloc=host, path=path).geturl(), headers={"User-Agent": "sweeper"})
    if at:  # urllib would pass an ordinary header on to whichever host a redirect names
        credentials = base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()
        request.add_unredirected_header("Authorization", f"Basic {credentials}")
    with urllib.request.urlopen(request, timeout=_PING_SECONDS) as answer:
        return _IGNORED.get(answer.read(_ANSWER_BYTES).strip())


def _notifier(url: str) -> Send:
    try:
        import apprise
        from apprise.plugins.pagerduty import NotifyPagerDuty
    except ImportError:
        return lambda _: NO_APPRISE
    receiver = apprise.Apprise()
    if not receiver.add(url):
        return lambda _: _NOT_APPRISE
    options = {name.lower() for name, _ in urllib.parse.parse_qsl(url.partition("?")[2].replace(";", "&"))}
    if "overflow" not in options:  # Apprise would send all of a long message, which the service may then refuse
        for service in receiver:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE

    def send(message: dict[str, str]) -> str | None:
        for service in receiver:
            if isinstance(service, NotifyPagerDuty) and message["incident"]:
                service.action = service.action if "action" in options else "map"  # good news resolves
                service.dedup = service.dedup if "dedup" in options else message["incident"]
        # Declared as text, so that Apprise escapes it for a service that reads HTML or Markdown.
        taken = receiver.notify(message["body"], message["title"], message["type"], body_format="text")
        return None if taken else _NOT_TAKEN

    return send


def _cause(error: object) -> str:
    if isinstance(error, urllib.error.HTTPError):
        return f"it answered with HTTP status {error.code}; check the URL"
    if isinstance(error, urllib.error.URLError):
        return _cause(error.reason)
    if isinstance(error, ssl.SSLError):
        return "TLS failed; check the server's certificate, and that ca-certificates is installed"
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, OSError) and error.strerror:
        return f"it cannot be reached ({error.strerror})"
    return f"the request failed with {type(error).__name__}; check the URL"


if __name__ == "__main__":
    main(int(sys.argv[1]))
