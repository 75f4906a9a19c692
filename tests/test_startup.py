"""What is done to start and end quickly must change no behaviour. Each test needs a process of its own."""

import subprocess
import sys

from sweeper import _dataclass

DATACLASSES = """
import copy, pickle
from dataclasses import FrozenInstanceError, field, replace

@dataclass(frozen=True)
class Point:
    x: int
    self: int = 0
    note: str = field(default="", compare=False, repr=False)

@dataclass(kw_only=True)
class Line:
    points: list = field(default_factory=list)

class Dashed(Line):
    pass

@dataclass(frozen=True)
class Hidden:
    def __repr__(self):
        return "hidden"

@dataclass(eq=False, slots=True)
class Node:
    parent: object = None

loop = Node()
loop.parent = loop
print(Hidden(), Hidden() == Hidden(), loop, Node() == Node(), len({Node(), loop}))
print(Dashed(), Line(points=[Point(1, self=2)]), Line() == Line(), Line() == Dashed(), Line.__hash__)
print(Point(1) == Point(2), Point(1) == (1, 0), {Point(1), Point(1, note="x")}, replace(Point(1), x=3))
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


def test_dataclasses_behave_as_the_standard_ones_do():
    code, out, errors = python(f"from dataclasses import dataclass{DATACLASSES}")
    assert (code, len(out.splitlines()), errors) == (0, 8, "")
    assert python(f"from {_dataclass.__name__} import dataclass{DATACLASSES}") == (0, out, "")


def test_output_that_cannot_be_written_does_not_change_the_exit_code():
    full = "import os; os.dup2(os.open('/dev/full', os.O_WRONLY), 1); print('lost')"
    assert python(f"from sweeper import _startup; {full}; _startup.leave(3)") == (3, "", "")


def test_leaving_waits_for_threads_runs_each_exit_handler_once_and_flushes():
    code = """
import atexit, threading
from sweeper import _startup
atexit.register(print, "handler", end="")
class Freed:
    __del__ = lambda self: print("freed")
kept = Freed()
threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
_startup.leave(3)
"""
    assert python(code) == (3, "thread\nhandler", "")
