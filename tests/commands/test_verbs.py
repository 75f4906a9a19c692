"""The views count by verb: expiring trash is no rotation, and a move to the trash is no deletion."""

import sweeper
from tests.support.trash import trash_reports
from tests.support.world import DAY


def test_expiry_and_moves_to_the_trash_have_their_own_words(world):
    trash_reports(world, count=3)
    later = ("--now", "2099-01-01")
    world.file("data/newest", -80 * 365 * DAY)
    world.file("data/newer", -DAY / 2)
    found = world.run("scan", "--json", *later).json()["policies"]["p"]
    counts = [found[key] for key in ("would_delete", "would_trash", "would_expire", "would_rotate", "skipped")]
    assert counts == [0, 1, 3, 0, 0]
    shown = world.run("scan", *later).out
    assert "3 items would be deleted from the trash" in shown
    assert "3 to expire, 1 to trash" in shown
    assert "rotate" not in shown


def test_the_question_and_the_records_name_the_trash(world):
    world.policy('max_age = "1d"\ntrash = "7d"', 'metrics_file = "@/sweeper.prom"')
    world.file("data/new")
    world.file("data/old", 2 * DAY)
    ran = world.run("purge", "--execute", answer="y\n")
    assert "p: move 1 item to the trash? [y/N]" in ran.out + ran.err
    assert "1 trashed" in ran.out
    assert 'sweeper_last_trashed_items{policy="p"} 1\n' in (world / "sweeper.prom").read_text()
    assert "deleted 0, trashed 1, skipped 0" in world.run("status", "--verbose").out
    world.file("data/older", 3 * DAY)
    result = sweeper.run(sweeper.load_config(world.config_file)).policies["p"]
    assert (result.deleted, result.trashed, result.skipped) == (0, 1, 0)
