"""Logs and their archives, for tests."""

import gzip
import time

KEYS = 'kind = "logfile"\nmatch = "*.log"\nmax_size = "1KB"\n'
LINES = b"".join(b"line %d\n" % number for number in range(2000))


def archive(world, log, age, content=b"old\n"):
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(world.now - age))
    return world.file(f"{log}.{stamp}.gz", content=gzip.compress(content))


def archives(log):
    return sorted(path for path in log.parent.iterdir() if path.name.startswith(log.name + "."))


def everything(log):
    """All that was logged, oldest first."""
    return b"".join([*(gzip.decompress(path.read_bytes()) for path in archives(log)), log.read_bytes()])


def before_call(seam, code):
    """A patch that runs some Python in the worker, before each call of a function in the rotation.

    `shell(command)` acts as another process would, outside the worker's confinement.
    """
    return f"""
import os, subprocess
other = subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
def shell(command):
    other.stdin.write(command.encode() + b"; echo\\n")
    other.stdout.readline()
{seam!r}.before(lambda *_: exec({code!r}, globals()))
"""
