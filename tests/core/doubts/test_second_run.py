"""What a doubt has kept must survive the next run, which sees only what is left."""

import pytest

from tests.support.series import NOW, Entry, names, nightly, outcome

LOG = [Entry("backup.log", NOW)]


@pytest.mark.parametrize(
    ("producers", "strays", "each"),
    [
        ([nightly("db-%Y%m%d.sql", range(1, 6)), nightly("web-%Y%m%d.tar", range(2, 7))], [], 2),
        ([nightly("web1-#.tar", range(1, 6)), nightly("web2-#.tar", range(1, 6), late=60)], [], 2),
        ([nightly("build-#.tar", range(1, 6))], LOG, 2),
        # Here one is enough to show it.
        ([nightly("db-%Y%m%d.sql", range(1, 6)), nightly("web-%Y%m%d.tar", range(1, 6))], [], 1),
        ([nightly("db-%Y%m%d.sql", range(1, 6))], LOG, 1),
    ],
)
def test_a_second_run_takes_no_producers_last_item(producers, strays, each):
    entries = [entry for its_entries in (*producers, strays) for entry in its_entries]
    gone = outcome(entries, keep_last=1).goes
    assert gone == names(*(its_entries[each:] for its_entries in producers))
    assert not outcome([entry for entry in entries if entry.name not in gone], keep_last=1).goes
