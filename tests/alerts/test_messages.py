"""`notify` tells people of changes. Each message costs a start of Apprise, so the rules are in test_health.py."""

import os

import pytest

from tests.support import seams
from tests.support.patches import setting
from tests.support.receiver import TOKEN, Receiver

RULES = 'max_age = "1d"\nmin_keep = 0\n'
PATIENT = setting(seams.alert_patience_seconds, 60)


def test_trouble_is_told_once_in_plain_text_and_so_is_the_recovery(world, receiver):
    world.policy(RULES + 'root = "@/<!here> @all\\n{x}"', f'notify = "{receiver.notify_url}"')
    for _ in range(2):
        world.run("--execute", patch=PATIENT, code=3)
    world.policy(RULES, f'notify = "{receiver.notify_url}"')
    world.run("--execute", patch=PATIENT)
    assert receiver.headlines == ["p is unhealthy", "p has recovered"]
    trouble, recovery = receiver.messages
    assert "/\\x3c!here\\x3e \\x40all\\n" in trouble["message"] and os.uname().nodename in trouble["title"]
    assert (trouble["type"], recovery["type"]) == ("failure", "success")


def test_a_broken_config_is_told_and_only_the_receiver_that_was_dead_is_tried_again(world, receiver):
    with Receiver() as dead:
        dead.status = 500
        world.file("etc/urls", content=f"# the team\n{dead.notify_url}\n".encode()).chmod(0o600)
        settings = f'notify = [\n  "{receiver.notify_url}",\n  {{ file = "urls" }},\n]'
        world.policy(RULES + "[oops", settings)
        ran = world.run("--execute", patch=PATIENT, code=2)
        assert "nothing was sent to notify URL 2 (json)" in ran.err and TOKEN not in ran.err
        dead.status = 200
        world.policy(RULES, settings)
        world.run("notify")
        assert receiver.headlines == dead.headlines == ["the config is broken", "the config has recovered"]
        assert "not valid TOML" in dead.messages[0]["message"]


def test_the_test_names_each_url_that_fails_without_showing_it(world, receiver):
    world.policy(RULES, f'notify = ["{receiver.notify_url}", "nosuch://{TOKEN}", "{TOKEN}"]')
    ran = world.run("notify", "--test", code=1)
    assert receiver.headlines == ["this is a test"] and ran.out == "Sent to notify URL 1 (json): a test message\n"
    assert ran.err.count("Apprise does not understand") == 2 and TOKEN not in ran.err
    world.policy(RULES)
    assert "nothing to test" in world.run("notify", "--test", code=2).err


def test_a_missing_extra_is_named(world, receiver):
    world.file("without/apprise.py", content=b"raise ImportError")
    world.policy(RULES, f'notify = "{receiver.notify_url}"')
    assert "[notify]" in world.run("notify", "--test", env={"PYTHONPATH": str(world / "without")}, code=1).err
    assert "[notify]" in world.run("check", patch="import sys; sys.modules['apprise'] = None", code=1).out


@pytest.mark.root
def test_root_sends_nothing_for_a_config_that_others_can_write(world, receiver):
    world.policy(RULES, f'notify = "{receiver.notify_url}"')
    world.config_file.chmod(0o666)
    world.run("--execute", code=2)
    world.run("--record")
    world.run("notify", code=2)
    assert receiver.requests == [] and not world.state_dir.exists()


@pytest.mark.parametrize("way", ["timer", "daemon", "cron"])
def test_arming_adds_a_sender_only_with_alerts_and_writes_no_secret(world, receiver, way):
    def armed():
        world.run("arm", way, "--destdir", world / "image")
        return "".join((world / "image" / name).read_text() for name in world.files("image"))

    world.policy(RULES + 'schedule = "@daily"')
    without = armed()
    world.policy(RULES + 'schedule = "@daily"', f'notify = "{receiver.notify_url}${{PART}}"')
    assert "again" in world.run("check", "--destdir", world / "image", code=1).out
    assert " notify --config " in armed() and " notify " not in without and "PART" not in armed()
    world.run("disarm", "--destdir", world / "image")
    assert world.files("image") == []


def test_a_file_with_only_comments_is_not_taken_for_nobody_to_tell(world):
    world.file("etc/urls", content=b"# json://127.0.0.1:1\n").chmod(0o600)
    world.policy(RULES, 'notify = { file = "urls" }')
    assert "has only comments" in world.run("notify", "--test", code=1).err
    assert "has only comments" in world.run("check", code=1).out
