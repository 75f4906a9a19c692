"""A reader of the output that leaves or stalls."""

import fcntl
import os
import select
import signal
from collections import Counter

import pytest

from tests.faults import forked, moments
from tests.faults.estate import logged
from tests.support import seams
from tests.support.world import targets


class Pipe:
    """As small as the kernel allows, for the run's standard output."""

    def __init__(self, blocking=True):
        self.reader, self._writer = os.pipe()
        fcntl.fcntl(self.reader, fcntl.F_SETPIPE_SZ, 4096)
        os.set_blocking(self._writer, blocking)

    def start(self, world, *arguments, patches=()):
        run = forked.start(world, *arguments, patches=[self._attach, *patches])
        os.close(self._writer)
        return run

    def read(self):
        with open(self.reader) as file:
            return file.read()

    def _attach(self):
        os.dup2(self._writer, 1)
        os.close(self.reader)
        seams.stream_stall_seconds.set(0.2)


@pytest.fixture
def wordy(make_estate):
    return lambda settings="": make_estate(groups=2, files=150, trees=1, settings=f"workers = 1\n{settings}")


def leave_mid_run(world):
    pipe, gate = Pipe(), forked.Gate()
    fcntl.fcntl(pipe.reader, fcntl.F_SETPIPE_SZ, 1 << 18)
    run = pipe.start(world, "--execute", patches=[moments.before_batch(1, gate.hold)])
    with gate:
        os.close(pipe.reader)
    return run.finish()


def test_a_reader_that_leaves_does_not_stop_the_run(world, wordy):
    estate = wordy()
    ran = leave_mid_run(world)
    assert ran.code == 0 and "has them all" in ran.err
    estate.check_swept()


def test_a_reader_that_leaves_stops_a_run_that_has_no_other_record(world, wordy):
    estate = wordy('audit_log = "-"')
    ran = leave_mid_run(world)
    assert ran.code == 1 and "it is the only record" in ran.err
    assert len({os.path.dirname(path) for path in estate.gone()}) <= 1  # the batch that was under way
    estate.check_protected()


@pytest.mark.parametrize("blocking", [True, False])
def test_a_stalled_reader_misses_lines_but_gets_no_part_of_one(world, wordy, blocking):
    estate, pipe, gate = wordy(), Pipe(blocking), forked.Gate()
    run = pipe.start(world, "--execute", patches=[moments.before_batch(1, gate.hold)])
    with gate:
        os.read(pipe.reader, 4096)
    ran = run.finish()
    assert ran.code == 0 and "has them all" in ran.err
    estate.check_swept()
    out = pipe.read()
    assert out.endswith("\n") and set(targets(out, "DELETED")) < set(estate.doomed)


@pytest.mark.parametrize("blocking", [True, False])
def test_a_slow_reader_of_the_only_record_gets_every_line(world, wordy, blocking):
    estate, pipe = wordy('audit_log = "-"'), Pipe(blocking)
    run = pipe.start(world, "--execute")
    select.select([pipe.reader], [], [])
    select.select([], [], [], 1)  # longer than a run with an audit log would wait
    assert Counter(targets(pipe.read(), "DELETED")) == Counter(list(estate.doomed))
    assert run.finish().code == 0


@pytest.mark.parametrize("mode", ["--execute", "--dry-run"])
def test_sigterm_ends_a_run_that_waits_for_its_reader(world, wordy, mode):
    estate, pipe = wordy('audit_log = "-"'), Pipe()
    run = pipe.start(world, mode)
    select.select([pipe.reader], [], [])
    os.kill(run.pid, signal.SIGTERM)
    assert run.finish().code == 1
    assert not estate.gone() and not logged(world)
    os.close(pipe.reader)


def test_closed_standard_descriptors_do_not_end_up_in_the_log(world, estate):
    forked.run(world, "--execute", patches=[lambda: os.closerange(0, 3)])
    estate.check_swept()
    assert (world.state_dir / "lock").read_bytes() == b""
