"""Tells systemd how the daemon is. Does nothing when systemd did not start it."""

import contextlib
import os

from sdnotify import SystemdNotifier

VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
_PATIENCE_SECONDS = 1.0
_MOST_STATUS_LENGTH = 400


def notify(message: str) -> None:
    """One message at a time, on a new connection: sdnotify never reconnects, and systemd may have restarted."""
    if not os.environ.get("NOTIFY_SOCKET"):
        return
    with contextlib.suppress(OSError):
        notifier = SystemdNotifier(debug=True)
        with notifier.socket:
            notifier.socket.settimeout(_PATIENCE_SECONDS)
            notifier.notify(message)


def notify_status(text: str) -> None:
    """sdnotify drops a message with any character beyond Latin-1, and a newline would start another."""
    notify("STATUS=" + " ".join(text.split()).encode("ascii", "backslashreplace").decode()[:_MOST_STATUS_LENGTH])


def watchdog_seconds() -> float | None:
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 1e6 if microseconds.isdecimal() and int(microseconds) else None
