import pytest

from sweeper.linux import landlock
from tests.support.users import NOBODY
from tests.support.world import DAY

KEYS = 'max_age = "1d"\nschedule = "15 3 * * *"\n'


def check(world, *arguments, **options):
    return world.run("check", "--destdir", world / "image", *arguments, **options)


def test_a_sound_setup_shows_next_runs_and_nothing_is_written(world):
    world.file("data/old", 9 * DAY)
    world.file("data/new")
    world.policy(KEYS, settings='metrics_file = "@/metrics/m.prom"')
    before = world.snapshot()
    ran = check(world, "--now", "2030-01-01T12:00Z", env={"TZ": "Europe/Berlin"})
    assert "next runs: 2030-01-02 03:15 CET, 2030-01-03 03:15 CET, 2030-01-04 03:15 CET" in ran.out
    assert ("Landlock: available" if landlock.version() else "Landlock is not available") in ran.out
    assert "Armed: no" in ran.out
    assert ran.out.endswith("\nOK\n")
    document = check(world, "--json").json()
    assert (document["schema"], document["ok"], document["armed"]) == (1, True, None)
    found = document["policies"]["p"]
    assert (found["roots"], found["total"], found["due"]) == ([str(world / "data")], 2, 1)
    assert [stamp[10:] for stamp in found["next_runs"]] == ["T03:15:00Z"] * 3
    assert world.snapshot() == before


@pytest.mark.parametrize(
    ("keys", "settings", "problem"),
    [
        ('root = "@/missing"', "", "would abort (root)"),
        ('current = "@/dangling"', "", "would abort (current)"),
        ("", 'boundary = "@/etc"', "outside the boundary"),
        ('active = { database = "@/none.db", query = "SELECT 1" }', "", "would abort (active)"),
        ("", 'audit_log = "@/data"', "is a directory"),
        ("", 'state_dir = "@/etc/sweeper.toml"', "is not a directory"),
        ("", 'metrics_file = "@/etc/sweeper.toml/x/m.prom"', "metrics_file cannot be written"),
    ],
)
def test_what_would_make_runs_fail_is_a_problem(world, keys, settings, problem):
    world.link("dangling", "missing")
    world.policy(KEYS + keys, settings)
    lines = check(world, "--quiet", code=1).out.splitlines()
    assert any("PROBLEM: " in line and problem in line for line in lines), lines
    assert all("PROBLEM: " in line or "WARNING: " in line for line in lines)


def test_one_policys_problem_does_not_hide_anothers(world):
    rows = 'kind = "rows"\ndatabase = "@/none.db"\ntable = "t"\ntime_column = "c"\ntime_format = "iso"\n'
    world.config(f'[policy.a]\n{rows}{KEYS}[policy.b]\nroot = "@/new\\nline"\n{KEYS}')
    policies = check(world, "--json", code=1).json()["policies"]
    assert "none.db" in policies["a"]["problems"][0]
    assert "new\\nline does not exist" in policies["b"]["problems"][0]


def test_a_floor_that_would_abort_today_is_only_a_warning(world):
    world.file("data/old", 9 * DAY)
    world.policy(KEYS + "min_keep = 3")
    assert "[p] WARNING: a run would abort (min-keep)" in check(world).out


def test_directories_that_the_user_cannot_write_are_problems(world):
    world.policy(KEYS)
    world.tree("state")
    world.give_to(NOBODY)
    for name in ("data", "state"):
        (world / name).chmod(0o555)
    out = check(world, user=NOBODY, code=1).out
    assert f"nothing can be deleted: {world / 'data'} is not writable" in out
    assert f"state_dir cannot be written: {world / 'state'} is not writable" in out


@pytest.mark.root
def test_a_read_only_root_and_a_config_that_others_can_write_are_problems(world, mounts):
    mounts.tmpfs("data", "ro")
    world.policy(KEYS)
    world.config_file.chmod(0o664)
    out = check(world, code=1).out
    assert "is on a read-only filesystem" in out
    assert "users other than root can write this config" in out


@pytest.mark.parametrize(
    ("a", "b", "warning"),
    [
        ('root = "@/data"', 'root = "@/link"\nmatch = "*.log"', "(1 item, such as @/data/x.log)"),
        ('root = "@/data"', 'root = "@/data/sub"', "(1 item, such as @/data/sub/y.log)"),
        ('root = "@/empty"', 'root = "@/empty"', "a and b select the same items;"),
        ('root = "@/data"\nmatch = "*.txt"', 'root = "@/data"\nmatch = "*.log"', None),
        ('root = "@/data"\nexclude = "sub"', 'root = "@/data/sub"', None),
    ],
)
def test_two_policies_that_select_the_same_items_get_a_warning(world, a, b, warning):
    world.tree("data", files=("x.log", "x.txt", "sub/y.log"))
    world.tree("empty", files=())
    world.link("link", "data")
    world.config(f"[policy.a]\n{a}\n{KEYS}[policy.b]\n{b}\n{KEYS}")
    out = check(world).out
    assert out.count("select the same items") == bool(warning)
    assert (warning or "").replace("@", str(world.path)) in out


def test_stale_armed_files_are_a_problem(world):
    world.policy(KEYS)
    world.run("arm", "timer", "--execute", "--destdir", world / "image")
    assert "Armed: timer, mode=--execute" in check(world).out
    world.policy(KEYS.replace("15 3", "0 4"))
    assert "PROBLEM: stale arming: " in check(world, code=1).out
    other = world.file("other.toml", content=world.config_file.read_bytes())
    assert "armed for another config" in check(world, "--config", other).out


def test_config_only_parses_just_that_file(world):
    world.policy(KEYS + 'root = "@/missing"')
    world.file("etc/conf.d/broken.toml", content=b"[policy.x")
    assert world.run("check", "--config-only").out.startswith("OK: ")
    assert list(world.run("check", "--config-only", "--json").json()["policies"]) == ["p"]
    assert "broken.toml" in check(world, code=2).err
    world.policy('max_aeg = "1d"')
    assert "did you mean 'max_age'" in world.run("check", "--config-only", code=2).err
