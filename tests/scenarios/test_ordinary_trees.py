"""Every recipe and every shipped example cleans an ordinary tree, and stays healthy."""

import pwd
from datetime import UTC, datetime

import pytest

from tests.scenarios.test_runtime_cache import ALONE
from tests.support.databases import Db
from tests.support.recipes import AHEAD, LATER, use_recipe
from tests.support.world import DAY, HOUR, REPO

DUMP = b"x" * 20_000


def named(world, form, days):
    """`form` has the codes of `strftime`, and `{n}` for a number that rises from day to day."""
    return datetime.fromtimestamp(world.now - days * DAY, UTC).strftime(form).replace("{n}", str(1000 - days))


def files(world, form, ages, content=b"x"):
    return [world.file(named(world, form, days), days * DAY, content) for days in ages]


def trees(world, form, ages, inside=("app.bin",)):
    return [world.tree(named(world, form, days), days * DAY, inside) for days in ages]


def split(paths, kept):
    """Of paths that are newest first, returns those that must stay and those that must go."""
    return paths[:kept], paths[kept:]


def together(*fates):
    return [path for stay, _ in fates for path in stay], [path for _, go in fates for path in go]


def releases(world):
    fates = []
    for app in ("shop", "wiki"):
        made = trees(world, f"srv/apps/{app}/releases/%Y%m%d120000", range(1, 9), ["REVISION"])
        world.link(f"srv/apps/{app}/current", made[0])
        fates.append(split(made, 5))
    return together(*fates)


def dumps(world):
    world.file("mnt/backup/postgres/.mounted")
    stay, go, ages = [], [], (*range(1, 8), *range(40, 401, 30))
    for database in ("crm", "shop"):
        for suffix, content in (("", DUMP), (".sha256", b"sum")):
            made = files(world, f"mnt/backup/postgres/{database}-%Y-%m-%d.sql.gz{suffix}", ages, content)
            stay, go = stay + made[:7], [*go, made[-1]]
    return stay, go


def site(world):
    newer = files(world, "var/backups/site/site-%Y-%-m-%-d.tar", (1, 2, 3, 4))
    return split(newer + files(world, "var/backups/site/site-%G-W%V.tar", (20, 27)), 3)


def numbered(world):
    return split(trees(world, "srv/ci/builds/build-{n}", range(1, 14)), 10)


def versions(world):
    return together(*(split(files(world, f"srv/downloads/app-{m}.{{n}}.0.tar.gz", range(1, 6)), 3) for m in (1, 2)))


def shop(world):
    parts = ("db.sql", "files.tar")
    return together(*(split(files(world, f"srv/backup/shop/%Y%m%d-0300-{p}", range(1, 11)), 7) for p in parts))


def incremental(world):
    full = files(world, "srv/backup/home/%Y-%m-%d-full.tar", (4, 11, 18, 25), DUMP)
    others = files(world, "srv/backup/home/%Y-%m-%d-inc.tar", (days for days in range(1, 25) if days % 7 != 4))
    return together(split(full, 3), split(others, 15))


def archives(world):
    made = files(world, "srv/backup/archives/%Y-%m-%d.tar", range(1, 15))
    # The last of a week or a month can have a slot: the next day is then a Monday or a first.
    plain = [
        days for days in range(8, 14) if named(world, "%u", days - 1) != "1" and named(world, "%d", days - 1) != "01"
    ]
    return made[:7], [made[days - 1] for days in plain]


def app_logs(world):
    audit = files(world, "var/log/app/audit/%F.log", (1, 90))
    return together(split(files(world, "var/log/app/web/app.log.%F", range(35)), 30), (audit, []))


def cache(world):
    # The test must not depend on how full this disk is.
    world.config_file.write_text(world.config_file.read_text().replace('"15%"', '"1MB"'))
    return split(files(world, "var/cache/artifacts/pkg-{n}.tgz", (0, 7, 80, 100, 300)), 3)


def uploads(world):
    return split(trees(world, "srv/uploads/%Y/%m/%d", (1, 2, 170, 190, 191)), 3)


def compress_logs(world):
    world.file("mnt/archive/app/.mounted")
    return together(
        split(files(world, "var/log/app/%F.log", range(10)), 7),
        split(files(world, "var/log/app/%F.log.gz", range(10, 33)), 20),
        split(files(world, "mnt/archive/app/%F.log.gz", (33, 200, 370)), 2),
    )


def reports(world):
    (world / "srv/sweeper-trash").mkdir(parents=True)
    return split(files(world, "srv/www/reports/%F.pdf", range(1, 130, 7)), 15)


def cores(world):
    made = [world.file(f"var/crash/core.{pid}") for pid in (4711, 812)]
    for path, days in zip(made, (1, 5), strict=True):
        with path.open("r+b") as file:
            file.truncate(200_000_000)
        world.age(path, days * DAY)
    return together(split(made, 1), (files(world, "var/crash/core.{n}", [9]), []))


def web_spool(world):
    made = files(world, "srv/spool/job-{n}", (0, 3, 8, 9))
    world.give_to(pwd.getpwnam("www-data").pw_uid, "srv/spool")
    return together(split(made, 2), (files(world, "srv/spool/other", [30]), []))


def scratch(world):
    return split(files(world, "srv/scratch/tmp{n}", (0, 9, 11, 40)), 2)


def jenkins(world):
    jobs = ("app", "team/jobs/api", "site/branches/main")
    fates = (trees(world, f"var/lib/jenkins/jobs/{job}/builds/{{n}}", range(1, 24), ["build.xml"]) for job in jobs)
    return together(*(split(made, 20) for made in fates))


def empty(world):
    full = trees(world, "srv/share/project", [90]) + trees(world, "srv/share/code.git/refs", [90], [])
    return together(split(trees(world, "srv/share/dir{n}", (3, 40), []), 1), (full, []))


def agents(world):
    db = Db(world, "CREATE TABLE plans (sandbox, state); CREATE TABLE sessions (last_active)", "srv/agents/state.db")
    db.insert([(db.iso(1),), (db.iso(40),)], "sessions")
    first, *middle = files(world, "srv/agents/checkpoints/plan/step-{n}", range(53, 0, -1))
    return together(
        split(trees(world, "srv/agents/sandboxes/plan-{n}", (0, 1, 3)), 2),
        ([first, *middle[3:]], middle[:3]),
        split(files(world, "srv/agents/logs/%F.log", (0, 1, 31)), 2),
        split(files(world, "srv/agents/backups/%F.tar", range(10)), 7),
    )


def builds(world):
    made = trees(world, "srv/builds/%Y%m%d-030000", range(10))
    world.link("srv/current", made[0])
    return split(made, 7)


def monitor(world):
    schema = """CREATE TABLE findings (status, updated_at); CREATE TABLE metrics (recorded_at);
        CREATE TABLE runs (started_at)"""
    db = Db(world, schema, "var/lib/monitor/findings.db")
    db.insert([("open", db.iso(300)), ("fixed", db.iso(200)), ("fixed", db.iso(1))], "findings")
    db.insert([(db.ago(100),), (db.ago(1),)], "metrics")
    db.insert([(db.iso(100),), (db.iso(1),)], "runs")
    return together(
        (files(world, "var/lib/monitor/run.log", [0]), []),
        split(files(world, "var/lib/monitor/backups/findings-%F.db", range(7)), 5),
        split(trees(world, "var/lib/monitor/snapshots/%F", range(1, 45, 7)), 5),
    )


def runtime_cache(world):
    top = "etc/.runtime-cache"
    return together(
        split(trees(world, f"{top}/container-runs/web/run-{{n}}", (0, 4)), 1),
        split(trees(world, f"{top}/automation/pytest-{{n}}", (0, 2)), 1),
        split(trees(world, f"{top}/pnpm-install-safe.{{n}}", [0]), 1),
        (files(world, f"{top}/reports/%F.html", [300]), [world.link(f"{top}/temp/link", "gone", 2 * HOUR)]),
    )


def runs_of_tests(world):
    made = [trees(world, f"etc/pytest-logs/{('python', 'e2e')[d % 2]}-%Y%m%d-120000", [d])[0] for d in range(1, 14)]
    return split(made, 10)


RECIPES = {
    each.__name__.replace("_", "-"): each
    for each in (
        *(releases, dumps, site, numbered, versions, shop, incremental, archives, app_logs, cache, uploads),
        *(compress_logs, reports, cores, web_spool, scratch, jenkins, empty),
    )
}
EXAMPLES = {
    "agents": agents,
    "builds": builds,
    "monitor": monitor,
    "runtime-cache": runtime_cache,
    "test-runs": runs_of_tests,
}


def check(world, plant, *command, patch="", **options):
    world.now += AHEAD - 60
    stay, go = plant(world)
    for _ in range(2):
        world.run(*command, "--execute", patch=f"{LATER}\n{patch}", **options)
        assert [path for path in stay if not path.exists()] == []
        assert go and [path for path in go if path.exists() or path.is_symlink()] == []
        world.run("status", "--check", patch=LATER)


def test_none_is_left_out():
    assert sorted(path.stem for path in (REPO / "etc/recipes").iterdir()) == sorted(RECIPES)
    assert sorted(path.stem for path in (REPO / "etc/examples").iterdir()) == sorted(EXAMPLES)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.root] if name == "web-spool" else []) for name in RECIPES]
)
def test_recipe(world, name):
    use_recipe(world, name)
    check(world, RECIPES[name], "run")


@pytest.mark.parametrize("name", ["agents", "builds", "test-runs"])
def test_example(world, name):
    world.example(name)
    check(world, EXAMPLES[name], "run")


def test_the_example_under_review(world):
    world.example("monitor")
    check(world, monitor, "purge", "--all", answer="y\n" * 6)


@pytest.mark.root
def test_the_example_that_must_see_every_process(world):
    world.config((REPO / "etc/examples/runtime-cache.toml").read_text().replace("[settings]", ""))
    check(world, runtime_cache, "run", **ALONE)


@pytest.mark.root
@pytest.mark.parametrize(("name", "root"), [("web-spool", "srv/spool"), ("scratch", "srv/scratch")])
def test_a_file_that_has_just_arrived_with_an_old_date_stays(world, name, root):
    use_recipe(world, name)
    world.file(f"{root}/unpacked", 400 * DAY)
    world.give_to(pwd.getpwnam("www-data").pw_uid, root)
    world.run("run", "--execute")
    assert world.names(root) == ["unpacked"]
