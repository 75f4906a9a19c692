import os

from tests.support.users import NOBODY

KEYS = 'max_age = "1d"\nschedule = "@daily"\n'
DAEMON = "etc/systemd/system/sweeper.service.d/sandbox.conf"


def writable(world, image, drop_in=DAEMON):
    return [value.replace(f"-{world.path}/", "") for value in image.values(drop_in, "ReadWritePaths")]


def test_only_what_scheduled_policies_need_is_writable(world, image):
    for name in ("a/inner", "globbed/x/logs", "elsewhere/logs", "parent", "manual", "metrics"):
        (world / name).mkdir(parents=True)
    world.link("globbed/y", world / "elsewhere")
    roots = '["@/a", "@/a/inner", "@/globbed/*/logs", "@/parent/missing/deep", "/no-such-top/data"]'
    policies = f'[policy.p]\nroot = {roots}\n{KEYS}[policy.q]\nroot = "@/manual"\nmax_age = "1d"'
    world.config(policies, settings='metrics_file = "@/metrics/m.prom"')
    assert f"opens all of {world / 'parent'}, because" in image.run("arm", "daemon").err
    expected = ["-/no-such-top", "a", "elsewhere/logs", "globbed", "log", "metrics", "parent", "state"]
    assert sorted(writable(world, image)) == expected
    assert image.values(DAEMON, "CapabilityBoundingSet") == [
        "CAP_DAC_OVERRIDE CAP_DAC_READ_SEARCH CAP_FOWNER CAP_SYS_PTRACE"
    ]


def test_each_timer_has_a_sandbox_of_its_own(world, image):
    world.tree("a")
    world.file("db/app.db")
    rows = 'kind = "rows"\ndatabase = "@/db/app.db"\ntable = "t"\ntime_column = "c"\ntime_format = "iso"\n'
    world.config(f'[policy.a]\nroot = "@/a"\n{KEYS}[policy.b]\n{rows}{KEYS}')
    image.run("arm", "timer")
    a, b = (f"etc/systemd/system/sweeper@{name}.service.d/sandbox.conf" for name in "ab")
    assert (writable(world, image, a), writable(world, image, b)) == (["a", "log", "state"], ["db", "log", "state"])
    assert ("CAP_SETUID" in image.read(a), "CAP_SETUID" in image.read(b)) == (False, True)
    assert (image.values(a, "RestrictSUIDSGID"), image.values(b, "RestrictSUIDSGID")) == (["yes"], [])


def test_a_root_that_a_unit_cannot_name_is_reached_through_its_parent(world, image):
    world.tree("odd/a\nExecStart=x")
    world.policy(f'root = "@/odd/a\\nExecStart=x"\n{KEYS}')
    image.run("arm", "daemon")
    assert writable(world, image) == ["log", "odd", "state"]


def test_the_whole_filesystem_is_never_made_writable(world, image):
    world.policy(f'root = "/no-such-*/data"\n{KEYS}')
    assert "no sandbox can allow writing to / alone" in image.run("arm", "daemon", code=2).err


def test_an_ordinary_user_renders_roots_defaults(world, image):
    world.policy(KEYS)
    world.config_file.write_text(f'[policy.p]\nroot = "{world / "data"}"\n{KEYS}')
    world.give_to(NOBODY)
    image.run("arm", "daemon", user=NOBODY)
    assert sorted(writable(world, image)) == ["-/var/lib/sweeper", "-/var/log/sweeper", "data"]


def test_only_a_remote_policy_gets_a_network_and_it_gets_no_capability(world, image):
    world.tree("a")
    remote = 'kind = "s3"\nroot = "s3://backups/db"\nendpoint = "http://127.0.0.1:1"\n'
    world.config(f'[policy.a]\nroot = "@/a"\n{KEYS}[policy.b]\n{remote}{KEYS}')
    image.run("arm", "timer")
    a, b = (f"etc/systemd/system/sweeper@{name}.service.d/sandbox.conf" for name in "ab")
    assert (image.values(a, "PrivateNetwork"), image.values(b, "PrivateNetwork")) == (["yes"], ["no"])
    assert writable(world, image, b) == ["log", "state"]
    # Root needs a capability to write in another user's state_dir.
    assert (image.values(b, "CapabilityBoundingSet")[-1] == "") == (os.geteuid() == 0)


def test_the_warning_about_a_wider_sandbox_names_the_root_that_is_missing(world, image):
    world.tree("data/here")
    world.policy('root = ["@/data/here", "@/data/later"]\nmax_age = "1d"\nschedule = "@daily"')
    assert f"because {world / 'data/later'} is missing" in image.run("arm", "daemon").err
