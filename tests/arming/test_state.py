import shutil

import pytest

from sweeper.arming.state import armed_state
from sweeper.config.load import load_config

KEYS = 'max_age = "1d"\nschedule = "15 3 * * *"\n'


def state(world, image, config=None):
    return armed_state(load_config(str(config or world.config_file)), str(image.path))


@pytest.mark.parametrize("way", ["daemon", "timer", "cron"])
def test_it_tells_the_way_and_the_mode_of_this_config_only(world, image, way):
    world.policy(KEYS)
    assert state(world, image) is None
    image.run("arm", way, "--execute")
    armed = state(world, image)
    assert (armed.way, armed.execute, armed.stale) == (way, True, [])
    assert armed.since == max((image.path / name).stat().st_mtime for name in image.files())
    assert state(world, image, shutil.copy(world.config_file, world / "other.toml")) is None


@pytest.mark.parametrize(
    ("way", "keys", "fault"),
    [
        ("cron", KEYS.replace("15 3", "15 4"), "/etc/cron.d/sweeper is out of date"),
        ("timer", KEYS.replace("15 3", "15 4"), "schedule.conf is out of date"),
        ("timer", 'max_age = "1d"', "is no longer wanted"),
        ("timer", f'{KEYS}[policy.q]\nroot = "@/data"\n{KEYS}', "sweeper@q.service.d/sandbox.conf is missing"),
        ("daemon", KEYS + 'root = "@/etc"', "does not allow writing to"),
        ("daemon", KEYS + 'kind = "worktrees"', "does not allow giving files"),
        ("cron", KEYS + 'root = "${NEW:-/srv/x}"', "now reads $NEW"),
        ("daemon", KEYS.replace("15 3", "15 4"), None),
        ("timer", KEYS.replace("1d", "2d"), None),
    ],
)
def test_a_changed_config_is_stale_only_if_the_files_no_longer_serve(world, image, way, keys, fault):
    world.policy(KEYS)
    image.run("arm", way, "--execute")
    world.policy(keys)
    stale = state(world, image).stale
    if fault is None:
        assert stale == []
    else:
        assert fault in stale[0]
        assert stale[0].endswith(f"run `sweeper arm {way} --config {world.config_file} --execute` again")


def test_an_edited_file_is_stale_until_it_is_armed_again(world, image):
    world.policy(KEYS)
    image.run("arm", "daemon")
    drop_in = image.path / "etc/systemd/system/sweeper.service.d/sandbox.conf"
    drop_in.write_text(drop_in.read_text().replace("ProtectSystem=strict", "ProtectSystem=no"))
    assert "sandbox.conf is out of date" in state(world, image).stale[0]
    assert image.run("arm", "daemon").out == "changed\n"
    assert state(world, image).stale == []


def test_a_root_that_appears_later_is_not_stale(world, image):
    world.policy(KEYS + 'root = "@/data/later"')
    image.run("arm", "daemon")
    world.tree("data/later")
    assert state(world, image).stale == []


def test_a_variable_with_another_value_is_named(world, image, monkeypatch):
    world.policy(KEYS + 'root = "${PLACE}"')
    image.run("arm", "cron", env={"PLACE": "/srv/one"})
    monkeypatch.setenv("PLACE", "/srv/two")
    assert "armed runs have PLACE=/srv/one, but here it is /srv/two" in state(world, image).stale[0]


def test_a_new_move_needs_a_capability_even_within_the_writable_directories(world, image):
    keys = KEYS + f'root = "@/data/in"\n[policy.q]\nroot = "@/data"\nmatch = "*.log"\n{KEYS}'
    world.policy(keys)
    image.run("arm", "daemon")
    world.policy('action = "move"\nmove_to = "@/data/out"\n' + keys)
    assert "does not allow moving a file with its capabilities" in str(state(world, image).stale)
