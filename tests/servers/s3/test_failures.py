"""A server that fails gives one clear line, and nothing is lost."""

import re
import threading
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.servers.s3.backups import DAYS, KEEP_TWO, trees, troubles
from tests.servers.s3.proxy import HANG_UP, error
from tests.servers.s3.servers import KEY, SECRET
from tests.servers.support import free_ports
from tests.support import seams
from tests.support.patches import setting

ONE_TRY = {"AWS_MAX_ATTEMPTS": "1"}
WRONG = "wrong-secret-77aa"


def first_of_two_pages(request):
    status, body = request.forward()
    more = b"<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>"
    return status, body.replace(b"<IsTruncated>false</IsTruncated>", more)


@pytest.mark.only("seaweedfs")
@pytest.mark.parametrize(
    "second_page",
    [
        lambda request: error(500, "InternalError"),
        lambda request: HANG_UP,
        lambda request: (200, b"<html><body>Please log in</body></html>"),
        lambda request: (200, b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"),
        lambda request: (200, b"<ListBucketResult><IsTruncated>True</IsTruncated></ListBucketResult>"),
        lambda request: (200, b"<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>db"),
    ],
    ids=["error", "hang-up", "not a listing", "no token", "True, and no token", "cut short"],
)
def test_a_listing_that_fails_on_a_later_page_deletes_nothing(world, store, second_page):
    store.put(*DAYS)
    store.policy(KEEP_TWO)
    store.proxy.hook = lambda each: (second_page if "continuation-token" in each.path else first_of_two_pages)(each)
    assert len(troubles(world.run("--execute", code=1, env=ONE_TRY))) == 1
    assert store.names() == DAYS


@pytest.mark.only("seaweedfs")
def test_a_listing_is_utf_8_whatever_it_declares(world, store):
    store.put(*DAYS)
    store.policy(KEEP_TWO)
    listed = "<Contents><Key>db/é</Key><LastModified>2020-01-01T00:00:00Z</LastModified><Size>1</Size></Contents>"
    page = f'<?xml version="1.0" encoding="latin1"?><Page><IsTruncated>false</IsTruncated>{listed}</Page>'
    store.proxy.hook = lambda each: (200, page.encode()) if "list-type" in each.path else None
    assert "/db/é" in world.run("scan", "--all").out


def test_wrong_credentials_and_a_missing_bucket(world, store):
    store.put(*DAYS)
    for root, env, advice in [
        (None, {"AWS_SECRET_ACCESS_KEY": WRONG}, "the secret key is wrong"),
        (None, {"AWS_ACCESS_KEY_ID": "nobody"}, "does not know the access key"),
        (None, {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no complete S3 credentials"),
        (None, {"AWS_SESSION_TOKEN": f"{WRONG}\nx"}, "credentials"),
        (None, {"AWS_PROFILE": "absent"}, "no such profile"),
        ("s3://no-such-bucket/db", {}, "the bucket does not exist"),
    ]:
        store.policy(KEEP_TWO, root=root)
        ran = world.run("--execute", code=1, env=env | ONE_TRY)
        assert [advice in line for line in troubles(ran)] == [True], ran.out
        assert WRONG not in ran.out + ran.err + world.audit()
    assert store.names() == DAYS


@pytest.mark.only("minio")
def test_a_dead_and_a_silent_server(world, store):
    store.policy(KEEP_TWO, endpoint=f"http://127.0.0.1:{free_ports()[0]}")
    assert "cannot reach http://127.0.0.1" in "".join(troubles(world.run("--execute", code=1, env=ONE_TRY)))
    store.policy(KEEP_TWO)
    store.proxy.hook = lambda request: store.proxy.released.wait() and HANG_UP
    ran = world.run("--execute", code=1, patch=setting(seams.s3_read_seconds, 1))
    assert ["did not answer within 1 seconds" in line for line in troubles(ran)] == [True]
    assert len(store.proxy.requests) == 1


@pytest.mark.only("minio")
def test_a_credentials_file_is_the_only_source_and_is_never_shown(world, store):
    store.put(*DAYS)
    store.policy(KEEP_TWO + 'credentials_file = "@/aws"\nprofile = "backup"\nregion = "us-east-1"')
    assert "aws cannot be read" in world.run("--execute", code=1).out
    world.file("aws", content=f"[backup]\n{SECRET}\n".encode()).chmod(0o600)
    shown = [world.run("--execute", code=1)]
    assert "is not an AWS credentials file" in shown[0].out
    text = f"\ufeff[backup]\r\nAWS_ACCESS_KEY_ID={KEY}\r\naws_secret_access_key = {SECRET} \r\n"
    world.file("aws", content=text.encode())
    for command in (["--execute", "--json"], ["status", "--json"], ["log", "--json"]):
        shown.append(world.run(*command, env={"AWS_SECRET_ACCESS_KEY": WRONG}))
    assert store.names() == DAYS[3:]
    assert not [ran for ran in shown if SECRET in ran.out + ran.err]


@pytest.mark.only("seaweedfs")
def test_throttling_is_retried_and_each_key_has_its_own_failure(world, store):
    store.put(*DAYS, f"{DAYS[0]}.sha")
    store.policy(KEEP_TWO + 'companions = "{name}.sha"')
    errors = "".join(
        f"<Error><Key>db/{name}</Key><Code>{code}</Code></Error>"
        for name, code in zip(DAYS, ("AccessDenied", "SlowDown", "SlowDown"), strict=False)
    )
    answers = [error(503, "SlowDown"), (200, f"<DeleteResult>{errors}</DeleteResult>".encode())]
    store.proxy.hook = lambda request: answers.pop(0) if request.is_delete and answers else None
    ran = world.run("--execute", code=1)
    assert (ran.names("DELETED"), ran.names("FAILED (AccessDenied")) == (DAYS[1:3], DAYS[:1])
    assert store.names() == [DAYS[0], f"{DAYS[0]}.sha", *DAYS[3:]]


@pytest.mark.only("minio")
def test_a_server_from_before_2025(world, store):
    def as_an_old_server(request):
        if "versioning" in request.path or re.search(rb"<ETag>", request.body):
            return error(501, "NotImplemented")
        return error(400, "MissingContentMD5") if request.is_delete and "Content-MD5" not in request.headers else None

    store.put(*DAYS)
    store.policy(KEEP_TWO)
    store.proxy.hook = as_an_old_server
    assert "does not say whether the bucket" in world.run("--execute").out
    assert store.names() == DAYS[3:]


@pytest.mark.only("minio")
@pytest.mark.parametrize(
    ("is_refused", "answer"),
    [
        (lambda request: b"<ETag>" in request.body, error(400, "MalformedXML")),
        (lambda request: request.method == "POST", error(400, "NotImplemented")),
        (lambda request: request.method == "POST" or "If-Match" in request.headers, (405, b"")),
    ],
    ids=["no conditions", "no bulk delete", "neither"],
)
def test_a_server_with_fewer_ways_to_delete_gets_another_look_first(world, store, is_refused, answer):
    def refuse(request):
        if not is_refused(request):
            return None
        store.put(DAYS[0], body=b"new")
        return answer

    store.put(*DAYS)
    store.policy(KEEP_TWO)
    store.proxy.hook = refuse
    ran = world.run("--execute")
    assert (ran.names("DELETED"), ran.names("SKIPPED (changed")) == (DAYS[1:3], DAYS[:1])
    assert store.names() == [DAYS[0], *DAYS[3:]]


@pytest.mark.only("minio")
def test_a_directory_bucket_is_listed_only_by_whole_directories(world, store):
    def as_a_directory_bucket(request):
        query = parse_qs(urlsplit(request.path).query)
        if "start-after" in query or not query.get("prefix", ["/"])[0].endswith("/"):
            return error(400, "InvalidRequest")
        return mark(request)

    store.put(*"abcdef", *trees("g", "h"), "z")
    store.policy('order_by = "name"\nkeep_last = 1\nkeep_marker = "{name}.keep"\nmatch = "?"')
    store.after_the_plan(lambda: store.put("b.keep") or store.put("c", body=b"new"))
    mark, store.proxy.hook = store.proxy.hook, as_a_directory_bucket
    assert world.run("--execute").names("DELETED") == [*"adefgh"]
    assert store.names() == ["b", "b.keep", "c", "z"]


def test_a_delete_whose_answer_is_lost_is_repeated_and_logged_once(world, store):
    store.put(*DAYS)
    store.policy(KEEP_TWO)
    store.proxy.once(lambda request: request.is_delete, lambda request: request.forward() and HANG_UP)
    assert world.run("--execute").names("DELETED") == DAYS[:3]
    assert store.names() == DAYS[3:]


@pytest.mark.only("minio")
def test_two_batches_learn_at_once_that_the_server_takes_no_conditions(world, store):
    names = [f"{number:02}" for number in range(66)]
    store.put(*(f"{name}/a" for name in names))
    store.policy('order_by = "name"\nkeep_last = 1')
    both = threading.Barrier(2)

    def refuse_conditions(request):
        if b"<ETag>" in request.body:
            both.wait(30)
            return error(501, "NotImplemented")
        return None

    store.proxy.hook = refuse_conditions
    assert (world.run("--execute").names("DELETED"), store.names()) == (names[:65], ["65/a"])
