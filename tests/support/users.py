"""Runs the command as an ordinary user, also when Python or the checkout lie in root's home."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

NOBODY = 65534
"""Pass as `user`. When the tests do not run as root, it means the present user."""


def credentials(user):
    return {"user": user, "group": user, "extra_groups": []} if user and os.geteuid() == 0 else {}


def python(user):
    return interpreter() if user else sys.executable


def inherited_environment():
    """Returns this process's environment, less what would change a command's output or slow its start."""
    unwanted = (
        "COLUMNS",  # pytest's parallel workers have it, and views obey it even in a pipe
        "PYTHONDONTWRITEBYTECODE",
    )
    return {name: value for name, value in os.environ.items() if name not in unwanted}


@functools.cache
def interpreter():
    version = "{}.{}".format(*sys.version_info)
    for python in (sys.executable, f"/usr/bin/python{version}", f"/usr/local/bin/python{version}"):
        try:
            if not subprocess.run([python, "-c", "import ctypes"], cwd="/", **credentials(NOBODY)).returncode:
                return python
        except OSError:
            continue
    raise RuntimeError(f"no Python {version} that an ordinary user can run; install the system's python{version}")


@functools.cache
def environment():
    places = [Path(__file__).resolve().parents[2], Path(sysconfig.get_path("purelib"))]
    if any(subprocess.run(["test", "-r", place], cwd="/", **credentials(NOBODY)).returncode for place in places):
        copy = Path(tempfile.mkdtemp(prefix="sweeper-test-lib-"))
        atexit.register(shutil.rmtree, copy)
        shutil.copytree(places[1], copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*mypy*", "pip*"))
        shutil.copytree(places[0] / "sweeper", copy / "sweeper")
        for templates in ("packaging", "etc"):  # the wheel ships them inside the package
            shutil.copytree(places[0] / templates, copy / "sweeper" / templates)
        subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
        places = [copy]
    return {"PYTHONPATH": os.pathsep.join(map(str, places)), "HOME": "/nonexistent"}
