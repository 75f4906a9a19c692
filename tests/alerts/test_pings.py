"""`ping_url` is called after each recorded run."""

import signal

import pytest

import sweeper
from tests.support import seams
from tests.support.patches import before, setting
from tests.support.receiver import TOKEN, Receiver
from tests.support.world import DAY

RULES = 'max_age = "1d"\nmin_keep = 0\n'
IMPATIENT = setting(seams.alert_patience_seconds, 0.5)
KILLED = before(seams.planning, "os.kill(os.getpid(), 9)")


def configure(world, url, keys=""):
    world.policy(f'{RULES}ping_url = "{url}"\n{keys}')


def test_a_healthy_run_pings_and_any_other_appends_fail(world, receiver):
    configure(world, receiver.ping_url)
    world.run("--record")
    world.run("--execute")
    assert world.names() == []
    (world / "data").rmdir()
    world.run("--execute", code=3)
    world.file("data/last", DAY / 2)
    configure(world, receiver.ping_url, 'expect_every = "1h"')
    world.run("--execute")
    assert world.run("notify").out == "Nothing to send.\n"
    assert receiver.pings == ["ok", "ok", "/fail", "/fail"]


def test_a_dry_run_by_hand_and_an_ad_hoc_run_send_nothing_even_if_a_ping_waits(world, receiver):
    configure(world, receiver.ping_url)
    receiver.status = 503
    world.run("--record")
    receiver.status = 200
    world.run()
    world.run("--root", world / "data", "--max-age", "1d", "--execute")
    assert receiver.requests == []


def test_fail_goes_before_the_query_and_a_login_becomes_a_header(world, receiver):
    configure(world, receiver.ping_url.replace("//", "//me:p%40ss@") + "/?create=1", 'require_file = "missing"')
    world.run("--execute", code=3)
    assert receiver.pings == ["/fail?create=1"]
    assert receiver.requests[0]["headers"]["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(("status", "patch", "cause"), [(404, None, "HTTP status 404"), (None, IMPATIENT, "in time")])
def test_a_dead_receiver_fails_no_sweep_and_gets_the_ping_later(world, receiver, status, patch, cause):
    configure(world, receiver.ping_url)
    receiver.status = status
    ran = world.run("--execute", "--json", patch=patch)
    assert world.names() == [] and cause in ran.err and TOKEN not in ran.out + ran.err
    assert "nothing has reached the ping_url of p" in world.run("status", "--check", "--now", "2100-01-01", code=1).out
    receiver.status = 200
    assert world.run("notify").out == "Sent to the ping_url of p: success\n"
    assert receiver.pings == ["ok"]
    world.run("status", "--check", "--now", "2100-01-01")


@pytest.mark.parametrize(
    ("answer", "cause"), [(b"OK (not found)", "no such check"), (b"OK (rate limited)\n", "too many")]
)
def test_a_ping_that_healthchecks_ignores_has_failed(world, receiver, answer, cause):
    configure(world, receiver.ping_url)
    receiver.answer = answer
    world.run("--execute")
    assert cause in world.run("notify", code=1).err
    receiver.answer = b"OK"
    assert world.run("notify").out == "Sent to the ping_url of p: success\n"


def test_a_failure_is_told_to_cron_only_once(world, receiver):
    configure(world, receiver.ping_url)
    world.run("--execute", patch=KILLED, code=-signal.SIGKILL)
    receiver.status = 500
    assert [bool(world.run("notify", "--quiet", "--repeating", code=1).err) for _ in range(2)] == [True, False]


def test_a_killed_run_is_a_failure_until_the_next_one(world, receiver):
    configure(world, receiver.ping_url)
    world.run("--execute", patch=KILLED, code=-signal.SIGKILL)
    world.run("notify")
    assert "left no record" in world.run("status", "--check", code=1).out
    world.run("--execute")
    world.run("status", "--check")
    assert receiver.pings == ["/fail", "ok"]


def test_a_run_under_way_is_not_taken_for_a_crash_nor_is_one_that_finds_it_busy(world, receiver):
    world.file("data/older", 10 * DAY)
    configure(world, receiver.ping_url, 'max_rate = "1/day"')
    running = world.start("--execute")
    while b"DELETED" not in running.stdout.readline():
        assert running.poll() is None
    world.run("--execute", code=4)
    world.run("status", "--check")
    assert receiver.pings == []


def test_the_api_pings(world, receiver):
    configure(world, receiver.ping_url)
    sweeper.run(sweeper.load_config(world.config_file), execute=True)
    assert receiver.pings == ["ok"]


def test_the_daemon_pings_after_a_run(world, receiver, daemon):
    configure(world, receiver.ping_url, 'schedule = "@yearly"')
    daemon.miss("p")
    daemon.start("--execute")
    assert daemon.wait_for(lambda: receiver.pings) == ["ok"]
    daemon.stop()


def test_a_url_in_a_file_is_not_needed_to_plan_or_to_sweep(world, receiver):
    world.policy(RULES + 'ping_url = { file = "ping" }')
    assert "etc/ping cannot be read" in world.run("check", code=1).out
    assert "etc/ping cannot be read" in world.run("--execute").err
    assert world.names() == []
    world.file("etc/ping", content=f"{receiver.ping_url}\r\n".encode()).chmod(0o644)
    assert "every user can read the secret" in world.run("check").out
    world.run("notify")
    assert receiver.pings == ["ok"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (f'ping_url = "hc-ping.example/{TOKEN}"', "must start with https://"),
        (f'[defaults]\nping_url = "http://127.0.0.1/{TOKEN}"', "cannot be a default"),
        (f'ping_ulr = "http://127.0.0.1/{TOKEN}"', "did you mean 'ping_url'"),
        (f"ping_url = http://127.0.0.1/{TOKEN}", "not valid TOML"),
    ],
)
def test_a_slip_is_named_without_the_url(world, keys, cause):
    world.policy(RULES + keys)
    error = world.run("check", code=2).err
    assert cause in error and TOKEN not in error


def test_a_login_does_not_follow_a_redirect(world, receiver):
    with Receiver() as other:
        receiver.redirect = other.ping_url
        configure(world, receiver.ping_url.replace("//", "//me:pass@"))
        world.run("--execute")
        assert other.pings == ["ok"] and "Authorization" not in other.requests[0]["headers"]


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:port/", "http://127.0.0.1/a b/", "http:///", "http://[", "http://é/"]
)
def test_check_finds_a_url_that_could_never_be_called(world, url):
    configure(world, url + TOKEN)
    said = world.run("check", code=1).out
    assert "the ping_url of p cannot be used" in said and TOKEN not in said


def test_no_policy_deletes_the_file_with_a_url(world):
    for name in "ping", "urls", "old":
        world.file(f"data/{name}", 9 * DAY, content=b"").chmod(0o600)
    world.policy(RULES + 'ping_url = { file = "@/data/ping" }', 'notify = { file = "@/data/urls" }')
    world.run("--execute")
    assert world.names() == ["ping", "urls"]
