import dataclasses
import doctest
import json
import logging
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import sweeper
from tests.support.world import DAY, REPO, targets

MANUAL = (REPO / "docs/reference/api.md").read_text()
SESSIONS = 'name_format = "{suite}-%Y%m%d-%H%M%S"\nkeep_last = 1\ngroup_by = "none"'


def load(world, keys='max_age = "7d"', settings=""):
    world.policy(keys, settings)
    return sweeper.load_config(world.config_file)


@pytest.fixture
def config(world):
    world.tree("data/old", 9 * DAY)
    world.tree("data/new", DAY)
    return load(world)


def python(world, code):
    return subprocess.run(
        [sys.executable, "-c", code], env=world.env, capture_output=True, text=True, check=True
    ).stdout


def test_the_manuals_examples_give_the_output_shown(world, monkeypatch):
    world.config(re.search(r"```toml\n(.*?)```", MANUAL, re.S)[1])
    for number, age in enumerate((20, 10, 1), start=1):
        world.tree(f"etc/builds/build-{number}", age * DAY)
    world.link("etc/current", "builds/build-2")
    monkeypatch.chdir(world / "etc")
    examples = doctest.DocTestParser().get_doctest(MANUAL.replace("```", ""), {}, "api.md", None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, MANUAL.count("\n>>> "))
    assert world.names("etc/builds") == ["build-2", "build-3"]


def test_every_public_name_and_field_is_in_the_manual_and_frozen():
    for name in set(sweeper.__all__) - {"__version__"}:
        assert re.search(rf"`{name}\b", MANUAL), name
        if dataclasses.is_dataclass(kind := getattr(sweeper, name)):
            assert kind.__dataclass_params__.frozen
            assert [f.name for f in dataclasses.fields(kind) if f.name[0] != "_" and f"`{f.name}`" not in MANUAL] == []


def test_importing_the_package_loads_nothing_else(world):
    code = "import sys; before = set(sys.modules); import sweeper; print(*sorted(set(sys.modules) - before))"
    assert python(world, code).split() == ["sweeper", "sweeper._version"]
    assert not hasattr(sweeper, "sweep")


def test_planning_and_the_default_run_change_and_print_nothing(world, config, capfd):
    before = world.snapshot()
    assert [v.path for v in sweeper.plan(config, "p").verdicts() if v.delete] == [str(world / "data/old")]
    assert sweeper.run(config).policies["p"].deleted == 1
    assert world.snapshot() == before
    assert capfd.readouterr() == ("", "")


def test_a_real_run_deletes_and_is_audited(world, config):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(sweeper.run, config, execute=True).result().ok
    assert world.names() == ["new"]
    assert targets(world.audit(), "DELETED") == [str(world / "data/old")]


def test_as_dict_is_the_commands_json_and_a_copy(world, config):
    def comparable(document):
        return {**document, "policies": {**document["policies"]["p"], "started": 0, "elapsed": 0}}

    world.bystanders = ()  # the command must see the same processes as this one
    report = sweeper.run(config)
    report.as_dict()["policies"]["p"]["warnings"].append("mine")
    assert comparable(json.loads(json.dumps(report.as_dict()))) == comparable(world.run("--json").json())


def test_a_verdict_has_the_newest_time_in_the_tree_and_follows_now(world, config):
    world.age("data/new/lib/core.so", 60)
    later = datetime.now(UTC) + timedelta(days=30)
    verdicts = {v.path.rpartition("/")[2]: v for v in sweeper.plan(config, "p", now=later).verdicts()}
    assert verdicts["new"].time.timestamp() == pytest.approx(world.now - 60, abs=0.01)
    assert (verdicts["new"].reason, verdicts["old"].reason) == ("min_keep", "expired")


def test_an_abort_is_reported_not_raised(world, config):
    config = load(world, 'max_age = "7d"\nmin_keep = 2')
    plan, report = sweeper.plan(config, "p"), sweeper.run(config, execute=True)
    assert [abort.guard for abort in plan.aborts] == ["min-keep"]
    assert {(v.delete, v.guard) for v in plan.verdicts()} == {(False, None), (False, "min-keep")}
    assert (report.ok, report.exit_code, report.policies["p"].aborts) == (False, 3, plan.aborts)
    assert world.names() == ["new", "old"]


def test_a_review_policy_is_never_executed(world, config):
    config = load(world, 'max_age = "7d"\nreview = true')
    assert sweeper.plan(config, "p").review
    assert sweeper.run(config, execute=True).policies["p"].due_for_review == 1
    assert world.names() == ["new", "old"]


def test_an_empty_selection_runs_nothing_and_an_unknown_one_is_refused(world, config):
    assert not sweeper.run(config, [], execute=True).policies
    assert not sweeper.run(config, scopes=iter(()), execute=True).policies
    assert list(sweeper.run(config, scopes="all").policies) == ["p"]
    for call in (sweeper.run, sweeper.plan):
        with pytest.raises(sweeper.UsageError, match="no policy ''"):
            call(config, "")
    assert world.names() == ["new", "old"]


@pytest.mark.parametrize("call", [sweeper.run, sweeper.plan, sweeper.session])
@pytest.mark.parametrize("wrong", [None, "sweeper.toml", {"policy": {}}])
def test_something_that_is_not_a_config_is_a_type_error(call, wrong):
    with pytest.raises(TypeError, match="load_config"):
        call(wrong, "p")


@pytest.mark.parametrize("call", [sweeper.run, sweeper.session])
@pytest.mark.parametrize("wrong", ["false", 1, None])
def test_only_a_bool_can_mean_execute(world, config, call, wrong):
    with pytest.raises(TypeError, match="execute must be True or False"):
        call(config, "p", execute=wrong)
    assert world.names() == ["new", "old"]


def test_a_bad_config_lists_every_problem(world):
    with pytest.raises(sweeper.ConfigError) as caught:
        load(world, 'max_age = "7"\nmin_kep = 1')
    assert len(caught.value.problems) == 2


def test_standard_output_gets_the_lines_when_it_is_the_audit_log(world, config, capfd):
    sweeper.run(load(world, settings='audit_log = "-"'), execute=True)
    assert targets(capfd.readouterr().out, "DELETED") == [str(world / "data/old")]


def test_an_interrupt_is_raised_only_once_the_log_is_complete(world, config):
    code = """if True:
        import os, signal, sys, sweeper
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(lambda event, _: event == "os.fork" and os.kill(os.getpid(), signal.SIGINT))
        try:
            sweeper.run(sweeper.load_config(), execute=True)
        except KeyboardInterrupt:
            print(signal.getsignal(signal.SIGINT).__name__)"""
    assert python(world, code).strip() == signal.default_int_handler.__name__
    assert "stopped by a signal" in world.audit()
    assert "Done. deleted=" in world.audit().splitlines()[-1]


def test_an_open_session_survives_the_sweeps_of_this_process_and_of_others(world):
    config = load(world, SESSIONS)
    with sweeper.session(config, "p", name="a") as first, sweeper.session(config, "p", name="a") as second:
        assert sweeper.run(config, execute=True).policies["p"].skipped == 1
        assert world.run("--execute").names("SKIPPED (in-use") == [first.id]
        assert world.names() == [first.id, second.id]
    sweeper.run(config, execute=True)
    assert world.names() == [second.id]


def test_a_session_is_discarded_only_on_success_and_with_execute(world):
    config = load(world, SESSIONS.replace("= 1", "= 9"))
    with sweeper.session(config, "p", name="dry", discard_on_success=True) as dry:
        pass
    with (
        pytest.raises(KeyError),
        sweeper.session(config, "p", name="failed", execute=True, discard_on_success=True) as failed,
    ):
        raise KeyError
    with sweeper.session(config, "p", execute=True, discard_on_success=True) as passed:
        (passed.path / "log").touch()
    assert world.names() == [dry.id, failed.id]
    assert targets(world.audit(), "DELETED") == [str(passed.path)]


def test_a_session_goes_on_when_its_sweep_aborts(world, caplog):
    world.link("dangling", "missing")
    config = load(world, SESSIONS + '\ncurrent = "@/dangling"')
    with caplog.at_level(logging.WARNING, "sweeper"), sweeper.session(config, "p", execute=True) as made:
        assert (made.path.is_dir(), made.report.exit_code) == (True, 3)
    assert "was aborted" in caplog.text
