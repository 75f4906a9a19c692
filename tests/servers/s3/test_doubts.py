import re
import time

import pytest

from tests.servers.s3.backups import DAYS, KEEP_TWO, PARTS, date_everything, trees
from tests.support.health import METRICS, problems
from tests.support.world import DAY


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


@pytest.mark.only("minio")
def test_a_marker_in_a_directory_does_not_pass_for_a_new_backup(world, store):
    names = [f"job-{number}" for number in range(1, 7)]
    store.put(*trees(*names), "job-1/.sweeper-keep")

    def as_daily_backups(found):
        moment = time.gmtime(time.time() - (26 - int(found[2])) * DAY)
        return found[1] + time.strftime("%Y-%m-%dT%H:%M:%SZ", moment).encode()

    def redate(request):
        status, body = request.forward()
        return status, re.sub(rb"(job-(\d)[^<]*(?<!keep)</Key><LastModified>)[^<]*", as_daily_backups, body)

    store.proxy.hook = redate
    store.policy('max_age = "7d"', settings=METRICS)
    assert (world.sweep(code=None).names("DELETED"), problems(world)) == ([], {"producer-stopped"})
    assert store.names() == sorted(["job-1/.sweeper-keep", *trees(*names)])
