"""A run obeys the holds that its user may not read, and learns little about them."""

import pytest

from tests.support import seams
from tests.support.databases import Db
from tests.support.patches import setting
from tests.support.users import NOBODY
from tests.support.world import DAY

pytestmark = pytest.mark.root
OWN = ("--state-dir", "own/state", "--audit-log", "own/log", "--execute")
ADHOC = ("--root", "data", "--max-age", "7d", "--min-keep", "0", *OWN)


@pytest.fixture
def host(world):
    world.policy('max_age = "999d"\nmin_keep = 0')
    for name in ("data/evidence", "data/junk", "data/tree/deep/file", "elsewhere/secret", "own/x"):
        world.file(name)
    world.age("data", 9 * DAY)
    for directory in ("data", "own"):
        world.give_to(NOBODY, directory)
    return world


@pytest.mark.parametrize("options", [(), ("--no-config",)])
def test_held_items_stay_and_nothing_tells_why(host, options):
    host.run("hold", "data/evidence", "data/tree/deep/file", "elsewhere/secret", "--reason", "lawsuit")
    ran = host.run(*ADHOC, *options, user=NOBODY)
    assert ran.names("SKIPPED (hold: by another user") == host.names() == ["evidence", "tree"]
    public = "".join(path.read_text() for path in host.state_dir.iterdir() if path.stat().st_mode & 0o004)
    assert public and not any(word in public for word in ("evidence", "secret", "lawsuit"))


def test_a_hold_on_the_top_directory_keeps_everything(host):
    host.run("hold", "/")
    host.run(*ADHOC, user=NOBODY)
    assert host.names() == ["evidence", "junk", "tree"]


def test_a_hold_follows_a_rename_and_ends_with_its_release(host):
    host.run("hold", "data/evidence", "data/junk")
    host.run("release", "data/junk")
    (host / "data/evidence").rename(host / "data/renamed")
    host.run(*ADHOC, user=NOBODY)
    assert host.names() == ["renamed"]


def test_a_host_without_holds_is_cleaned(host):
    host.run("--execute")
    host.run(*ADHOC, user=NOBODY)
    assert host.names() == []


def test_holds_that_were_never_hashed_stop_the_run_until_their_owner_runs(host):
    host.run("hold", "data/evidence")
    (host.state_dir / "hashed-holds.json").unlink()
    assert "cannot tell what is held" in host.run(*ADHOC, user=NOBODY, code=1).out
    host.run("--execute")
    host.run(*ADHOC, user=NOBODY)
    assert host.names() == ["evidence"]


def test_the_holds_of_root_bind_a_user_who_has_another_config(host):
    host.run("hold", "data/evidence")
    host.config("", 'state_dir = "@/own/state"')
    patch = setting(seams.roots_state_dir, str(host.state_dir))
    host.run(*ADHOC, user=NOBODY, patch=patch)
    assert host.names() == ["evidence"]


def test_a_hold_on_a_row_keeps_its_database(host):
    db = Db(host).fill(3)
    db.policy()
    host.run("hold", f"{db.path}#t/2")
    host.give_to(NOBODY, db.path.parent if db.path.parent != host.path else db.path)
    keys = ("kind=rows", f"database={db.path}", "table=t", "time_column=at", "time_format=unix", "backup=false")
    options = [word for key in keys for word in ("--set", key)]
    ran = host.run(*options, "--max-age", "1s", *OWN, user=NOBODY)
    assert ran.targets("SKIPPED (hold") and db.column() == [1, 2, 3]


@pytest.mark.parametrize("mode", [0o644, 0o600])
def test_a_directory_with_another_use_keeps_its_mode(host, mode):
    host.state_dir.mkdir(exist_ok=True)
    host.state_dir.chmod(0o750)
    (host.state_dir / "settings.json").touch()
    (host.state_dir / "settings.json").chmod(mode)
    host.run("hold", "data/evidence")
    host.run("--execute")
    assert [path.stat().st_mode & 0o777 for path in (host.state_dir, host.state_dir / "settings.json")] == [0o750, mode]
    assert "cannot tell what is held" in host.run(*ADHOC, user=NOBODY, code=1).out
    assert host.names() == ["evidence", "junk", "tree"]


def test_opening_state_dir_shows_only_the_hashes(host):
    host.run("hold", "data/evidence")
    host.policy('max_age = "7d"\ntrash = "7d"')
    host.run("--execute")
    host.state_dir.chmod(0o750)
    (host.state_dir / "backups").mkdir()
    for name in ("backups", "holds.json"):
        (host.state_dir / name).chmod(0o755)
    host.run("--execute")
    assert host.state_dir.stat().st_mode & 0o777 == 0o751
    assert [path.name for path in host.state_dir.iterdir() if path.stat().st_mode & 0o007] == ["hashed-holds.json"]
