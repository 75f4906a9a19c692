"""A forked command must look to sweeper, and to the test, like a newly started one."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from sweeper.cli.main import sweeper
from tests.support import forks
from tests.support.forks import Fork
from tests.support.terminal import on_terminal
from tests.support.users import NOBODY

DESCRIBE = """
    import json, os, signal, sys, time
    streams = (sys.stdin, sys.stdout, sys.stderr)
    print(json.dumps({
        "arguments": sys.argv,
        "environment": dict(os.environ),
        "zone": time.strftime("%z"),
        "cwd": os.getcwd(),
        "umask": os.umask(0),
        "user": [os.getresuid(), os.getresgid(), os.getgroups(), os.stat("/proc/self/fd").st_uid],
        "parent": os.getppid(),
        "leads_session": os.getsid(0) == os.getpid(),
        "descriptors": os.listdir("/proc/self/fd"),
        "streams": [(s.encoding, s.errors, s.line_buffering, s.write_through, s.isatty()) for s in streams],
        "signals": [str(signal.getsignal(each)) for each in signal.valid_signals()],
    }))
    sys.exit()
"""


@pytest.fixture(autouse=True)
def forking(world):
    world.always_fresh = False


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"user": NOBODY},
        {"env": {"TZ": "Asia/Tokyo", "X": "ü"}, "cwd": "/", "umask": 0o77, "start_new_session": True},
    ],
)
def test_a_fork_is_given_what_a_new_process_is(world, options):
    forked, fresh = (world.start("a b", patch=DESCRIBE, fresh=fresh, **options) for fresh in (False, True))
    assert (type(forked), type(fresh)) == (Fork, subprocess.Popen)
    assert world.finish(forked).json() == world.finish(fresh).json()


def test_a_fork_sees_its_terminal(world):
    forked, fresh = (json.loads(on_terminal(world, patch=DESCRIBE, fresh=fresh).out) for fresh in (False, True))
    assert forked == fresh


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ("raise SystemExit(3)", (3, b"", b"")),
        ("raise SystemExit('why')", (1, b"", b"why\n")),
        ("import atexit; atexit.register(print, 'last', end=''); raise SystemExit", (0, b"last", b"")),
        ("import threading; threading.Timer(0.05, print, ['late']).start(); raise SystemExit", (0, b"late\n", b"")),
    ],
)
def test_a_fork_ends_as_python_does(world, patch, expected):
    process = world.start(patch=patch)
    out, err = process.communicate()
    assert (process.returncode, out, err) == expected


def test_a_fork_takes_signals_and_is_alone_in_holding_its_directory(world):
    process = world.start(patch="input()", stdin=subprocess.PIPE)
    inside = [each.pid for each in psutil.Process().children() if each.status() != "zombie" and _is_in(each, world)]
    assert inside == [process.pid]
    assert process.poll() is None
    process.terminate()
    assert process.wait() == -signal.SIGTERM


def _is_in(process, world):
    return os.path.realpath(f"/proc/{process.pid}/cwd") == str(world.path)


def test_a_variable_that_python_reads_as_it_starts_gets_a_new_process(world):
    patch = "import sys; sys.exit(sys.flags.optimize)"
    world.run(patch=patch, env={"PYTHONOPTIMIZE": "2"}, code=2)


@pytest.mark.parametrize("command", sweeper.list_commands(None))
def test_every_command_loads_in_a_new_process(world, command):
    """A fork has every module already, so it would hide an import cycle."""
    assert f"Usage: sweeper {command}" in world.run(command, "--help", fresh=True).out


def reusing(world, code, **options):
    """Returns the exit code of some Python in a reused fork, that fork's pid, and what else the code printed."""
    command = ["python", "-c", f"import os, signal\nprint(os.getpid(), flush=True)\n{code}"]
    with forks.Reused(command, stdout=subprocess.PIPE, env=world.env, **options) as process:
        pid, *printed = process.communicate(timeout=100)[0].decode().split()
    return process.returncode, int(pid), printed


def test_a_reused_fork_keeps_nothing_of_the_command_before(world):
    reusing(world, "os._exit(0)")
    code, pid, _ = reusing(world, "os.environ['LEFT'] = 'over'; raise SystemExit(3)", cwd=world.path)
    assert (code, os.readlink(f"/proc/{pid}/cwd")) == (3, "/")
    assert reusing(world, "print(os.environ.get('LEFT'))") == (0, pid, ["None"])


@pytest.mark.parametrize(
    ("trace", "code"),
    [
        ("os.open('/', os.O_RDONLY)", 0),
        ("signal.signal(signal.SIGUSR1, print); raise SystemExit(2)", 2),
        ("os.nice(1)", 0),
        ("os.fork() or os._exit(0)", 0),
        ("os.kill(os.getpid(), signal.SIGKILL)", -9),
    ],
)
def test_a_fork_in_which_a_command_has_left_a_trace_ends(world, trace, code):
    ended, pid, _ = reusing(world, trace)
    assert (ended, os.path.exists(f"/proc/{pid}")) == (code, False)
