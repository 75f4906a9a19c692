"""Excludes, keep markers and holds reach as far in a bucket as on a disk."""

import pytest

from tests.servers.s3.backups import DAYS, KEEP_TWO
from tests.support.health import METRICS, problems


@pytest.mark.only("minio")
@pytest.mark.parametrize(
    ("keys", "name", "stays", "found"),
    [
        ('keep_marker = "KEEP"', ".sweeper-keep", True, set()),
        ('keep_marker = "{name}.keep"', ".sweeper-keep", True, set()),
        ('keep_marker = "KEEP"', "keep", True, {"near-miss"}),
        ('exclude = "**/*.pem"', "KEY.PEM", True, {"near-miss"}),
        (f'exclude = "{DAYS[0].upper()}"', "x", True, {"near-miss"}),
        ('exclude = "*.pem"', "key.pem", False, set()),
    ],
)
def test_what_keeps_a_prefix(world, store, keys, name, stays, found):
    store.put(path := f"{DAYS[0]}/{name}", *(kept := [f"{day}/dump" for day in DAYS[3:]]), f"{DAYS[1]}/dump")
    store.policy(KEEP_TWO + keys, settings=METRICS)
    world.sweep()
    assert (store.names(), problems(world)) == ([path, *kept] if stays else kept, found)


@pytest.mark.only("minio")
def test_a_marker_that_misspells_its_object_keeps_it(world, store):
    store.put(*DAYS, marker := f"{DAYS[0].upper()}.keep")
    store.policy(KEEP_TWO + 'keep_marker = "{name}.keep"', settings=METRICS)
    world.sweep()
    assert (store.names(), problems(world)) == ([marker, DAYS[0], *DAYS[3:]], {"near-miss"})


@pytest.mark.only("minio")
def test_a_hold_on_a_mistyped_key_fails(world, store):
    store.put(*DAYS, "notes.txt")
    store.policy(KEEP_TWO)
    world.run("hold", store.url, f"{store.url}/{DAYS[0]}", f"{store.url}/notes.txt")
    assert "does not exist" in world.run("hold", f"{store.url}/typo", code=1).err
    assert "is in no policy's" in world.run("hold", f"s3://{store.bucket}x/db", code=1).err
    assert len(world.run("hold", "--list", "--json").json()["holds"]) == 3
    world.run("hold", "--force", f"{store.url}/later")


@pytest.mark.only("minio")
@pytest.mark.parametrize(
    ("ours", "theirs", "stay"),
    [
        ("", 'match = "*[12]"\nmax_age = "9999d"', [0, 1, 3, 4]),
        ('match = "db-*[1-5]"', 'max_age = "9999d"\nkeep_first = 1', [0, 3, 4]),
        ("", 'match = "*/dump"\nmax_age = "9999d"\nkeep_first = 1', [0, 3, 4]),
    ],
)
def test_another_policy_keeps_its_objects(world, store, ours, theirs, stay):
    store.put(*(f"{day}/dump" for day in DAYS))
    dated = "" if "/" in theirs else 'name_format = "db-%Y%m%d"\n'
    store.policy(KEEP_TWO + ours, store.table(dated + theirs, "q"))
    world.sweep("-p", "p")
    assert store.names() == [f"{DAYS[day]}/dump" for day in stay]


@pytest.mark.only("minio")
@pytest.mark.parametrize(
    ("theirs", "name", "reason"),
    [
        ("", "logs", None),
        ('valid_marker = "logs"', "logs", "the valid_marker of q"),
        ('valid_marker = "logs/done"', "logs/done", "the valid_marker of q"),
        ('exclude = "*/logs"', "logs", "q excludes it"),
        ('exclude = "**/*.pem"', "logs/key.pem", "q keeps"),
        ('keep_marker = "KEEP"', "logs/KEEP", "q keeps"),
        ('keep_marker = "logs"', "logs", "a keep marker of q"),
        (f'require_file = "{DAYS[0]}/logs"', "logs", "the require_file of q"),
        ('age_from = "mtime"', "logs", "q dates"),
    ],
)
def test_nothing_goes_by_which_another_policy_judges_the_item_around_it(world, store, theirs, name, reason):
    store.put(dump := f"{DAYS[0]}/dump", path := f"{DAYS[0]}/{name}")
    outer = store.table(f'name_format = "db-%Y%m%d"\nmax_age = "9999d"\nmin_keep = 0\n{theirs}', "q")
    store.policy('match = "*/logs"\nmax_age = "1h"\nmin_keep = 0', outer)
    ran = world.run("run", "-p", "p", "--now", "2100-01-01")
    assert ran.names(f"SKIPPED (policy: {reason}" if reason else "DRY-RUN would delete") == ["logs"], ran.out
    assert store.names() == [dump, path]


@pytest.mark.only("minio")
@pytest.mark.parametrize(("dump", "stay"), [(1, ["b", "c"]), (5, ["c"]), (10, [])])
@pytest.mark.parametrize("lies_in_the_item", [False, True])
def test_another_policys_item_keeps_enough_objects_to_stay_valid(world, store, dump, stay, lies_in_the_item):
    store.put(f"{DAYS[0]}/dump", body=b"x" * dump)
    store.put(*(f"{DAYS[0]}/logs/{name}" for name in "abc"), body=b"x" * 6)
    outer = store.table('name_format = "db-%Y%m%d"\nmax_age = "99999d"\nmin_keep = 0\nvalid_min_size = "10B"', "q")
    root, match = (f"{store.url}/{DAYS[0]}/logs", "*") if lies_in_the_item else (None, "*/logs/*")
    store.policy(f'match = "{match}"\nmax_age = "1h"\nmin_keep = 0', outer, root=root)
    ran = world.run("run", "-p", "p", "--now", "2100-01-01")
    assert ran.names("SKIPPED (policy: without it") == stay, ran.out
    assert ran.names("DRY-RUN would delete") + stay == ["a", "b", "c"]
