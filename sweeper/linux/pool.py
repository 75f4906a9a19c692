"""Forked worker processes that die with their parent, and multiply while the disk keeps them waiting."""

import contextlib
import fcntl
import gc
import io
import os
import pickle
import select
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Generic, NamedTuple, Self, TypeVar

from sweeper._dataclass import dataclass
from sweeper.errors import SweeperError, cause
from sweeper.linux import procfs, stopping
from sweeper.linux.files import write_all
from sweeper.linux.processes import is_waiting_for_disk
from sweeper.linux.syscalls import die_with, release_freed_memory

Context = TypeVar("Context")
Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_FOR_CORES = 16
_MOST_FOR_DISK = 32
_RUN_BYTES = 170_000_000  # the parent grows by up to 30 MB more while it deletes
_WORKER_BYTES = 4_000_000
_COPIED_SHARE = 0.065  # of its parent's pages, which a worker comes to copy as well
_SAMPLE_SECONDS = 0.01
_PENALTY = 8
"""A look that finds no worker waiting for the disk outweighs this many that find the disk holding them up."""
_LOWEST_SCORE = -40
_BUNDLE_SECONDS = 0.05
_MOST_IN_BUNDLE = 16
_PIPE_BYTES = 1 << 20


class Crash(NamedTuple):
    """In place of a result: the task may be partly done."""

    reason: str


@dataclass
class _Worker:
    pid: int
    tasks: int
    results: int
    context: object = None
    bundle: Sequence[Any] = ()


class Demand:
    """Tells a slow disk, which more workers help, from a journal that fills up between stretches of work."""

    def __init__(self, cores: int) -> None:
        self._cores, self._score = cores, 0
        """Rises with each look that finds the disk holding the workers up. The second above zero calls for more."""

    def calls_for_more(self, waiting: int, busy: int) -> bool:
        """Takes one look at the busy workers, of which some are waiting for the disk."""
        if not waiting:
            self._score = max(min(self._score, 0) - _PENALTY, _LOWEST_SCORE)
        elif 3 * waiting < busy or busy - waiting >= self._cores:
            self._score = min(self._score, 0)
        elif self._score > 0:
            self._score = 0
            return True
        else:
            self._score += 1
        return False


class Pool(Generic[Context, Task, Result]):
    """Workers start on demand, and run `prepare` once.

    Quick tasks travel in bundles, since every exchange costs both sides their caches. A worker starts no task of a
    bundle after `_BUNDLE_SECONDS`: the rest are sent out again, with a newer context.
    """

    def __init__(
        self,
        work: Callable[[Context, Task], Result],
        most: int | None = None,
        prepare: Callable[[], None] | None = None,
        inherited: Iterable[object] = (),
        bundled: bool = True,
    ) -> None:
        """`inherited` are large objects that no longer change. Workers have them from the fork, so none is sent."""
        self._messages = Messages(inherited)
        self._work, self._prepare = work, prepare
        self._most = most or _MOST_FOR_DISK
        self._size = self._cores = min(len(os.sched_getaffinity(0)), _MOST_FOR_CORES, self._most)
        self._idle: list[_Worker] = []
        self._busy: dict[int, _Worker] = {}
        self._next_sample = time.monotonic() + _SAMPLE_SECONDS
        self._demand = Demand(self._cores)
        self._bundle_size, self._most_in_bundle = 1, _MOST_IN_BUNDLE if bundled else 1
        self._returned: deque[Task] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pids(self) -> set[int]:
        return {worker.pid for worker in self._workers()}

    def run(
        self, next_task: Callable[[], Task | None], context: Callable[[], Context], ordered: bool = False
    ) -> Iterator[tuple[Task, Result | Crash]]:
        """Ends when `next_task` has nothing and no worker is busy. `context` is asked before each bundle."""

        def take() -> Task | None:
            return self._returned.popleft() if self._returned else next_task()

        while True:
            while len(self._busy) < (1 if ordered else self._size):
                bundle = list(islice(iter(take, None), 1 if ordered else self._bundle_size))
                if not bundle:
                    break
                yield from self._dispatch(bundle, context)
            if not self._busy:
                return
            yield from self._collect()
            self._grow_if_waiting()
            self._shrink_if_large()

    def close(self) -> None:
        """Lets each worker finish its bundle."""
        workers, self._idle, self._busy = self._workers(), [], {}
        self._returned.clear()
        for worker in workers:
            os.close(worker.tasks)
            os.close(worker.results)
        for worker in workers:
            _reap(worker.pid)

    def _workers(self) -> list[_Worker]:
        return [*self._idle, *self._busy.values()]

    def _dispatch(self, bundle: list[Task], context: Callable[[], Context]) -> Iterator[tuple[Task, Result | Crash]]:
        while not self._idle:
            try:
                self._idle.append(self._spawn())
            except OSError as error:
                if not self._busy:
                    raise SweeperError(f"cannot start a worker process: {cause(error)}") from None
                self._size = self._most = len(self._busy)
                yield from self._collect()
        latest = context()
        worker = self._idle.pop()
        with contextlib.suppress(BrokenPipeError):  # a dead worker shows when its result is read
            self._messages.send(worker.tasks, (None if latest is worker.context else latest, bundle))
        worker.context, worker.bundle = latest, bundle
        self._busy[worker.results] = worker

    def _collect(self) -> Iterator[tuple[Task, Result | Crash]]:
        poller = select.poll()
        for descriptor in self._busy:
            poller.register(descriptor, select.POLLIN)
        for descriptor, _ in poller.poll(_SAMPLE_SECONDS * 1000)[:1]:
            worker = self._busy.pop(descriptor)
            try:
                results, seconds = self._messages.receive(descriptor)
                self._idle.append(worker)
                fitting = int(len(results) * _BUNDLE_SECONDS / (seconds or _BUNDLE_SECONDS))
                self._bundle_size = max(min(fitting, 2 * len(results), self._most_in_bundle), 1)
            except EOFError:
                results = [Crash(f"a worker process {_close_and_reap(worker)}")] * len(worker.bundle)
                self._bundle_size = 1
            self._returned += worker.bundle[len(results) :]
            yield from zip(worker.bundle, results, strict=False)

    def _grow_if_waiting(self) -> None:
        now = time.monotonic()
        # A look at no busy worker says nothing of the disk.
        if self._size >= self._most or len(self._busy) < max(self._size - 1, 1) or now < self._next_sample:
            return
        waiting = sum(is_waiting_for_disk(worker.pid) for worker in self._busy.values())
        self._next_sample = now + _SAMPLE_SECONDS * (1 if waiting else 4)  # a look costs what ten deletions do
        if self._demand.calls_for_more(waiting, len(self._busy)):
            self._size = min(2 * self._size, self._most)

    def _shrink_if_large(self) -> None:
        if self._size > self._cores:
            self._size = min(self._size, max(self._cores, _affordable_workers()))
        while self._idle and len(self._idle) + len(self._busy) > self._size:
            worker = self._idle.pop()
            with contextlib.suppress(BrokenPipeError):  # closing is not enough: other pools' workers have the pipe too
                self._messages.send(worker.tasks, (None, []))
            _close_and_reap(worker)

    def _spawn(self) -> _Worker:
        parent = os.getpid()
        if not (self._idle or self._busy):
            release_freed_memory()  # or each process that uses it again would get a copy of its own
        with contextlib.ExitStack() as child_ends, contextlib.ExitStack() as own_ends:
            take, tasks = pipe(child_ends, own_ends)
            results, give = pipe(own_ends, child_ends)
            if pid := os.fork():
                own_ends.pop_all()
                return _Worker(pid, tasks, results)
            try:
                own_ends.close()
                self._serve(parent, take, give)
            finally:
                os._exit(0)

    def _serve(self, parent: int, tasks: int, results: int) -> None:
        die_with(parent)
        for number in stopping.SIGNALS:  # the parent decides where to stop
            signal.signal(number, signal.SIG_IGN)
        gc.freeze()  # a collection would copy every page shared with the parent
        for sibling in self._workers():
            os.close(sibling.tasks)
            os.close(sibling.results)
        context: Any = None
        while True:
            latest, bundle = self._messages.receive(tasks)
            if not bundle:  # the pool has shrunk
                return
            context = context if latest is None else latest
            began, outcomes = time.monotonic(), []
            for task in bundle:
                outcomes.append(self._attempt(context, task))
                gc.collect(0)  # collections are rare here, and a cycle can hold all that a task has unpacked
                if time.monotonic() - began > _BUNDLE_SECONDS:
                    break
            self._messages.send(results, (outcomes, time.monotonic() - began))

    def _attempt(self, context: Context, task: Task) -> Result | Crash:
        try:
            if self._prepare:
                self._prepare()
                self._prepare = None
            return self._work(context, task)
        except Exception as error:
            return Crash(f"a worker process failed with {type(error).__name__}: {cause(error)}")


def _affordable_workers() -> int:
    """Workers get what this process leaves of `_RUN_BYTES`, or a third of its size once it is larger than that."""
    own = procfs.own_memory()
    room = _RUN_BYTES - own if own <= _RUN_BYTES else own / 3
    return int(room / (_WORKER_BYTES + own * _COPIED_SHARE))


def _close_and_reap(worker: _Worker) -> str:
    os.close(worker.tasks)
    os.close(worker.results)
    return _reap(worker.pid)


def _reap(pid: int) -> str:
    try:
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:  # the host program ignores SIGCHLD
        return "ended"
    return f"was killed by signal {-code}" if code < 0 else "ended early"


def pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    """Each end is closed by the stack given for it."""
    ends = os.pipe()
    reader.callback(os.close, ends[0])
    writer.callback(os.close, ends[1])
    with contextlib.suppress(OSError):  # with room for a whole message, neither side waits for the other
        fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return ends


class Messages:
    """Pickled messages on pipes. Made before the fork: what both sides have inherited travels as a number."""

    def __init__(self, inherited: Iterable[object]) -> None:
        self._inherited = {id(each): each for each in inherited}
        self._reducers = {type(each): self._reduce for each in self._inherited.values()}

    def send(self, descriptor: int, message: object) -> None:
        pickler = pickle.Pickler(body := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = self._reducers
        pickler.dump(message)
        write_all(descriptor, body.tell().to_bytes(8, "little") + body.getbuffer())

    def receive(self, descriptor: int) -> Any:
        """Raises `EOFError` once the other side has gone."""
        reader = _Unpickler(io.BytesIO(_read(descriptor, int.from_bytes(_read(descriptor, 8), "little"))))
        reader.inherited = self._inherited
        return reader.load()

    def _reduce(self, value: object) -> Any:
        key = id(value)
        return (_look_up, (key,)) if key in self._inherited else value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


def _look_up(key: int) -> object:
    raise pickle.UnpicklingError(f"only Messages can resolve the inherited object {key}")


class _Unpickler(pickle.Unpickler):
    inherited: dict[int, object]

    def find_class(self, module: str, name: str) -> Any:
        is_look_up = (module, name) == (__name__, _look_up.__name__)
        return self.inherited.__getitem__ if is_look_up else super().find_class(module, name)


def _read(descriptor: int, length: int) -> bytes:
    pieces = []
    while length:
        if not (piece := os.read(descriptor, min(length, _PIPE_BYTES))):
            raise EOFError
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)
