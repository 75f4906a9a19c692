"""The daemon's runs: those that wait, those under way, and how each ended."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

from sweeper.arming.sandbox import is_sandbox_shared
from sweeper.config.model import Config
from sweeper.daemon.task import Task
from sweeper.daemon.work import ScheduledWork
from sweeper.errors import cause
from sweeper.records.history import Run, record_run
from sweeper.records.metrics import update_metrics
from sweeper.records.result import Status

# A hundred policies due at midnight must not start at once; yet a run that hangs must not keep its place.
_MAX_YOUNG_RUNS = 4
_YOUNG_SECONDS = 10.0
_RunTask = Task[Run | None]


class Runs:
    def __init__(self, complain: Callable[[str], None]) -> None:
        self._complain = complain
        self.waiting: list[str] = []
        self.active: dict[str, _RunTask] = {}
        self._leaving: list[_RunTask] = []
        self._stopping = False

    def __contains__(self, name: str) -> bool:
        return name in self.active or name in self.waiting

    def advance(self, work: ScheduledWork) -> Iterator[tuple[str, Run]]:
        """Yields the runs that have ended, and starts those that may. A reload makes a new `work`."""
        ended = {name: task for name, task in self.active.items() if task.has_ended}
        idle = []
        for name, task in ended.items():
            del self.active[name]
            if run := task.result():
                yield name, run
                # A run that timed out may have left a thread behind.
                if task.function is work and run.exit_code != Status.FAILED and not task.has_exited:
                    idle.append(task)
            elif not self._stopping:
                yield name, self._record_failure(work, name, task.started, task.exit_description)
        for name in self._with_room(work.config):
            try:
                self.active[name] = self._start(name, work, idle)
            except OSError as error:
                yield name, self._record_failure(work, name, time.time(), f"could not start ({cause(error)})")
            self.waiting.remove(name)
        for task in ended.values():
            if task not in self.active.values():
                task.close()
                self._leaving.append(task)
        self._leaving = [task for task in self._leaving if not task.has_exited]

    def stop(self) -> None:
        self._stopping = True
        self.waiting.clear()
        for task in self.active.values():
            task.stop()

    def _start(self, name: str, work: ScheduledWork, idle: list[_RunTask]) -> _RunTask:
        """In a long queue a process takes one policy after another, since its start costs more than most runs do."""
        if idle:
            idle[-1].call_again(name)
            return idle.pop()
        stays = len(self.waiting) > _MAX_YOUNG_RUNS and not is_sandbox_shared()  # narrowing it cannot be undone
        return Task("(several policies)" if stays else name, work, name, stays=stays)

    def _with_room(self, config: Config) -> list[str]:
        """Returns the runs that may start. Remote ones have their own places, so a slow server delays no local one."""

        def is_remote(name: str) -> bool:
            return name in config.policies and config.policies[name].server is not None

        taken = Counter(is_remote(name) for name, task in self.active.items() if task.age < _YOUNG_SECONDS)
        chosen = []
        for name in self.waiting:
            if taken[place := is_remote(name)] < _MAX_YOUNG_RUNS:
                taken[place] += 1
                chosen.append(name)
        return chosen

    def _record_failure(self, work: ScheduledWork, name: str, started: float, ending: str) -> Run:
        """Records a run that could not record itself."""
        run = Run(started, max(time.time() - started, 0), work.execute, int(Status.FAILED), problem=f"the run {ending}")
        for warning in (*record_run(work.config.settings.state_dir, name, run), *update_metrics(work.config, None)):
            self._complain(warning)
        return run
