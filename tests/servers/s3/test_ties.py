"""Sets and chains share requests, and still go whole and in order."""

import re

import pytest

from tests.servers.s3.proxy import error
from tests.servers.s3.test_recovery import kill_after_delete
from tests.support import seams
from tests.support.patches import setting
from tests.support.world import targets

pytestmark = pytest.mark.only("minio")
SETS = 'name_format = "db-%Y%m%d.*"\nset_by = "stamp"\nkeep_last = 1'
CHAINS = 'name_format = "db-%Y%m%d.*"\nchain_start = "*.full"\nkeep_last = 1'
PAIRS = [f"db-202001{day:02}.{part}" for day in range(1, 7) for part in ("sql", "tar")]
LINKS = [f"db-202001{day:02}.{'inc' if day % 3 != 1 else 'full'}" for day in range(1, 11)]


def deletes(store):
    """Returns the names in each request that deletes."""
    bodies = (request.body.decode() for request in store.proxy.requests if request.is_delete)
    return [re.findall(r"<Key>db/([^<]*)", body) for body in bodies]


def refuse(store, name):
    """Has the server refuse one key, and delete the others of its request."""

    def answer(request):
        if not request.is_delete or name.encode() not in request.body:
            return None
        keys = re.findall(r"<Key>db/([^<]*)", request.body.decode())
        for each in {*keys} - {name}:
            store.remove(each)
        deleted = "".join(f"<Deleted><Key>db/{each}</Key></Deleted>" for each in keys if each != name)
        refusal = f"<Error><Key>db/{name}</Key><Code>AccessDenied</Code></Error>"
        return 200, f"<DeleteResult>{deleted}{refusal}</DeleteResult>".encode()

    store.proxy.hook = answer


@pytest.mark.parametrize(
    ("keys", "names", "requests"),
    [(SETS, PAIRS, [PAIRS[0:10:2], PAIRS[1:10:2]]), (CHAINS, LINKS, [LINKS[2:9:3], LINKS[1:9:3], LINKS[0:9:3]])],
    ids=["sets", "chains"],
)
def test_a_request_takes_the_next_member_of_each(world, store, keys, names, requests):
    store.put(*names)
    store.policy(keys)
    gone = sorted(name for request in requests for name in request)
    assert store.short(world.sweep().targets("DELETED")) == gone
    assert (deletes(store), store.names()) == (requests, names[len(gone) :])


@pytest.mark.parametrize(
    ("keys", "names", "refused", "skipped", "left"),
    [
        (SETS, PAIRS, PAIRS[2], ("set", PAIRS[3:4]), [*PAIRS[2:4], *PAIRS[10:]]),
        (CHAINS, LINKS, LINKS[4], ("chain", LINKS[3:4]), [*LINKS[3:5], LINKS[9]]),
    ],
    ids=["sets", "chains"],
)
def test_a_refused_member_keeps_what_it_needs_and_nothing_else(world, store, keys, names, refused, skipped, left):
    store.put(*names)
    store.policy(keys)
    refuse(store, refused)
    ran = world.run("--execute", code=1)
    assert (ran.names(f"SKIPPED ({skipped[0]}: {refused} stays)"), store.names()) == (skipped[1], left)


def test_a_changed_member_keeps_the_older_part_of_its_chain(world, store):
    store.put(*LINKS)
    store.policy(CHAINS)
    store.after_the_plan(lambda: store.put(LINKS[4], body=b"new"))
    ran = world.run("--execute")
    assert (ran.names("SKIPPED (changed"), store.names()) == (LINKS[4:5], [*LINKS[3:5], LINKS[9]])


def test_the_rest_of_a_long_chain_is_looked_at_again(world, store):
    store.put(*LINKS)
    store.policy(CHAINS)
    store.proxy.once(lambda request: request.is_delete, lambda request: store.put(".sweeper-keep"))
    ran = world.run("--execute", patch=setting(seams.s3_tied_seconds, 0))
    assert ran.names("DELETED") == LINKS[2:9:3]
    assert store.names() == [".sweeper-keep", *(name for name in LINKS if name not in LINKS[2:9:3])]


def test_a_signal_leaves_no_half_of_a_set(world, store):
    store.put(*PAIRS)
    store.policy(SETS)
    store.proxy.once(lambda request: request.is_delete, lambda request: process.terminate())
    process = world.start("--execute")
    assert (world.finish(process).names("DELETED"), store.names()) == (PAIRS[:10], PAIRS[10:])


def test_a_lost_answer_leaves_each_chain_its_older_part_and_the_next_run_logs_the_rest(world, store):
    store.put(*LINKS)
    store.policy(CHAINS)
    store.proxy.hook = lambda request: error(500, "InternalError") if LINKS[1].encode() in request.body else None
    world.env["AWS_MAX_ATTEMPTS"] = "1"
    world.run("--execute", code=1)
    assert store.names() == [name for name in LINKS if name not in LINKS[2:9:3]]
    store.proxy.hook = lambda request: None
    world.run("--execute")
    assert (store.short(targets(world.audit(), "DELETED")), store.names()) == (LINKS[:9], LINKS[9:])


def test_the_sets_that_a_kill_has_split_fill_no_slot_and_are_finished(world, store):
    store.put(*PAIRS)
    store.policy(SETS)
    kill_after_delete(world, store)
    assert store.names() == [*PAIRS[1:10:2], *PAIRS[10:]]
    store.policy(SETS.replace("keep_last = 1", "keep_last = 6"))
    world.run("--execute")
    assert store.names() == PAIRS[10:]
    assert store.short(targets(world.audit(), "DELETED")) == PAIRS[:10]


def test_a_member_that_is_excluded_after_a_kill_is_not_missing(world, store):
    store.put(*PAIRS)
    store.policy(SETS)
    store.proxy.once(lambda request: request.is_delete, lambda request: process.kill() or error(500, "InternalError"))
    world.finish(process := world.start("--execute"))
    assert store.names() == PAIRS
    store.remove(PAIRS[0])
    store.policy(SETS.replace("keep_last = 1", f'keep_last = 6\nexclude = "{PAIRS[2]}"'))
    world.run("--execute")
    assert store.names() == PAIRS[2:]
