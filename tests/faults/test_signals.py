"""A termination signal ends a run between two items, with its log whole."""

import os
import signal

import pytest

from sweeper.records.journal import read_journal
from tests.faults import forked, moments
from tests.support import seams

MOMENTS = {
    "in the scan": lambda action: forked.before(seams.walking, action),
    "after the scan": moments.after_the_scan,
    "between batches": lambda action: moments.before_logging(2, action),
    "inside a tree": moments.inside_a_tree,
}


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_to_the_whole_group_leaves_nothing_to_recover(world, estate, number, moment):
    ran = forked.run(world, "--execute", code=1, patches=[MOMENTS[moment](lambda: os.killpg(0, number))])
    assert "stopped by a signal" in ran.out
    assert ran.footer.startswith(f"Done. deleted={len(estate.gone())} ") and world.audit().endswith(ran.footer + "\n")
    estate.check_log()
    assert len(estate.gone()) < len(estate.doomed)
    # A closed journal may stay, to name the directories that the next run is to prune.
    assert all(read_journal(str(path)).closed for path in estate.journals())

    assert "inferred" not in forked.run(world, "--execute").out
    estate.check_swept()
