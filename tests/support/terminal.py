"""Runs the command on a real pseudo-terminal."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import termios

from tests.support.world import Ran


def on_terminal(world, *arguments, columns=80, env=None, streams=("stdout", "stderr"), **options):
    """`Ran.out` is all that the terminal received, control sequences included."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    env = {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": "", **(env or {})}
    process = world.start(*arguments, env=env, **dict.fromkeys(streams, theirs), **options)
    os.close(theirs)
    received = b""
    with contextlib.suppress(OSError):  # EIO: the other side has closed
        while chunk := os.read(ours, 1 << 16):
            received += chunk
    os.close(ours)
    text = received.decode().replace("\r\n", "\n")
    assert "Traceback" not in text, text
    return Ran(world.finish(process).code, text, "")


def as_seen(text):
    """The lines left on the screen."""
    return [re.sub(r"\x1b\[[0-9;]*m", "", line.rpartition("\r\x1b[K")[2]) for line in text.split("\n")]
