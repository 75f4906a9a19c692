"""What `_startup` changes in the interpreter must change no behaviour. Each test needs a process of its own."""

import subprocess
import sys

DATACLASSES = """
import copy, pickle
from dataclasses import FrozenInstanceError, dataclass, field, replace

@dataclass(frozen=True, order=True, slots=True)
class Point:
    x: int
    self: int = 0

@dataclass(kw_only=True)
class Line:
    points: list = field(default_factory=list)

class Dashed(Line):
    pass

print(Dashed(), Line(points=[Point(1, self=2)]), Line() == Line(), Line() == Dashed(), Line.__hash__)
print(Point(1) < Point(2), {Point(1), Point(1)}, replace(Point(1), x=3))
print(pickle.loads(pickle.dumps(copy.copy(Point(4)))))
for mistake in (lambda: setattr(Point(1), "x", 2), lambda: delattr(Point(1), "x"), Point, lambda: Line([])):
    try:
        mistake()
    except (FrozenInstanceError, TypeError) as error:
        print(repr(error))
"""


def python(code):
    ran = subprocess.run([sys.executable, "-E", "-c", code], capture_output=True, text=True)
    return ran.returncode, ran.stdout, ran.stderr


def test_dataclasses_behave_as_they_do_without_it():
    code, out, errors = python(DATACLASSES)
    assert (code, len(out.splitlines()), errors) == (0, 7, "")
    assert python(f"from sweeper import _startup; _startup.prepare(){DATACLASSES}") == (0, out, "")


def test_leaving_waits_for_threads_runs_each_exit_handler_once_and_flushes():
    code = """
import atexit, threading
from sweeper import _startup
atexit.register(print, "handler", end="")
threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
_startup.leave(3)
"""
    assert python(code) == (3, "thread\nhandler", "")
