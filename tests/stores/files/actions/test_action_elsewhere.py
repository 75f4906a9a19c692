"""How `action` meets the config, the views, the approval of edits, saved plans and the verifier."""

import gzip

import pytest

from sweeper.config.load import load_config
from sweeper.errors import ConfigError
from tests.support.fates import COMPRESS, MOVE
from tests.support.recipes import use_recipe
from tests.support.world import DAY

ACTIONS = pytest.mark.parametrize(
    ("keys", "verb", "past", "place"),
    [(COMPRESS, "compress", "compressed", "data/old.gz"), (MOVE, "move", "moved", "archive/old")],
    ids=["compress", "move"],
)


@pytest.fixture(autouse=True)
def _items(world):
    world.file("data/old", 3 * DAY), world.file("data/new"), (world / "archive").mkdir()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('max_age = "1d"\naction = "move"', "say where items go"),
        ('max_age = "1d"\nmove_to = "@/archive"', "would delete its items, not move them"),
        (COMPRESS + 'move_to = "@/archive"', "would compress its items, not move them"),
        (COMPRESS + 'move_to_require_file = "x"', "not move them"),
        (COMPRESS + 'type = "dir"', "only regular files"),
        (COMPRESS + 'preset = "sandboxes"', "only regular files"),
        (COMPRESS + 'companions = "{name}.sum"', "exclude them instead"),
        (COMPRESS + 'min_free = "1GB"', "not known beforehand"),
        (COMPRESS + "prune_empty_dirs = true", "empties no directory"),
        (COMPRESS + 'trash = "1d"', "nothing is deleted"),
        (MOVE + 'trash = "1d"', "nothing is deleted"),
        (MOVE + 'type = "empty_dir"', "only ever removed"),
        (MOVE + 'kind = "worktrees"', "does not apply to this kind"),
        ('max_age = "1d"\naction = "zip"', "not one of delete, compress, move"),
        ('max_age = "1d"\ncompress = true', "'action'"),
        ('max_age = "1d"\n[defaults]\naction = "compress"', "cannot be a default"),
    ],
)
def test_keys_that_make_no_sense_together_are_refused(world, keys, message):
    world.policy(keys)
    with pytest.raises(ConfigError, match=message):
        load_config(str(world.config_file))


@ACTIONS
def test_the_views_and_records_name_the_action(world, keys, verb, past, place):
    world.policy(keys + '[defaults]\ntrash = "7d"', 'metrics_file = "@/sweeper.prom"')
    found = world.run("scan", "--json").json()["policies"]["p"]
    assert (found[f"would_{verb}"], found["would_delete"], found["items"][0]["action"]) == (1, 0, verb)
    assert f"1 of 2 items would be {past}" in world.run("scan").out
    assert f"1 item to {verb}" in world.run("footprint").err
    assert f"what expires is {past}" in world.run("forecast", "--verbose").out
    explained = world.run("explain", "data/old", "--json").json()
    assert explained["verdict"] == f"would be {past}"
    assert explained["policies"]["p"]["explanation"][-1].endswith(f"to {world / place}.")
    ran = world.run("purge", "--execute", answer="y\n")
    assert f"p: {verb} 1 item? [y/N]" in ran.out + ran.err
    assert (world / place).exists()
    assert world.run("explain", "data/old", "--json").json()["verdict"] == past
    assert f"deleted 0, {past} 1, skipped 0" in world.run("status", "--verbose").out
    assert f'sweeper_last_{past}_items{{policy="p"}} 1\n' in (world / "sweeper.prom").read_text()
    (run,) = world.run("log", "--json").json()["runs"]
    assert (run["rules"]["action"], run["counts"][past], run["entries"][0]["action"]) == (verb, 1, past)


@ACTIONS
def test_an_edit_to_deleting_waits_for_approval(world, keys, verb, past, place):
    world.policy(keys + 'on_change = "confirm"')
    world.run("--execute")
    world.file("data/later", 3 * DAY)
    world.policy('max_age = "1d"\nmin_keep = 0\non_change = "confirm"')
    ran = world.run("--execute")
    assert "later" in ran.names("SKIPPED (rule-change")
    assert not ran.targets("DELETED")


@ACTIONS
def test_a_saved_plan_takes_only_what_it_lists_and_only_in_that_way(world, keys, verb, past, place):
    world.policy(keys)
    world.run("scan", "--save", "plan.json")
    world.file("data/later", 3 * DAY)
    world.policy('max_age = "1d"\nmin_keep = 0')
    assert not world.run("apply", "plan.json", "--execute", code=2).targets("DELETED")
    world.policy(keys)
    assert world.run("apply", "plan.json", "--execute").names(past.upper()) == ["old"]
    assert (world / "data/later").exists()


@ACTIONS
def test_the_verifier_stops_a_plan_that_would_delete_instead(world, keys, verb, past, place):
    world.policy(keys)
    patch = "seams.action_batches.set(lambda action, batch: [batch])"
    assert f"although action is {verb}" in world.run("--execute", patch=patch, code=3).targets("ABORT (verify)")[0]
    assert world.names() == ["new", "old"]


def test_the_recipe_compresses_then_moves_then_deletes_by_the_original_age(world):
    use_recipe(world, "compress-logs")
    world.file("mnt/archive/app/.mounted", 900 * DAY)
    ages = {"fresh": 2, "week": 8, "month": 31, "year": 366}
    made = {name: world.file(f"var/log/app/web/{name}.log", days * DAY, name.encode()) for name, days in ages.items()}
    mtimes = {name: path.stat().st_mtime_ns for name, path in made.items()}
    ran = world.run("--execute")
    assert ran.names("COMPRESSED") == ["month.log", "week.log", "year.log"]
    assert (ran.names("MOVED"), ran.names("DELETED")) == (["month.log.gz", "year.log.gz"], ["year.log.gz"])
    assert world.files("var/log/app") == ["web/fresh.log", "web/week.log.gz"]
    assert world.files("mnt/archive/app") == [".mounted", "web/month.log.gz"]
    for name, place in (("week", "var/log/app"), ("month", "mnt/archive/app")):
        path = world / place / f"web/{name}.log.gz"
        assert (gzip.decompress(path.read_bytes()), path.stat().st_mtime_ns) == (name.encode(), mtimes[name])
    again = world.run("--execute")
    assert not [path for word in ("COMPRESSED", "MOVED", "DELETED") for path in again.targets(word)]


@pytest.mark.parametrize(
    ("keys", "beside", "reason"),
    [
        ('valid_min_size = "10KB"', None, "under the valid_min_size of keeper"),
        ('age_from = ["mtime", "ctime"]', None, "keeper ranks it by ctime"),
        ('companions = "{name}.sum"', "db3.sum", "it is a companion in keeper"),
        ('keep_marker = "{name}.keep"', "db3.keep", "its keep marker of keeper would not fit"),
    ],
)
def test_compressing_costs_another_policy_no_item(world, keys, beside, reason):
    count = 2 if beside == "db3.keep" else 3
    world.config(f'[policy.p]\nroot = "@/db"\n{COMPRESS}[policy.keeper]\nroot = "@/db"\nkeep_last = {count}\n{keys}\n')
    for name, days in (("db3", 3), (beside, 1.5), ("db2", 2), ("db0", 0.1)):
        name and world.file(f"db/{name}", days * DAY, b"x" * 50_000)
    ran = world.run("--execute")
    assert reason in ran.out and not ran.targets("DELETED")
    assert {"db0", "db2", "db3"} <= {name.removesuffix(".gz") for name in world.names("db")}


@pytest.mark.parametrize(
    ("keys", "skipped"),
    [
        ('name_format = "{id}.{ext}"\nset_by = "id"', ["1.full", "2.full", "3.full"]),
        ('name_format = "{id:int}.{ext}"\nset_by = "id"', []),
        ('chain_start = "*.full"', ["1.full", "2.full", "3.full"]),
        ('chain_start = "*.full*"', []),
    ],
)
def test_compressing_keeps_the_sets_and_chains_of_another_policy(world, keys, skipped):
    keeper = f'root = "@/db"\nkeep_last = {2 if "set_by" in keys else 3}\n{keys}\n'
    world.config(f'[policy.p]\nroot = "@/db"\n{COMPRESS}[policy.keeper]\n{keeper}')
    for number in (1, 2, 3):
        world.file(f"db/{number}.full", (20 - 4 * number) * DAY)
        world.file(f"db/{number}.zip", (19.5 - 4 * number) * DAY)
    world.file("db/new", content=b"")
    ran = world.run("--execute", "-p", "p")
    assert ran.names("SKIPPED (policy: its new name would change its place") == skipped
    assert len(ran.names("COMPRESSED")) == 3 - len(skipped)
    (world / "db/new").unlink()
    world.sweep("run", "-p", "keeper")
    assert [name.removesuffix(".gz") for name in world.names("db")] == ["2.full", "2.zip", "3.full", "3.zip"]


@pytest.mark.parametrize(("size", "left"), [("10KB", "good"), ("1B", "good.gz")])
def test_compressing_hands_no_file_to_a_policy_for_small_ones(world, size, left):
    stubs = f'root = "@/db"\nsmaller_than = "{size}"\nmax_age = "1h"\nmin_keep = 0\n'
    world.config(f'[policy.p]\nroot = "@/db"\n{COMPRESS}[policy.stubs]\n{stubs}')
    for name, age, length in (("good", 5 * DAY, 500_000), ("stub", DAY / 10, 0), ("new", 0, 50_000)):
        world.file(f"db/{name}", age, bytes(length))
    assert world.sweep().names("DELETED") == ["stub"] and world.names("db") == [left, "new"]


def test_a_policy_for_the_compressed_files_alone_does_not_stop_compressing(world):
    keeper = 'root = "@/data"\nmatch = "*.gz"\nkeep_last = 3\nvalid_min_size = "1B"\nage_from = "ctime"\n'
    world.config(f'[policy.p]\nroot = "@/data"\n{COMPRESS}[policy.keeper]\n{keeper}')
    assert world.run("--execute").names("COMPRESSED") == ["old"]


@ACTIONS
def test_the_advice_does_not_speak_of_deleting(world, keys, verb, past, place):
    world.config(f'[policy.p]\nroot = "@/data"\n{keys}[policy.q]\nroot = "@/data"\nkeep_last = 9\n')
    assert "Nothing was changed. To do it, run:" in world.run("scan").out
    assert "each acts without regard" in world.run("check").out


@pytest.mark.parametrize("keys", ['chain_start = "*.full.tar"', 'companions = "{name}.sum"'])
def test_compressing_takes_no_item_out_of_another_policy_s_ties(world, keys):
    keeper = f'root = "@/db"\nmatch = "*.tar"\nmax_age = "30d"\n{keys}\n'
    world.config(f'[policy.p]\nroot = "@/db"\nmatch = "*.inc.tar"\n{COMPRESS}[policy.keeper]\n{keeper}')
    names = {"1.full.tar": 20, "2.inc.tar": 10, "2.inc.tar.sum": 10, "3.full.tar": 0, "4.inc.tar": 0}
    for name, days in names.items():
        world.file(f"db/{name}", days * DAY)
    assert world.run("--execute", "-p", "p").names("SKIPPED (policy: its new name would") == ["2.inc.tar"]
    assert world.names("db") == list(names)


def test_a_limit_looks_past_an_item_that_cannot_be_moved(world):
    world.config('[policy.p]\nroot = "@/db"\nmax_total_size = "16KiB"\naction = "move"\nmove_to = "@/archive"')
    world.file("archive/f1")
    for number in (1, 2, 3):
        world.file(f"db/f{number}", (9 - number) * DAY, bytes(8192))
    assert "1 item in" in world.run("--execute").out and world.names("db") == ["f1", "f3"]
    assert world.names("archive") == ["f1", "f2"] and "destination-blocked" in world.run("status").out


@pytest.mark.parametrize(("match", "moved"), [("*.inc", []), ("*", ["1.full", "2.inc"])])
def test_moving_takes_another_policy_s_chain_whole_or_not_at_all(world, match, moved):
    mover = f'root = "@/db"\nmatch = "{match}"\nmax_age = "5d"\nmin_keep = 0\naction = "move"\nmove_to = "@/archive"\n'
    world.config(f'[policy.p]\n{mover}[policy.keeper]\nroot = "@/db"\nchain_start = "*.full"\nmax_age = "30d"\n')
    for name, days in {"1.full": 20, "2.inc": 10, "3.full": 2, "4.inc": 1}.items():
        world.file(f"db/{name}", days * DAY)
    world.run("--execute", "-p", "p")
    assert world.names("archive") == moved and len(world.names("db")) == 4 - len(moved)


@pytest.mark.parametrize(
    ("keys", "is_noted"),
    [('exclude = "*.log"', True), ('match = "*.gz"', False), ('exclude = ["*.log", "*.log.gz"]', False)],
)
def test_check_notes_an_exclude_that_a_compressed_file_leaves(world, keys, is_noted):
    world.policy(
        f'action = "compress"\nmax_age = "7d"\nmin_keep = 0\n[policy.q]\nroot = "@/data"\nmax_age = "30d"\n{keys}'
    )
    world.file("data/a.log", 9 * DAY)
    assert ("policy q excludes" in world.run("check").out) is is_noted
    assert "policy q excludes" not in world.sweep().out
    assert world.names() == ["a.log.gz", "new", "old"]


@pytest.mark.parametrize(
    ("wider", "left"),
    [
        ('match = "*"', "a.sql b.sql c.sql"),
        ('match = "*.tar"', "a.sql.gz b.sql.gz c.sql.gz"),
        ('match = "*.gz"', ""),
    ],
    ids=["a wider policy", "an unrelated one", "one for what is compressed"],
)
@pytest.mark.parametrize("floor", [0, 3])
def test_compressing_takes_no_file_from_a_floor_or_leaves_one_to_a_wider_policy(world, wider, left, floor):
    world.policy(
        f'match = "*.sql"\nmax_age = "90d"\nmin_keep = {floor}\n'
        '[policy.zip]\nroot = "@/data"\nmatch = "*.sql"\naction = "compress"\nmax_age = "2d"\nmin_keep = 0\n'
        f'[policy.wide]\nroot = "@/data"\n{wider}\nmax_age = "5d"\nmin_keep = 0'
    )
    for days, name in enumerate("abc", 10):
        world.file(f"data/{name}.sql", days * DAY)
    for name in ("zip", "wide"):
        world.run("-p", name, "--execute", code=None)
    assert [name for name in world.names() if ".sql" in name] == ("a.sql b.sql c.sql" if floor else left).split()
