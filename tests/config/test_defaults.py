import json

import pytest

from sweeper.config.load import load_config, load_rules
from sweeper.errors import ConfigError
from tests.support.world import DAY, REPO

ROWS = 'kind = "rows"\ndatabase = "db"\ntable = "t"\ntime_column = "at"\ntime_format = "iso"\n'
LOG = 'kind = "logfile"\nroot = "logs"\nmatch = "*.log"\nmax_size = "1MB"\n'


def load(world, text, **drop_ins):
    world.config(text)
    for name, content in drop_ins.items():
        world.file(f"etc/conf.d/{name}.toml", content=content.encode())
    return load_config(str(world.config_file))


def problems(world, text, **drop_ins):
    with pytest.raises(ConfigError) as caught:
        load(world, text, **drop_ins)
    return [each.removeprefix(f"{world.path}/etc/") for each in caught.value.problems]


def test_a_policys_own_key_wins_then_its_preset_then_the_default(world):
    config = load(
        world,
        '[policy.own]\nroot = "a"\npreset = "backups"\nmax_age = "1d"\n[policy.preset]\nroot = "b"\n'
        'preset = "backups"\n[policy.bare]\nroot = "c"\n[defaults]\nmax_age = "90d"',
    )
    assert [policy.max_age / DAY for policy in config.policies.values()] == [1, 7, 90]


def test_a_default_decides_what_goes(world):
    world.file("data/old", 9 * DAY)
    world.file("data/new", DAY)
    world.policy('[defaults]\nmax_age = "7d"')
    assert world.sweep().names("DELETED") == ["old"]
    assert world.names() == ["new"]


def test_a_default_reaches_only_the_kinds_that_have_the_key(world):
    defaults = '[defaults]\nkeep_last = 2\nexclude = "x"\nvacuum = true\ngroup_by = "parent"\n'
    found = load(world, f'{defaults}[policy.r]\n{ROWS}[policy.l]\n{LOG}[policy.p]\nroot = "a"').policies
    assert (found["r"].vacuum, found["l"].exclude, found["p"].exclude) == (True, (("x",),), (("x",),))
    assert (found["l"].group_by, found["p"].group_by) == (None, "parent")


def test_a_relative_default_resolves_against_its_own_file(world):
    defaults = '[defaults]\ncurrent = "li$$ve"\nactive = { database = "a.db", query = "SELECT 1" }'
    policy = load(world, '[policy.p]\nroot = "a"\nkeep_last = 1', z=defaults).policies["p"]
    assert policy.current == (f"{world.path}/etc/conf.d/li$ve",)
    assert policy.active.database == f"{world.path}/etc/conf.d/a.db"


def test_a_default_is_set_only_once(world):
    (said,) = problems(world, "[defaults]\nmin_keep = 1", z="[defaults]\nmin_keep = 2\nkeep_last = 1")
    assert said.startswith("conf.d/z.toml: defaults.min_keep: is already set in")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('max_age = "6m"', "defaults.max_age: '6m' could mean"),
        ('active = { database = "x" }\nkeep_last = 1', "defaults.active.query: is required"),
        ("max_delet = 1\nkeep_last = 1", "defaults.max_delet: unknown key; did you mean 'max_delete'?"),
        ("workers = 1\nkeep_last = 1", "defaults.workers: unknown key; it belongs under [settings]"),
        ('root = "/srv"\nkeep_last = 1', "defaults.root: cannot be a default"),
        ('kind = "rows"\nkeep_last = 1', "defaults.kind: cannot be a default"),
        ('allow_tier = "evidence_keep"', "defaults.allow_tier: cannot be a default"),
        ('min_free = "1GB"', "defaults.min_free: does not suit policy a, b: a full disk would take everything"),
    ],
)
def test_a_bad_default_is_reported_once_against_its_file(world, line, message):
    (said,) = problems(world, '[policy.a]\nroot = "a"\n[policy.b]\nroot = "b"', z=f"[defaults]\n{line}")
    assert said.startswith(f"conf.d/z.toml: {message}")


def test_a_default_that_depends_on_another_key_is_judged_in_each_policy(world):
    rows = ROWS.replace('time_format = "iso"', 'max_age = "1d"')
    (said,) = problems(world, f'[defaults]\ntime_format = ""\n[policy.a]\n{rows}')
    assert "policy.a.time_format: is required" in said


def test_a_default_is_checked_even_if_no_policy_takes_it(world):
    assert len(problems(world, '[defaults]\nbackup_keep = "five"')) == 1


def test_only_the_policy_itself_can_let_min_free_take_everything(world):
    policy = '[policy.p]\nroot = "a"\nmin_free = "1GB"\n'
    assert "a full disk would take everything" in problems(world, f"{policy}[defaults]\nmin_keep = 0")[0]
    assert load(world, f"{policy}min_keep = 0\n[defaults]\nmin_keep = 2").policies["p"].floor == 0
    assert load(world, f'{policy}preset = "logs"\n[defaults]\nmin_keep = 2').policies["p"].floor == 2
    assert load(world, f'{policy}[defaults]\nmin_age = "1d"').policies["p"].min_age == DAY


def test_an_ad_hoc_run_takes_no_defaults(world):
    world.file("data/old", 9 * DAY)
    world.config('[defaults]\nmax_age = "7d"\nmin_keep = 0')
    assert "no keep rule" in world.run("--root", world / "data", "--execute", code=2).err
    assert world.names() == ["old"]


def test_the_starter_config_has_edits_approved(world):
    text = (REPO / "etc/sweeper.toml").read_text() + '[policy.p]\nroot = "a"\nkeep_last = 1'
    assert load_config(str(world.file("s.toml", content=text.encode()))).policies["p"].on_change == "confirm"


@pytest.mark.parametrize("odd", ["plain", "a$b${c}", "[x]*{a,b}\\", "\udcff", "~ é"])
def test_stored_rules_mean_the_same_without_the_file_and_its_variables(world, monkeypatch, odd):
    monkeypatch.setenv("PLACE", odd)
    text = (
        '[policy.p]\nroot = ["${PLACE}/{a,b}/*/x[0-9]", "$$"]\npreset = "temp"\ntimezone = "Asia/Tokyo"\n'
        'current = ["{root}/${PLACE}", "now"]\nactive = { database = "${PLACE}.db", query = "SELECT \'$x\'" }\n'
        f"[policy.r]\n{ROWS}keep_last = 1"
    )
    config = load_config(str(world.file(f"{odd}/s.toml", content=text.encode())))
    monkeypatch.delenv("PLACE")
    for name, policy in config.policies.items():
        stored = json.loads(json.dumps(config.rules[name]))
        assert load_rules("record", name, stored) == policy.model_copy(update={"preset": None})
