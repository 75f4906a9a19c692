"""One command lists `state_dir` again only once another has begun a journal."""

from sweeper.linux.stopping import Stop
from sweeper.records.journal import Journal, JournalWatch, journal_path
from sweeper.records.locks import Locks


def test_a_journal_that_another_run_begins_meanwhile_is_found(tmp_path):
    watch = JournalWatch(str(tmp_path))
    assert not watch.finds_any()
    locks = Locks(str(tmp_path), Stop())
    assert not watch.finds_any()
    journal = Journal.begin(journal_path(str(tmp_path), "ab", "cd", 1), {}, [])
    JournalWatch(str(tmp_path)).announce(locks)
    watch.announce(locks)  # a journal of its own does not hide that one
    locks.close()
    assert watch.finds_any() and watch.finds_any()
    journal.close(remove=True)
    assert not watch.finds_any()


def test_the_directory_is_not_listed_again_until_then(tmp_path):
    watch, locks = JournalWatch(str(tmp_path)), Locks(str(tmp_path), Stop())
    assert not watch.finds_any()
    (tmp_path / "journal-ab-cd-1.jsonl.damaged").touch()
    watch.announce(locks)
    locks.close()
    assert not watch.finds_any() and JournalWatch(str(tmp_path)).finds_any()
    watch.forget()
    assert watch.finds_any()
