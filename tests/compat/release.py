"""Runs a checkout of an earlier release, with patches that name that release's modules."""

import os
import runpy
import tempfile
import textwrap

from tests.compat import rebind
from tests.support.world import DAY, World

MOVED = {
    "0.2.0": {
        "sweeper.engine.executor": "sweeper.execution.executor",
        "sweeper.stores.paths.removal": "sweeper.fs.removal",
        "sweeper.stores.logfile.rotation": "sweeper.kinds.logfile.rotation",
        "sweeper.stores.rows.deletion": "sweeper.kinds.rows.deletion",
    },
    "0.4.0": {
        "sweeper.execution.executor": "sweeper.pipeline.executor",
        "sweeper.fs.removal": "sweeper.stores.files.item_removal",
        "sweeper.kinds.logfile.rotation": "sweeper.stores.logs.rotation",
        "sweeper.kinds.rows.deletion": "sweeper.stores.sql.sqlite.deletion",
        "Deleter._transact": "SqliteDeleter._transact",
        "sweeper.system": "sweeper.linux",
    },
    "0.6.0": {"sweeper.stores.files.item_removal": "sweeper.stores.files.tree_removal"},
}
HOST = "vault"
NAMELESS_PROCESSES = "from {} import processes; processes._describe_hidden = lambda pid: 'pid 1 (init)'"
THEN = 1736942400  # 2025-01-15T12:00:00Z
ROTATED_LINES = b"".join(b"line %d\n" % number for number in range(40))
ONE_WORKER = "workers = 1"


class ReleaseWorld(World):
    """Runs a checkout, at a fixed time, and keeps the names of this host's processes out of what it writes."""

    always_fresh = True

    def __init__(self, checkout):
        super().__init__(os.path.realpath(tempfile.mkdtemp(prefix="sweeper-test-")))
        self.now, self.release = THEN, runpy.run_path(f"{checkout}/sweeper/_version.py")["__version__"]
        self.env |= {"PYTHONPATH": checkout, "PYTHONDONTWRITEBYTECODE": "1"}

    def name_of(self, name):
        """Returns what the release calls a module or function of an earlier one."""
        for release, names in MOVED.items():
            if release <= self.release:
                name = names.get(name, name)
        return name

    def start(self, *arguments, patch=None, **options):
        if self.release != "0.1.0":
            patch = f"{NAMELESS_PROCESSES.format(self.name_of('sweeper.system'))}\n{textwrap.dedent(patch or '')}"
        return super().start(*arguments, patch=patch, **options)


def kill_after(world, module, function, call=1):
    """Runs until that call of a function has returned, in whichever process, and is then killed."""
    module, function = world.name_of(module), world.name_of(function)
    patch = f"""
        import itertools, os, time
        import {module} as module
        real, calls, run = module.{function}, itertools.count(1), os.getpid()
        def fatal(*arguments, **options):
            result = real(*arguments, **options)
            if next(calls) == {call}:
                os.kill(run, 9)
                time.sleep(60)
            return result
        module.{function} = fatal
    """
    world.run("--execute", patch=patch, code=-9)
    assert list(world.state_dir.glob(f"journal-{rebind.policy_key(world)}-*"))


def at_time(moment):
    return f"import time; time.time = lambda: {float(moment)}"


def as_installed(world):
    """Returns a patch under which `arm` records bin/sweeper as the program, and not this Python."""
    return f"import sys; sys.argv[0] = {str(world / 'bin/sweeper')!r}"


def old_files(world):
    world.policy("keep_last = 1", ONE_WORKER)
    for age, name in enumerate(("new", "d", "c", "b", "a")):
        world.file(f"data/{name}", age * DAY)


def on_host():
    """Returns a patch that gives the host a fixed name and no machine-id."""
    return f"""
import builtins, os, socket
os.uname = lambda real=os.uname(): os.uname_result((real[0], {HOST!r}, *real[2:]))
socket.gethostname = lambda: {HOST!r}
real_open = builtins.open
builtins.open = lambda path, *rest, **keys: real_open(os.devnull if path == "/etc/machine-id" else path, *rest, **keys)
"""
