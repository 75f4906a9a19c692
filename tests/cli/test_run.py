import subprocess
import sys

import pytest

from sweeper import __version__
from tests.support import seams
from tests.support.meddling import between_plan_and_removal
from tests.support.users import NOBODY
from tests.support.world import DAY, targets

OLD = 30 * DAY
RULES = 'max_age = "7d"\nmin_keep = 0\n'


@pytest.fixture
def one_old(world):
    world.policy(RULES)
    world.file("data/old", OLD)
    world.file("data/new")


def test_version_and_help(world):
    assert world.run("--version").out == f"sweeper {__version__}\n"
    assert "Examples:" in world.run("--help").out
    assert "--max-age" in world.run("run", "--help").out


def test_a_command_imports_only_what_it_uses(world, one_old):
    def imported(*arguments):
        log = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "sweeper", *arguments],
            env=world.env,
            capture_output=True,
            text=True,
        )
        return {line.rpartition("|")[2].strip() for line in log.stderr.splitlines()}

    unused = {"pydantic", "rich", "apscheduler", "loguru", "sqlite3", "importlib.metadata", seams.most_batches.module}
    assert imported("--version").isdisjoint({"pydantic_core", *unused})
    assert imported() & {"pydantic_core", *unused} == {"pydantic_core"}
    assert imported("check", "--config-only") & {"pydantic_core", "ssl", seams.planning.module} == {"pydantic_core"}


def test_a_plain_run_loads_nothing_that_only_other_policies_need(world, one_old):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    ran = world.run("--execute", fresh=True, patch=listing)
    assert ran.names("DELETED")
    parts = {part for module in ran.err.split() for part in module.split(".")}
    libraries = {"rich", "apscheduler", "loguru", "psutil", "wcmatch", "sqlite3", "email", "zipfile", "subprocess"}
    libraries |= {"pydantic"}  # whose core is enough
    features = {"rows", "s3", "logfile", "worktrees", "sql", "git", "alerts", "arming", "views", "metrics"}
    assert parts & {"pydantic_core", *libraries, *features} == {"pydantic_core"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--dry-run"], "pass only one"),
        (["--now", "2030-01-01"], "--now only previews"),
        (["--now", "soon"], "not a date, a time or a duration"),
        (["-p", "q"], "there is no policy 'q'"),
        (["-p", "p", "status", "--check"], "put the command before its options: sweeper status"),
        (["-p", "status"], "there is no policy 'status'"),
        (["--scope", "al"], "did you mean 'all'?"),
        (["--max-age", "1d"], "--max-age needs --root"),
        (["--root", "", "--max-age", "1d"], "--root: "),
        (["--root", "data", "--max-age", "7"], "--max-age: '7' has no unit"),
        (["--root", "data"], "no keep rule"),
        (["-c", ""], "is empty"),
    ],
)
def test_bad_usage_is_exit_2_and_nothing_runs(world, one_old, arguments, said):
    assert said in world.run("--execute", *arguments, code=2).err
    assert (world.names(), world.audit()) == (["new", "old"], "")


def test_with_no_policy_it_says_how_to_get_started(world):
    world.config("")
    assert "To get started" in world.run().err
    del world.env["SWEEPER_CONFIG"]
    assert "To get started" in world.run(user=NOBODY, env={"XDG_CONFIG_HOME": str(world / "none")}, code=2).err


def test_an_ordinary_user_needs_no_config_and_gets_xdg_state(world):
    for name, age in (("a", OLD), ("b", OLD), ("c", 0)):
        world.tree(f"da[t]a$/{name}", age)
    world.link("live", "da[t]a$/a")
    world.give_to(NOBODY)
    del world.env["SWEEPER_CONFIG"]
    arguments = ("--root", "da[t]a$", "--max-age", "7d", "--min-keep", "1", "--current", "live")
    ran = world.sweep(
        *arguments, user=NOBODY, env={"HOME": str(world / "home"), "XDG_STATE_HOME": "", "XDG_CONFIG_HOME": ""}
    )
    assert "[adhoc] Done. deleted=1 skipped=1 " in ran.out
    assert world.names("da[t]a$") == ["a", "c"]
    assert targets((world / "home/.local/state/sweeper/audit.log").read_text(), "DELETED") == [str(world / "da[t]a$/b")]


def test_an_audit_log_that_cannot_be_opened_stops_the_run(world, one_old):
    world.audit_log.mkdir(parents=True)
    ran = world.run("--execute", code=1)
    assert f"cannot write the audit log {world.audit_log}" in ran.err
    assert ran.footer == "Done. deleted=0 skipped=0 mode=--execute"
    assert world.names() == ["new", "old"]


def test_lines_appear_once_when_standard_output_is_the_audit_log(world, one_old):
    world.audit_log.parent.mkdir()
    with world.audit_log.open("ab") as log:
        world.run("--execute", stdout=log)
    assert world.audit().count("DELETED") == world.audit().count("Done.") == 1


def test_quiet_prints_only_trouble_but_never_hides_the_only_record(world, one_old):
    assert all("WARNING" in line for line in world.run("--execute", "--quiet").out.splitlines())
    assert "DELETED" in world.audit()
    world.policy(RULES, settings='audit_log = "-"')
    world.file("data/old", OLD)
    assert world.run("--execute", "--quiet").names("DELETED") == ["old"]


def test_one_policys_trouble_stops_no_other_and_the_lowest_code_wins(world, one_old):
    world.config(f'[policy.missing]\nroot = "@/gone"\n{RULES}[policy.fine]\nroot = "@/data"\n{RULES}')
    document = world.run("--execute", "--json", code=3).json()
    assert (document["schema"], document["exit_code"], list(document["policies"])) == (1, 3, ["missing", "fine"])
    assert document["policies"]["missing"]["aborts"][0]["guard"] == "root"
    assert document["policies"]["fine"]["items"] == [
        {"action": "deleted", "path": str(world / "data/old"), "detail": None}
    ]
    assert world.names() == ["new"]


def test_the_same_policy_already_running_is_exit_4(world, one_old):
    first = world.start("--execute", stdin=subprocess.PIPE, patch=between_plan_and_removal("input()"))
    assert b"mode=--execute" in first.stdout.readline()
    assert "already running" in world.run("--execute", code=4).out
    assert world.run().names("DRY-RUN") == ["old"]
    assert world.finish(first, b"\n").code == 0
    assert (world.names(), world.audit().count("Done.")) == (["new"], 1)


def test_nothing_unattended_deletes_for_a_review_policy(world, one_old):
    world.policy(RULES + "review = true")
    ran = world.sweep()
    assert "WARNING: 1 item due for review" in ran.out
    assert f"run: sweeper purge --all --execute --policy p -c {world.config_file}\n" in ran.out
    assert ran.footer == "Done. deleted=0 skipped=1 mode=--execute"
    assert world.names() == ["new", "old"]
