"""Which messages are due, and what is kept of them."""

import json

import pytest

from sweeper.alerts import health, sending
from sweeper.alerts.health import Symptom
from sweeper.alerts.watch import Watch
from sweeper.config.load import load_config
from sweeper.errors import SweeperError
from sweeper.records.history import Run, record_run
from sweeper.records.outbox import AlertState, Reported, read_alert_state, write_alert_state
from tests.support import seams
from tests.support.world import DAY, HOUR


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        ({0: "", 30: ""}, {}),
        (
            {0: "failed", 1: "failed", 23: "failed", 24: "failed", 25: "failed", 48: "failed", 49: "", 80: ""},
            {0: "is unhealthy", 24: "is still unhealthy", 48: "is still unhealthy", 49: "has recovered"},
        ),
        ({0: "failed", 1: "overdue", 2: "failed", 3: "overdue"}, {0: "is unhealthy", 1: "is unhealthy"}),
        ({1000: "failed", 0: "failed", 1: "failed"}, {1000: "is unhealthy", 0: "is still unhealthy"}),
    ],
    ids=["healthy", "for two days", "kinds that take turns", "a clock that was wrong"],
)
def test_a_change_is_told_at_once_and_lasting_trouble_once_a_day(hours, expected):
    state = AlertState()
    for hour, kind in hours.items():
        health.note_health(state, "p", [Symptom(kind, "why")] if kind else [], "sweeper status", hour * HOUR)
    assert {each.at / HOUR: each.title.partition(": p ")[2] for each in state.waiting} == expected


def test_a_run_that_never_came_is_told_and_a_late_message_never_follows_a_newer_one(world, monkeypatch):
    world.policy('max_age = "1d"\nschedule = "@daily"', 'notify = "json://127.0.0.1:1"')
    watch, attempts = Watch.of(load_config(str(world.config_file))), []

    def deliver(jobs, _seconds, _config_file):
        attempts.append([each.title.partition(": ")[2] for each in jobs[0][1]])
        return [[None if each.is_good_news else "refused" for each in jobs[0][1]]]

    monkeypatch.setattr(*seams.delivering_alert.place, deliver)
    for age in (3 * DAY, 0, 0):
        record_run(watch.state_dir, "p", Run(world.now - age, 1, True, 0))
        sending.send_alerts(watch, 60)
    assert attempts == [["p is unhealthy"], ["p is unhealthy", "p has recovered"]]


def test_what_waits_is_bounded():
    state = AlertState()
    for number in range(300):
        health.note_health(state, f"p{number}", [Symptom("failed", "x" * 9999)], "", number)
    health.drop_stale(state, 300)
    assert len(state.waiting) == 200 and max(len(each.body) for each in state.waiting) < 1600
    health.drop_stale(state, 8 * DAY)
    assert state.waiting == []


def test_a_damaged_state_starts_again_and_a_later_releases_is_left_alone(world):
    for text in ("{", "[]", '{"version": 1, "reported": 3}'):
        path = str(world.file("alerts.json", content=text.encode()))
        assert read_alert_state(path) == AlertState()
    world.file("alerts.json", content=json.dumps({"version": 2}).encode())
    with pytest.raises(SweeperError, match="newer sweeper"):
        read_alert_state(path)


@pytest.mark.root
def test_the_state_is_saved_on_a_full_disk(world, mounts):
    path = str(mounts.tmpfs("state", "size=64k") / "alerts.json")
    write_alert_state(path, AlertState())
    with pytest.raises(OSError, match="No space"):
        world.file("state/filler", content=bytes(1 << 20))
    write_alert_state(path, state := AlertState({"p": Reported(["failed"], 1.0)}))
    assert read_alert_state(path) == state


@pytest.mark.parametrize(
    "settings",
    [
        '[[settings.notify]]\nfile = "urls"',
        '[settings.notify]\nfile = "urls"',
        '[settings]\n"notify" = { file = "urls" }',
        'settings = { notify = { file = "urls" } }',
        '[settings]\n"notify" = { file = "urls" }\n[oops',
    ],
)
def test_a_broken_config_is_told_however_notify_is_spelt(world, settings):
    config = world.file("etc/sweeper.toml", content=f'{settings}\n[policy.p]\nmax_age = "1x"'.encode())
    watch = Watch.load(str(config))
    assert watch.config_problems and [each.file for each in watch.notify] == [str(world / "etc/urls")]


def test_configs_that_share_a_state_dir_keep_their_alerts_apart(world, monkeypatch):
    world.policy('max_age = "1d"', 'notify = "json://ours"')
    other = world.config_file.read_text().replace("ours", "theirs").replace("policy.p", "policy.q")
    paths, arrived, refusal = [world.config_file, world.file("etc/other.toml", content=other.encode())], [], ["down"]

    def deliver(jobs, _seconds, _config_file):
        ((receiver, messages),) = jobs
        if failure := refusal.pop() if refusal else None:
            return [[failure] * len(messages)]
        arrived.extend((receiver.url, each.title.partition(": ")[2]) for each in messages)
        return [[None] * len(messages)]

    monkeypatch.setattr(*seams.delivering_alert.place, deliver)
    for exit_code in 1, 1, 0:
        record_run(str(world.state_dir), "p", Run(world.now, 1, True, exit_code))
        for path in paths:
            sending.send_alerts(Watch.load(str(path)), 60)
    assert arrived == [("json://ours", "p is unhealthy"), ("json://ours", "p has recovered")]
