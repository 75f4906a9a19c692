"""Holds, approval, saved plans, the views and health, on a bucket."""

import time

import pytest

from tests.servers.s3.backups import DAYS, KEEP_TWO, trees
from tests.servers.s3.servers import client_for
from tests.support.health import METRICS, problems


@pytest.mark.only("minio")
def test_holds_on_an_item_on_a_part_and_on_the_bucket(world, store):
    store.put(*trees(*DAYS))
    store.policy(KEEP_TWO)
    assert not world.run("hold", f"{store.url}/{DAYS[0]}/", f"{store.url}/{DAYS[1]}/a.bin").err
    assert "no policy selects" in world.run("hold", "--force", f"{store.url}/typo").err
    assert "It is held" in world.run("explain", f"{store.url}/{DAYS[0]}").out
    assert world.sweep().names("DELETED") == [DAYS[2]]
    world.run("release", "--recursive", store.url)
    world.run("hold", f"S3://{store.bucket}")
    assert world.sweep().names("DELETED") == []
    world.run("release", f"s3://{store.bucket}")
    world.sweep()
    assert store.names() == trees(*DAYS[3:])


@pytest.mark.only("minio")
def test_hold_fails_if_a_request_under_way_takes_the_object(world, store):
    store.put(*DAYS)
    store.policy(KEEP_TWO)
    holds = []

    def place(request):
        holds.append(world.start("hold", f"{store.url}/{DAYS[0]}", f"{store.url}/{DAYS[4]}"))
        while "HELD" not in world.audit():
            time.sleep(0.01)

    store.proxy.once(lambda request: request.is_delete, place)
    world.run("--execute")
    ran = world.finish(holds[0])
    assert (ran.code, store.names()) == (1, DAYS[3:])
    assert (f"{DAYS[0]} may have gone before the hold took effect" in ran.err, DAYS[4] in ran.err) == (True, False)


@pytest.mark.only("seaweedfs")
def test_an_edit_waits_for_approval(world, store):
    store.put(*DAYS)
    store.policy(KEEP_TWO.replace("2", "4") + 'on_change = "confirm"')
    world.run("--execute")
    store.policy(KEEP_TWO + 'on_change = "confirm"')
    assert world.run("--execute", code=None).names("SKIPPED (rule-change") == DAYS[1:3]
    world.run("approve", "p", "--yes")
    world.run("--execute")
    assert store.names() == DAYS[3:]


@pytest.mark.only("minio")
def test_a_new_endpoint_takes_nothing_until_it_is_approved(world, store, endpoint_of):
    mirror = client_for(endpoint := endpoint_of("seaweedfs"))
    mirror.create_bucket(Bucket=store.bucket)
    for name in DAYS:
        mirror.put_object(Bucket=store.bucket, Key=f"db/{name}", Body=b"x")

    def mirrored():
        return [each["Key"].removeprefix("db/") for each in mirror.list_objects_v2(Bucket=store.bucket)["Contents"]]

    store.put(*DAYS[3:])
    store.policy(KEEP_TWO + 'on_change = "confirm"')
    world.run("--execute")
    store.put(*DAYS[:3])
    store.policy(KEEP_TWO + 'on_change = "confirm"', endpoint=endpoint)
    world.run("--execute")
    assert mirrored() == DAYS
    world.run("approve", "p", "--yes")
    world.run("--execute")
    assert (mirrored(), store.names()) == (DAYS[3:], DAYS)


@pytest.mark.only("minio")
def test_a_saved_plan_takes_only_what_is_unchanged(world, store):
    store.put(*DAYS[:4])
    store.policy(KEEP_TWO)
    world.run("scan", "--save", world / "plan.json")
    store.put(DAYS[0], DAYS[4])
    world.run("apply", world / "plan.json", "--execute", code=None)
    assert store.names() == [DAYS[0], *DAYS[2:]]


@pytest.mark.only("seaweedfs")
def test_what_a_review_policy_selects_stays(world, store):
    store.put(*trees(*DAYS))
    store.policy(
        KEEP_TWO, store.table("keep_last = 9\nreview = true\nmissing_ok = true", "r", f"{store.url}/{DAYS[0]}")
    )
    assert world.run("--execute", "--policy", "p").names("SKIPPED (review") == DAYS[:1]
    assert store.names() == trees(DAYS[0], *DAYS[3:])


@pytest.mark.only("seaweedfs")
def test_the_views(world, store):
    store.put(*trees(*DAYS), "notes.txt")
    store.policy(KEEP_TWO)

    def verdict(name):
        return world.run("explain", "--json", f"{store.url}/{name}", code=None).json()["verdict"]

    assert f"{store.url}/{DAYS[0]}" in world.run("scan", "--json").out
    assert "notes.txt" in world.run("scan", "--all").out
    assert store.url in world.run("status", "--verbose").out
    assert store.url in world.run("check").out
    world.run("forecast")
    world.run("footprint")
    asked = [f"{DAYS[0]}/a.bin", DAYS[4], "notes.txt", ""]
    assert list(map(verdict, asked)) == ["would go", "stays", "not selected", "holds items"]
    world.run("--execute")
    assert verdict(f"{DAYS[0]}/a.bin") == "deleted"
    for path in (f"{store.url}/{DAYS[0]}", f"{store.url}/*01"):
        shown = world.run("log", "--path", path).out
        assert (DAYS[0] in shown, DAYS[1] in shown) == (True, False)


@pytest.mark.only("minio")
def test_health(world, store):
    store.put(*DAYS, ".sweeper-keep")
    store.policy(KEEP_TWO + 'expect_every = "1d"', settings=METRICS)
    world.run("--execute", code=None)
    assert problems(world) == {"producer-stopped", "marker-holds-all"}
    store.policy('name_format = "typo-%Y"\nkeep_last = 1', settings=METRICS)
    world.run("--execute", code=None)
    assert problems(world) == {"nothing-selected"}
    assert store.names() == [".sweeper-keep", *DAYS]


@pytest.mark.only("minio")
def test_max_rate_also_paces_the_objects_of_a_directory(world, store):
    store.put(*(f"{DAYS[0]}/{number}" for number in range(25)), *DAYS[1:3])
    store.policy(KEEP_TWO + 'max_rate = "20/s"')
    world.run("--execute")
    assert [each.body.count(b"<Key>") for each in store.proxy.requests if each.is_delete] == [10, 10, 4, 1]
    assert store.names() == DAYS[1:3]


@pytest.mark.only("minio")
def test_another_policys_marker_on_the_whole_root_is_a_problem(world, store):
    store.put(*DAYS, "KEEP")
    store.policy(KEEP_TWO, store.table(KEEP_TWO + 'keep_marker = "KEEP"', name="q"), settings=METRICS)
    assert f"{store.url}/KEEP; remove it" in world.run("--execute", "-p", "p").out
    assert (problems(world), store.names()) == ({"marker-holds-all"}, ["KEEP", *DAYS])
