import os

import pytest

from sweeper.config.load import load_config
from tests.support.users import NOBODY
from tests.support.world import DAY, REPO

GOOD = 'max_age = "7d"\n'


@pytest.mark.parametrize(
    ("keys", "key", "fix"),
    [
        ('max_agee = "7d"', "max_agee", "did you mean 'max_age'?"),
        ("max_age = 7", "max_age", 'write it like "90min"'),
        ('max_age = "0d"', "max_age", "more than zero"),
        ('max_age = "6m"', "max_age", '"6min"'),
        ("min_keep = 3", "max_age", "no keep rule and no limit"),
        (GOOD + "min_keep = true", "min_keep", "whole number"),
        (GOOD + 'review = "no"', "review", "true or false"),
        (GOOD + 'root = "${EMPTY}/builds"', "root", "${EMPTY} is unset or empty"),
        (GOOD + 'root = "${NEVER_SET}"', "root", ":-default"),
        (GOOD + 'root = "$HOME/builds"', "root", "write ${NAME}"),
        (GOOD + 'root = ""', "root", "not empty"),
        (GOOD + "root = []", "root", "add an entry"),
        (GOOD + 'match = "**/*.log"', "match", 'type = "file"'),
        (GOOD + 'exclude = "/srv/keep"', "exclude", "relative to the root"),
        (GOOD + 'match = "../*"', "match", "relative to the root"),
        (GOOD + 'table = "logs"', "table", "does not apply to this kind"),
        (GOOD + 'kind = "row"', "kind", "did you mean 'rows'?"),
        (GOOD + 'age_from = "name"', "age_from", "needs a name_format"),
        (GOOD + 'group_by = "suite"', "group_by", "parent, shape, none"),
        (GOOD + 'timezone = "Mars/Olympus"', "timezone", "Europe/Berlin"),
        (GOOD + 'schedule = "nightly"', "schedule", "five cron fields"),
        (GOOD + 'allow_tier = "external"', "allow_tier", "evidence_keep, runtime_state"),
        (GOOD + 'active = { database = "x", qurey = "y" }', "active.qurey", "did you mean 'query'?"),
        (GOOD + "execute = true", "execute", "unknown key"),
        ('min_free = "10%"', "min_free", "set min_keep or min_age"),
    ],
)
def test_a_bad_key_names_the_file_the_key_and_the_fix(world, keys, key, fix):
    world.policy(keys)
    world.file("data/old", 30 * DAY)
    world.file("data/older", 31 * DAY)
    ran = world.run("--execute", env={"EMPTY": ""}, code=2)
    assert any(f"{world.config_file}: policy.p.{key}: " in line and fix in line for line in ran.err.splitlines()), (
        ran.err
    )
    assert (ran.out, world.names()) == ("", ["old", "older"])


def test_all_problems_are_reported_at_once_across_files(world):
    world.config('[policy.a]\nroot = "x"\nmax_age = 1\nkeep_lst = 2\n[polcy.b]\n')
    world.file("etc/conf.d/more.toml", content=b'[policy.a]\nmax_age = "1d"\n[settings]\nstate_dir = "y"')
    problems = world.run(code=2).err.splitlines()
    assert [line.split(": ")[2] for line in problems] == [
        *("policy.a.max_age", "policy.a.keep_lst", "polcy"),
        *("policy.a", "policy.a.root", "settings.state_dir"),
    ]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "no such config file"),
        (b"[policy.a\n", "line 1"),
        (b"\x00\xff", "not valid TOML"),
        ('[policy.a]\nroot =\u00a0"x"'.encode(), "(at line 2, column 7); there is a no-break space there"),
        ("[policy.a]\nroot = \u201cx\u201d".encode(), "left double quotation mark"),
        (b'[policy.a]\nexclude = "a"\nexclude = "b"\n', "merge the two"),
        (b'[policy.a]\nmatch = "\\[x"', "'single quotes'"),
        (b"[policy.a]\nmax_age = 7d", "straight quotes"),
        (b"version = 2", "upgrade sweeper"),
    ],
)
def test_an_unusable_file_is_a_usage_error(world, content, said):
    if content:
        world.file("etc/sweeper.toml", content=content)
    ran = world.run("--execute", code=2)
    assert str(world.config_file) in ran.err and said in ran.err


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: ("# größe\n" + text).encode("latin-1"),
        lambda text: text.replace('"7d"', '"7 Days"').replace('"/srv/builds"', '["/srv/builds/"]').encode(),
    ],
)
def test_a_config_saved_another_way_is_the_same_config(world, save):
    clean = REPO / "etc/examples/builds.toml"
    other = world.file("other.toml", content=save(clean.read_text()))
    assert load_config(str(other)).policies == load_config(str(clean)).policies


def test_paths_resolve_against_their_file_and_variables_are_never_globs(world):
    text = '[policy.p]\nroot = ["../../data", "${DIR}", "${UNSET:-~/cache}"]\nmax_age = "1d"\nmin_keep = 0'
    world.config("")
    world.file("etc/conf.d/p.toml", content=text.encode())
    world.file("etc/conf.d/p.toml.disabled", content=b"not toml")
    for directory in ("data", "a[b]{c,d}*", "abc", "home/cache"):
        world.file(f"{directory}/old", 9 * DAY)
    ran = world.sweep(env={"DIR": f"{world.path}/a[b]{{c,d}}*", "HOME": str(world / "home")}, cwd="/")
    assert len(ran.targets("DELETED")) == 3
    assert world.names("abc") == ["old"]


def test_a_preset_only_supplies_defaults(world):
    world.policy('preset = "logs"\nmax_age = "1d"')
    policy = load_config(str(world.config_file)).policies["p"]
    assert (policy.max_age, policy.type, policy.min_keep) == (DAY, "file", 0)


def test_the_starter_enables_no_policy():
    assert load_config(str(REPO / "etc/sweeper.toml")).policies == {}


@pytest.mark.root
@pytest.mark.parametrize(
    "loosen", [lambda path: path.chmod(0o664), lambda path: path.chmod(0o646), lambda path: os.chown(path, NOBODY, 0)]
)
@pytest.mark.parametrize("file", ["etc/sweeper.toml", "etc/conf.d/empty.toml"])
def test_root_does_not_execute_a_config_that_others_can_write(world, loosen, file):
    world.policy(GOOD + "min_keep = 0")
    world.file("etc/conf.d/empty.toml", content=b"")
    world.file("data/old", 30 * DAY)
    loosen(world / file)
    assert f"{world / file}: users other than root can write" in world.run("--execute", code=2).err
    assert world.run().names("DRY-RUN") == world.names() == ["old"]


@pytest.mark.parametrize("start", ["", "# größe\r\n"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-16-le"])
def test_a_utf_16_config_is_refused_by_that_name(world, encoding, start):
    world.policy("keep_last = 1")
    world.config_file.write_bytes((start + world.config_file.read_text()).encode(encoding))
    assert "is UTF-16 or binary; save it as UTF-8" in world.run(code=2).err
