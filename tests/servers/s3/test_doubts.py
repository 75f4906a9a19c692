import pytest

from tests.servers.s3.backups import DAYS, KEEP_TWO, PARTS, date_everything, trees
from tests.support.health import METRICS, problems


def test_empty_objects_push_out_no_good_one_until_they_are_approved(world, store):
    store.put(*DAYS[:3], body=b"x" * 20_000)
    store.put(*DAYS[3:], body=b"")
    store.policy('name_format = "db-%Y%m%d"\nkeep_last = 2', settings=METRICS)
    world.sweep(code=None)
    assert (store.names(), problems(world)) == (DAYS[1:], {"bad-item"})
    world.run("approve", "p", "--yes")
    world.sweep()
    assert (store.names(), problems(world)) == (DAYS[3:], set())


def test_each_database_keeps_its_own_dumps(world, store):
    names = [f"{day}-{database}" for day in DAYS for database in ("crm", "shop")]
    store.put(*names)
    for more, expected in (("", {"mixed-series"}), ('group_by = "shape"', set())):
        store.policy(f'name_format = "db-%Y%m%d-*"\nkeep_daily = 2\n{more}', settings=METRICS)
        world.sweep(code=None)
        assert (store.names(), problems(world)) == (names[-4:], expected)


@pytest.mark.only("minio")
@pytest.mark.parametrize(("parts", "body"), [(PARTS[:2], b"x" * 100), (PARTS, b"x")], ids=["fewer", "smaller"])
def test_a_directory_that_is_still_being_uploaded_fills_no_slot(world, store, parts, body):
    store.put(*trees(*DAYS[:3]), body=b"x" * 10)
    store.put(*(f"{DAYS[3]}/{part}" for part in parts), body=body)
    store.policy(KEEP_TWO, settings=METRICS)
    assert (world.sweep().names("DELETED"), problems(world)) == (DAYS[:1], set())
    store.put(*trees(DAYS[3]), body=b"x" * 10)
    assert (world.sweep().names("DELETED"), store.names()) == (DAYS[1:2], trees(*DAYS[2:4]))


@pytest.mark.only("minio")
def test_a_smaller_directory_counts_once_its_upload_has_long_ended(world, store):
    store.put(*trees(*DAYS[:2]), f"{DAYS[2]}/a.bin")
    store.policy(KEEP_TWO)
    assert world.run().names("DRY-RUN would delete") == []
    date_everything(store, hours_ago=7)
    assert world.run().names("DRY-RUN would delete") == DAYS[:1]
