"""A process that has imported sweeper, and forks itself for each command. `forks.py` starts it and talks to it.

It runs as a script, also for other users and under the system's Python, so it imports nothing from `tests`.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import io
import itertools
import os
import pickle
import pkgutil
import re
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
seams = sys.modules.get("seams")  # `forks.py` has put it there
SERVER = os.getpid()
BYSTANDERS = set()
MOST_COMMANDS = 300
"""For one process, since each leaves it a little larger."""
_CACHE = type(functools.cache(print))
_LASTING = re.compile(r"^(?:Uid|Gid|Groups|Threads|Sig(?:Blk|Ign|Cgt)|Cap\w+|NoNewPrivs|Seccomp):.*", re.M)


def preload():
    import sweeper

    own = [each.name for each in pkgutil.walk_packages(sweeper.__path__, "sweeper.", lambda _: None)]
    for name in (*LAZY_IMPORTS, *own):
        if not name.endswith("__main__"):
            with contextlib.suppress(Exception):  # a broken module fails the commands that use it, and no others
                importlib.import_module(name)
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


def take_over(channel, *streams, closes=True):
    """Gives this process all that a new one would have been given, reports its pid, and returns its code."""
    with open(channel, "rb", closefd=closes) as file:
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
        BYSTANDERS.clear()
        BYSTANDERS.update({SERVER, *request["bystanders"]})
        if request["start_new_session"]:
            os.setsid()
        os.write(channel, b"%d" % os.getpid() if closes else b"")
    return request["code"]


def overlook_bystanders():
    """To read all of a host's processes takes most of a small run, and longer the busier the host is."""
    seams.reading_processes.around(lambda real, ignore=(): real({*ignore, *BYSTANDERS}))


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
    return finish(execute(code))


def execute(code):
    try:
        exec(compile(code, "<string>", "exec"), {"__name__": "__main__", "run_commands": run_commands})
    except SystemExit as end:
        if isinstance(status := end.code or 0, int):
            return status
        print(status, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def finish(status):
    threading._shutdown()
    atexit._run_exitfuncs()
    return flush(status)


def flush(status):
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream and not stream.closed:
                stream.flush()
        except OSError:
            status = 120
    return status


def run_commands():
    """Runs one command after another, as asked on standard input: a new fork spends half its time on page faults.

    If a command leaves a trace in the process, such as a descriptor or a signal handler, the process ends with it.
    """
    requests, null = socket.socket(fileno=os.dup(0)), os.open(os.devnull, os.O_RDWR)
    seams.preparing_process.get()()
    seams.preparing_process.switch_off()
    seams.leaving_process.set(sys.exit)
    caches = [each for each in own_caches() if not each.__module__.startswith(seams.PURE_CACHES)]
    for number in itertools.count(1):
        message, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        if not message:
            return
        os.set_inheritable(channel := descriptors[0], False)
        code, before = take_over(*descriptors, closes=False), traces()
        status = flush(execute(code))
        for cache in caches:
            cache.cache_clear()
        gc.enable()
        gc.collect()
        if traces() != before or number == MOST_COMMANDS:
            os._exit(finish(status))
        os.chdir("/")
        for stream in range(3):
            os.dup2(null, stream)
        os.write(channel, b"%d" % status)
        os.close(channel)


def own_caches():
    modules = [module for name, module in sys.modules.items() if name.startswith("sweeper.")]
    return {each for module in modules for each in vars(module).values() if isinstance(each, _CACHE)}


def traces():
    with open("/proc/self/status") as file:
        status = _LASTING.findall(file.read())
    try:
        has_children = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) or True
    except ChildProcessError:
        has_children = False
    priority = os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0)
    return status, has_children, priority, os.listdir("/proc/self/fd"), atexit._ncallbacks()


if __name__ == "__main__":
    skip_syncs()
    overlook_bystanders()
    preload()
    serve(socket.socket(fileno=int(sys.argv[1])))
