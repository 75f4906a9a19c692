"""Starts commands as forks of a server that has imported sweeper already: imports take longer than most runs."""

import atexit
import contextlib
import ctypes
import functools
import inspect
import os
import pickle
import select
import socket
import subprocess
import threading
from pathlib import Path
from typing import ClassVar

from tests.support import users
from tests.support.patches import LOAD_SEAMS

_OPTIONS = {"stdin", "stdout", "stderr", "cwd", "env", "umask", "start_new_session", "bufsize", "text"}
_READ_AT_START_UP = ("PYTHON", "LANG", "LC_", "LD_", "LOGURU_")
_PR_SET_CHILD_SUBREAPER = 36
_POPEN_ARGUMENTS = inspect.signature(subprocess.Popen._execute_child)
_ONE_AT_A_TIME = threading.Lock()
_prctl = ctypes.CDLL(None).prctl


def can_fork(user, options):
    """Whether a fork can honour these arguments of Popen."""
    return options.keys() <= _OPTIONS and _start_up_variables(options["env"]) == _start_up_variables(_environment(user))


class Fork(subprocess.Popen):
    """A Popen for `python -c CODE ARGUMENT...`. The process is a real child of this one, and is waited for as usual."""

    def __init__(self, command, user=None, bystanders=(), **options):
        """The in-use guard does not look at the `bystanders`."""
        self._user, self._bystanders = user, bystanders
        super().__init__(command, **options)

    def _execute_child(self, *arguments):
        given = _POPEN_ARGUMENTS.bind(self, *arguments).arguments
        _, _, code, *argv = given["args"]
        request = {
            "code": code,
            "arguments": argv,
            "bystanders": self._bystanders,
            "cwd": os.path.abspath(given["cwd"] or "."),
            "env": {name: os.fsdecode(value) for name, value in given["env"].items()},
            "umask": given["umask"] if given["umask"] >= 0 else _umask(),
            "start_new_session": given["start_new_session"],
        }
        ends = (given["p2cread"], given["c2pwrite"], given["errwrite"])
        self._start(request, [number if end == -1 else end for number, end in enumerate(ends)])
        self._child_created = True
        pipes = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
        self._close_pipe_fds(*(given[name] for name in pipes))

    def _start(self, request, streams):
        self.pid = _fork(self._user, request, streams)


class Reused(Fork):
    """Runs in a fork that has run earlier commands, and may run later ones. It can only be waited for or killed."""

    _idle: ClassVar = []

    def _start(self, request, streams):
        with _ONE_AT_A_TIME:
            idle = self._idle.pop() if self._idle else None
        self._process, self._requests = idle or _start_reusable()
        self._channel, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._requests, [b"."], [theirs.fileno(), *streams])
        self._channel.sendall(pickle.dumps(request))
        self.pid = self._process.pid

    def _try_wait(self, flags):
        if flags and not select.select([self._channel], [], [], 1)[0]:
            return 0, 0
        with self._channel:
            status = self._channel.recv(8)
        if status:
            self._idle.append((self._process, self._requests))
            return self.pid, int(status) << 8
        self._requests.close()
        code = self._process.wait()
        return self.pid, code << 8 if code >= 0 else -code

    def _internal_poll(self, **_):
        return self.returncode


def _start_reusable():
    ours, theirs = socket.socketpair()
    with theirs:
        streams = {"stdin": theirs, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return Fork(["python", "-c", "run_commands()"], cwd="/", env=_environment(None), **streams), ours


def _fork(user, request, streams):
    ours, theirs = socket.socketpair()
    with _ONE_AT_A_TIME, _adopting_orphans(), ours:
        with theirs:
            socket.send_fds(_server(user), [b"."], [theirs.fileno(), *streams])
        assert ours.recv(1), "the fork server has died; see its standard error"
        ours.sendall(pickle.dumps(request))
        # The end comes once the fork is ready, and is alone in holding the streams.
        pid = b"".join(iter(lambda: ours.recv(64), b""))
    assert pid, f"the fork server could not start {request['arguments']} in {request['cwd']}"
    return int(pid)


@contextlib.contextmanager
def _adopting_orphans():
    """Only briefly, so that the workers of a killed command still go to init."""
    _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        yield
    finally:
        _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


@functools.cache
def _server(user):
    """Returns the socket of that user's server. It lives in /, since the in-use guard sees every process."""
    ours, theirs = socket.socketpair()
    source = LOAD_SEAMS + Path(__file__).with_name("fork_server.py").read_text()
    with theirs:
        process = subprocess.Popen(
            [users.python(user), "-c", source, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            cwd="/",
            env=_environment(user),
            **users.credentials(user),
        )

    @atexit.register
    def stop():
        process.kill()
        process.wait()

    return ours


@functools.cache
def _environment(user):
    return {**users.inherited_environment(), **(users.environment() if user else {})}


def _start_up_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START_UP)}


def _umask():
    os.umask(mask := os.umask(0o022))
    return mask
