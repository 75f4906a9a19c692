"""Times whole commands, in alternation."""

import contextlib
import resource
import statistics
import subprocess
import time
from dataclasses import dataclass, field

import psutil


@dataclass
class Timing:
    seconds: list = field(default_factory=list)

    @property
    def median(self):
        return statistics.median(self.seconds)

    def __str__(self):
        return f"{self.median:.2f} s ({min(self.seconds):.2f}-{max(self.seconds):.2f})"


def cpu_time():
    """Seconds that finished child processes have spent, in user and system mode."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(command, output, clock=time.perf_counter):
    """Standard output goes to the file `output`."""
    with open(output, "wb") as file:
        started = clock()
        subprocess.run(command, stdout=file, check=True)
        return clock() - started


def alternate(commands, rounds, output, before=lambda: None, after=lambda name: None, clock=time.perf_counter):
    """Each round starts with another command."""
    timings = {name: Timing() for name in commands}
    names = list(commands)
    for number in range(rounds):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            before()
            timings[name].seconds.append(timed(commands[name], output, clock))
            after(name)
    return timings


def peak_pss(command):
    """Bytes, summed over the command's processes. Sampling slows it, so this run is never timed."""
    peak = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(
                    peak, sum(each.memory_full_info().pss for each in (process, *process.children(recursive=True)))
                )
            time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak
