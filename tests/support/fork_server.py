"""A process that has imported sweeper, and forks itself for each command. `forks.py` starts it and talks to it.

It runs as a script, also for other users and under the system's Python, so it imports nothing from `tests`.
"""

import atexit
import contextlib
import gc
import importlib
import io
import os
import pickle
import pkgutil
import socket
import sys
import tempfile
import threading
import time
import traceback

# What sweeper imports only when it needs it.
LAZY_IMPORTS = (
    "_strptime",
    "apscheduler.executors.pool",
    "bracex",
    "cronsim",
    "difflib",
    "loguru",
    "rich.console",
    "rich.progress_bar",
    "wcmatch.fnmatch",
    "zoneinfo",
)
SERVER = os.getpid()


def preload():
    import pydantic

    import sweeper

    own = [each.name for each in pkgutil.walk_packages(sweeper.__path__, "sweeper.", lambda _: None)]
    for name in (*LAZY_IMPORTS, *own):
        if not name.endswith("__main__"):
            with contextlib.suppress(Exception):  # a broken module fails the commands that use it, and no others
                importlib.import_module(name)
    models = pydantic.BaseModel.__subclasses__()
    for model in models:
        models += model.__subclasses__()
        if model.__module__.startswith("sweeper."):
            model.model_rebuild()
    with contextlib.suppress(Exception):
        warm_up(sweeper)
    gc.collect()
    gc.freeze()  # a collection in a fork would copy every page


def warm_up(sweeper):
    """Makes dry runs through the API, which keeps no state, until Python has specialised the common code."""
    with tempfile.TemporaryDirectory() as directory:
        os.makedirs(f"{directory}/data/item/lib")
        with open(f"{directory}/sweeper.toml", "w") as file:
            file.write('[settings]\nstate_dir = "state"\naudit_log = "log"\n[policy.p]\nroot = "data"\nmax_age = "1d"')
        for _ in range(9):
            sweeper.run(sweeper.load_config(file.name))
    tempfile.tempdir = None  # it remembers $TMPDIR


def serve(requests):
    """Forks twice for each request, so that the client adopts the command. Ends when the client does."""
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        if not message:
            return
        if not (middle := os.fork()):
            try:
                if not os.fork():
                    requests.close()
                    os._exit(run(take_over(*descriptors)))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.waitpid(middle, 0)
        os.write(descriptors[0], b".")  # adopted, so the client may send the request
        for descriptor in reversed(descriptors):
            os.close(descriptor)


def take_over(channel, *streams):
    """Gives this process all that a new one would have been given, reports its pid, and returns its code."""
    with open(channel, "rb") as file:
        request = pickle.load(file)
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
            os.close(descriptor)
        sys.stdin = sys.__stdin__ = reopen(sys.stdin, "rb")
        sys.stdout = sys.__stdout__ = reopen(sys.stdout, "wb")
        sys.stderr = sys.__stderr__ = reopen(sys.stderr, "wb")
        sys.argv = ["-c", *request["arguments"]]
        os.chdir(request["cwd"])
        os.umask(request["umask"])
        for name in os.environ.keys() - request["env"].keys():
            del os.environ[name]
        os.environ.update(request["env"])
        time.tzset()
        overlook({SERVER, *request["bystanders"]})
        if request["start_new_session"]:
            os.setsid()
        os.write(channel, b"%d" % os.getpid())
    return request["code"]


def overlook(pids):
    """To read all of a host's processes takes most of a small run, and longer the busier the host is."""
    sys.modules["seams"].reading_processes.around(lambda real, ignore=(): real({*ignore, *pids}))


def skip_syncs():
    """No test cuts the power, so none need wait for the temporary directory's disk. Other files are still synced."""
    disk = os.stat(tempfile.gettempdir()).st_dev

    def unless_temporary(sync):
        return lambda descriptor: None if os.fstat(descriptor).st_dev == disk else sync(descriptor)

    os.fsync, os.fdatasync = unless_temporary(os.fsync), unless_temporary(os.fdatasync)
    tempfile.tempdir = None


def reopen(stream, mode):
    """Returns a standard stream as Python makes it at start-up, for the file that its descriptor now is."""
    unbuffered = stream.write_through
    binary = open(stream.fileno(), mode, 0 if unbuffered and mode == "wb" else -1, closefd=False)  # noqa: SIM115
    by_line = not unbuffered and (binary.isatty() or stream.fileno() == 2)
    return io.TextIOWrapper(binary, stream.encoding, stream.errors, "\n", by_line, unbuffered)


def run(code):
    """Runs the code as `python -c` would and returns the exit code, but skips the slow freeing of every object."""
    status = 0
    try:
        exec(compile(code, "<string>", "exec"), {"__name__": "__main__"})
    except SystemExit as end:
        status = end.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        traceback.print_exc()
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream and not stream.closed:
                stream.flush()
        except OSError:
            status = 120
    return status


if __name__ == "__main__":
    skip_syncs()
    preload()
    serve(socket.socket(fileno=int(sys.argv[1])))
