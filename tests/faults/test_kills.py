"""SIGKILL at any moment costs no line, doubles none, and deletes nothing more."""

import itertools

import pytest

from tests.faults.kills import Killer
from tests.faults.scale import dice, scaled
from tests.support import seams


@pytest.mark.timeout(0)  # each run has its own
def test_random_kills_leave_one_line_for_each_item_that_is_gone(world, report):
    killer, trials = Killer(world), itertools.count()
    while killer.kills.total() < scaled(80, 1000):
        killer.trial(dice("kills", next(trials)))
    report(f"{killer.kills.total()} kills in {next(trials)} trials: {dict(killer.kills)}; {dict(killer.seen)}")
    assert len(+killer.kills) == 3 and len(+killer.seen) == 3


def test_trials_fail_without_the_journal(world):
    killer = Killer(world, [lambda: seams.window_begun.set(lambda self, entries: None)])
    with pytest.raises(AssertionError, match=r"lost line|a remnant is left"):
        for trial in range(50):
            killer.trial(dice("no journal", trial))
