"""Small things that an operator meets on the first day."""

import pytest

from tests.support.terminal import as_seen, on_terminal
from tests.support.world import DAY

RULES = 'max_age = "7d"\nmin_keep = 0\n'


@pytest.mark.parametrize(("now", "due"), [("+1d", []), ("+3d", ["a"]), ("tomorrow", []), ("1 May 2990", ["a"])])
def test_now_reads_what_the_other_options_read(world, now, due):
    world.policy(RULES)
    world.file("data/a", 5 * DAY)
    assert world.run("--now", now).names("DRY-RUN would delete") == due


def test_opting_out_of_a_default_trash_waits_for_approval(world):
    config = f'[defaults]\ntrash = "7d"\ntrash_dir = "@/bin"\n[policy.p]\nroot = "@/data"\n{RULES}'
    world.tests_edits = True
    (world / "bin").mkdir()
    world.file("data/new")
    world.config(config)
    world.sweep()
    world.file("data/old", 30 * DAY)
    world.config(config + "trash = false")
    assert world.sweep().names("SKIPPED (rule-change)") == ["old"]
    world.run("approve", "p", "--yes")
    assert world.sweep().names("DELETED") == ["old"]
    assert (world.names(), world.files("bin")) == (["new"], [])


@pytest.mark.parametrize(
    ("file", "link", "code"),
    [(".keep", None, 0), ("README", None, 0), (".keep", "r-1", 3), ("r-1/x", None, 3), ("20260101/x", None, 3)],
)
def test_only_an_application_with_no_release_and_no_link_is_new(world, file, link, code):
    world.policy(RULES + 'root = "@/apps/*/releases"\nmatch = "r-*"\ncurrent = "{root}/../current"')
    for name in ("r-1", "r-2"):
        world.tree(f"apps/old/releases/{name}", 30 * DAY)
    world.link("apps/old/current", "releases/r-2")
    world.file(f"apps/new/releases/{file}")
    world.age("apps/new/releases", 30 * DAY)
    if link:
        world.link("apps/new/current", f"releases/{link}")
    world.sweep(code=code)
    assert (world.names("apps/old/releases"), world.files("apps/new/releases")) == (["r-2"], [file])


def test_a_config_in_the_current_directory_is_pointed_out(world):
    world.file("sweeper.toml")
    patch = "os.environ.pop('SWEEPER_CONFIG', 0); seams.default_config_file.set(lambda: 'no')"
    assert "pass -c ./sweeper.toml" in world.run("check", patch=patch, code=2).err


@pytest.mark.parametrize(
    ("keys", "hint"),
    [('match = "*.log"', "*/*.log"), ('type = "file"', "*/*"), ('match = "*.log"\ntype = "dir"', None), ("", None)],
)
def test_check_says_when_match_would_select_one_level_down(world, keys, hint):
    world.policy(RULES + keys)
    world.file("data/web/a.log")
    text = world.run("check").out
    assert f'write match = "{hint}"' in text if hint else "one level down" not in text


def test_a_quiet_log_is_quiet_and_failures_can_be_asked_for(world):
    world.policy(RULES + 'current = "@/live"')
    world.file("data/old", 30 * DAY)
    world.link("live", world.file("data/new"))
    assert world.sweep().names("DELETED") == ["old"]
    assert world.run("log", "--quiet").out == ""
    (world / "live").unlink()
    world.sweep(code=3)
    assert world.run("log", "--quiet").out == ""
    text = world.run("log", "--failures").out
    assert ("ABORT (current)" in text, "DELETED" in text) == (True, False)


def test_log_and_explain_say_who_restored_and_who_emptied_the_trash(world):
    world.policy(RULES + 'trash = "7d"')
    world.file("data/back", 30 * DAY), world.file("data/gone", 30 * DAY), world.file("data/new")
    world.sweep()
    for taken in (world / "state").glob("taken-*"):  # or the sweep's record would answer for the same second
        taken.unlink()
    world.run("restore", "data/back", "--execute")
    [*_, restoring] = (each for each in world.run("log", "--json").json()["runs"] if each["policy"] == "p")
    assert restoring["entries"][0]["action"] == "restored" and restoring["user"]
    (world / "data/back").unlink()
    said = world.run("explain", "data/back", code=1).out
    assert "It was restored at" in said and f"started by {restoring['user']}" in said
    world.run("trash", "--empty", "--execute")
    *_, emptying = world.run("log", "--json").json()["runs"]
    assert (emptying["user"], emptying["entries"][0]["rule"]) == (restoring["user"], "trash --empty")
    assert f"{restoring['user']} deleted it from there" in world.run("explain", "data/gone").out


def test_a_dry_run_ends_with_a_sentence_only_on_a_terminal(world):
    world.policy(RULES)
    world.file("data/old", 30 * DAY)
    footer, _, sentence, _ = as_seen(on_terminal(world, columns=120).out)[-4:]
    assert sentence.startswith("This was a dry run, so nothing was deleted. With --execute it would delete 1 item")
    assert world.run().out.splitlines()[-1] == footer
    assert "dry run" not in on_terminal(world, "--execute").out
