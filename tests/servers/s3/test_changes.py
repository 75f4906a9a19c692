"""What changes after the plan stays."""

import time

import pytest

from tests.servers.s3.backups import DAYS, KEEP_TWO, date_everything, trees
from tests.servers.s3.proxy import error


def test_an_object_that_was_replaced_or_removed_is_skipped(world, store):
    """MinIO ignores the ETag in a delete, and both servers report a missing key as deleted if none is sent."""
    store.put(*DAYS, f"{DAYS[0]}.sha")
    store.policy(KEEP_TWO + 'companions = "{name}.sha"')
    store.after_the_plan(lambda: store.put(DAYS[0], body=b"y") or store.remove(DAYS[1]))
    ran = world.run("--execute")
    assert (ran.names("DELETED"), ran.names("SKIPPED (changed: vanished)")) == ([DAYS[2]], [DAYS[1]])
    assert store.names() == [DAYS[0], f"{DAYS[0]}.sha", *DAYS[3:]]


def test_the_same_bytes_uploaded_again_stay(world, store):
    def upload_again():
        def stamp():
            return store.client.list_objects_v2(Bucket=store.bucket, Prefix=f"db/{DAYS[0]}")["Contents"][0]

        before = stamp()
        while (now := stamp()) == before:  # SeaweedFS lists whole seconds
            time.sleep(0.05)
            store.put(DAYS[0])
        assert now["ETag"] == before["ETag"]

    store.put(*DAYS[:3])
    store.policy(KEEP_TWO)
    store.after_the_plan(upload_again)
    assert world.run("--execute").names("SKIPPED (changed)") == DAYS[:1]
    assert store.names() == DAYS[:3]


@pytest.mark.only("seaweedfs")
@pytest.mark.parametrize("name", ["a", "a\x01"], ids=["in a batch", "alone"])
def test_a_condition_keeps_an_object_that_changes_after_the_second_look(world, store, name):
    store.put(name, "b")
    store.policy('order_by = "name"\nkeep_last = 1')
    store.proxy.once(lambda request: request.is_delete, lambda request: store.put(name, body=b"new"))
    assert world.run("--execute").names("SKIPPED (changed)") == [name]
    assert store.names() == [name, "b"]


@pytest.mark.parametrize(
    ("new", "kept"),
    [(f"{DAYS[0]}/lib/new.bin", DAYS[:1]), (f"{DAYS[1]}/.sweeper-keep", DAYS[1:2]), (".sweeper-keep", DAYS[:3])],
)
def test_a_new_object_or_marker_keeps_a_directory(world, store, new, kept):
    store.put(*trees(*DAYS))
    store.policy(KEEP_TWO)
    store.after_the_plan(lambda: store.put(new))
    assert world.run("--execute").names("SKIPPED") == kept
    assert store.names() == sorted([new, *trees(*kept, *DAYS[3:])])


def test_a_versioned_bucket_loses_no_version_even_under_object_lock(world, store):
    store.bucket += "-locked"
    store.url = f"s3://{store.bucket}/db"
    store.client.create_bucket(Bucket=store.bucket, ObjectLockEnabledForBucket=True)
    store.put(*DAYS[:3], DAYS[0])
    store.client.put_object_legal_hold(Bucket=store.bucket, Key=f"db/{DAYS[0]}", LegalHold={"Status": "ON"})
    store.policy(KEEP_TWO)
    assert "freed_bytes=0 " in world.run().out
    ran = world.run("--execute")
    assert "a delete only adds a marker and frees nothing" in ran.out and "freed_bytes=0 " in ran.out
    versions = store.client.list_object_versions(Bucket=store.bucket)
    assert (store.names(), len(versions["Versions"]), len(versions["DeleteMarkers"])) == (DAYS[1:3], 4, 1)
    assert not [each for each in store.proxy.requests if b"versionid" in (each.path.encode() + each.body).lower()]


def test_an_object_from_before_versioning_is_logged_only_if_it_goes(world, store, server):
    store.put(*DAYS[:3])
    store.versioning("Enabled")
    store.policy(KEEP_TWO)
    ran = world.run("--execute", code=None)
    if server == "minio":
        assert (ran.code, ran.names("DELETED"), store.names()) == (0, DAYS[:1], DAYS[1:3])
    else:
        assert (ran.code, ran.names("FAILED (the server still lists it"), store.names()) == (1, DAYS[:1], DAYS[:3])


def versions_left(store):
    return sorted(each["Key"][3:] for each in store.client.list_object_versions(Bucket=store.bucket)["Versions"])


def test_with_versioning_suspended_only_a_key_with_a_null_version_among_others_stays(world, store):
    null_beneath, null_on_top, versioned, plain, newest = DAYS
    store.put(null_beneath)
    store.versioning("Enabled")
    store.put(null_beneath, null_on_top, versioned)
    store.versioning("Suspended")
    store.put(null_on_top, plain, newest)
    store.policy('name_format = "db-%Y%m%d"\nkeep_last = 1')
    assert "freed_bytes=1 " in world.run().out
    ran = world.run("--execute")
    assert (ran.names("DELETED"), ran.names("SKIPPED (version")) == ([versioned, plain], DAYS[:2])
    assert "is final" in ran.out and "freed_bytes=1 " in ran.out
    assert versions_left(store) == sorted([*DAYS[:2] * 2, versioned, newest])


@pytest.mark.only("minio")
def test_suspended_versioning_aborts_if_the_versions_cannot_be_listed(world, store):
    store.versioning("Suspended")
    store.put(*DAYS)
    store.policy(KEEP_TWO)
    store.proxy.hook = lambda request: error(403, "AccessDenied") if "?versions" in request.path else None
    assert "allow s3:ListBucketVersions" in world.run("--execute", code=3).out
    assert store.names() == DAYS


@pytest.mark.only("minio")
@pytest.mark.parametrize(
    ("excluded", "words", "left"),
    [
        ("db/", "so a delete is final", ["c/x"]),
        ("*/b", "a delete beneath */b is final", ["a/x", "c/x"]),
        ("other/", "only adds a marker", ["a/x", "b/x", "c/x"]),
    ],
)
def test_a_prefix_that_is_excluded_from_versioning_is_not_said_to_keep_versions(world, store, excluded, words, left):
    def exclude(params, **_):
        extension = f"</Status><ExcludedPrefixes><Prefix>{excluded}</Prefix></ExcludedPrefixes>"
        params["body"] = params["body"].replace(b"</Status>", extension.encode())

    store.client.meta.events.register_first("before-call.s3.PutBucketVersioning", exclude)
    store.versioning("Enabled")
    store.put("a/x", "b/x", "c/x")
    store.policy('order_by = "name"\nkeep_last = 1')
    ran = world.run("--execute")
    assert words in ran.out and f"freed_bytes={3 - len(left)} " in ran.out
    assert (store.names(), versions_left(store)) == (["c/x"], left)


def upload_in_parts(store, name):
    where = {"Bucket": store.bucket, "Key": f"db/{name}"}
    where["UploadId"] = store.client.create_multipart_upload(**where)["UploadId"]
    part = {"PartNumber": 1, "ETag": store.client.upload_part(**where, PartNumber=1, Body=b"x")["ETag"]}
    store.client.complete_multipart_upload(**where, MultipartUpload={"Parts": [part]})


@pytest.mark.only("minio")
def test_min_age_allows_a_day_for_an_upload_in_parts(world, store):
    store.put("whole")
    upload_in_parts(store, "parts"), upload_in_parts(store, "tree/parts")
    store.policy('max_age = "1h"\nmin_age = "1h"\nmin_keep = 0')
    date_everything(store, hours_ago=24)
    ran = world.run("--execute")
    assert (ran.names("SKIPPED (upload"), store.names()) == (["parts", "tree"], ["parts", "tree/parts"])
    date_everything(store, hours_ago=26)
    assert (world.run("--execute").names("DELETED"), store.names()) == (["parts", "tree"], [])


@pytest.mark.only("minio")
def test_an_upload_that_ends_after_the_plan_stays_although_its_time_is_no_later(world, store):
    store.put("object", "tree/a", "other")
    store.policy('max_age = "1h"\nmin_keep = 0')
    date_everything(store, hours_ago=99)
    redate = store.proxy.hook
    store.after_the_plan(lambda: upload_in_parts(store, "object") or upload_in_parts(store, "tree/b"))
    upload = store.proxy.hook
    store.proxy.hook = lambda request: upload(request) or redate(request)
    assert world.run("--execute").names("SKIPPED (changed") == ["object", "tree"]
    assert store.names() == ["object", "tree/a", "tree/b"]


@pytest.mark.parametrize("moment", ["before its second look", "before its delete"])
def test_two_hosts_delete_nothing_wrong(world, store, server, moment):
    store.put(*DAYS)
    store.policy(KEEP_TWO)
    text = world.config_file.read_text().replace("/state", "/state-b").replace("audit.log", "b.log")
    elsewhere, others = world.file("b.toml", content=text.encode()), []

    def other_host(*_):
        others.append(world.run("--execute", "--config", elsewhere))

    if moment == "before its delete":
        store.proxy.once(lambda request: request.is_delete, other_host)
    else:
        store.after_the_plan(other_host)
    ran = world.run("--execute")
    assert (others[0].names("DELETED"), store.names()) == (DAYS[:3], DAYS[3:])
    both_claim = (server, moment) == ("minio", "before its delete")
    assert ran.names("DELETED" if both_claim else "SKIPPED (changed: vanished)") == DAYS[:3]


@pytest.mark.only("minio")
def test_a_directory_that_is_written_to_while_it_goes_fills_no_slot(world, store):
    store.put(*trees("a", "b", "c"))
    store.policy("keep_last = 2")
    store.proxy.once(lambda request: request.is_delete, lambda request: store.put("a/late"))
    first, second = world.finish(world.start("--execute")), world.run("--execute")
    assert store.names() == ["a/late", "a/lib/b.bin", *trees("b", "c")]
    assert "half removed: changed" in first.out
    assert (first.names("DELETED"), second.names("SKIPPED (changed: half removed")) == ([], ["a"])
