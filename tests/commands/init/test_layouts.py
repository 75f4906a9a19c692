"""`sweeper init` on layouts modelled on real programs."""

import hashlib
import os
import tomllib
from datetime import UTC, datetime
from typing import NamedTuple

import pytest

pytestmark = pytest.mark.slow

DAY = 86400
STRAYS = ("README.md", "backup.log", "run.sh")


class Case(NamedTuple):
    """Six runs, a day apart. Each makes these paths, in which {n} counts up, {back} down, and {hash} is the run's."""

    paths: str
    sort: str
    options: str = "--keep-last 2"
    kept: int = 2
    """How many of the newest runs stay."""
    directory: str = "data"
    link: tuple[str, str] | None = None
    """A link, and what it leads to in the oldest run, which then stays."""
    others: str = ""


AGE = {"options": "--max-age 60h", "kept": 3}
CASES = {
    "capistrano": Case(
        "releases/%Y%m%d%H%M%S/app.rb",
        "releases",
        link=("current", "releases/%Y%m%d%H%M%S"),
        others="shared/log/app.log.1",
    ),
    "deployer": Case("{n}/index.php", "releases", directory="releases", link=("../current", "{n}")),
    "releases by commit": Case("{hash:.7}/app.js", "releases", link=("current", "{hash:.7}")),
    "several applications": Case(
        "shop/releases/%Y%m%d%H%M%S/a blog/releases/%Y%m%d%H%M%S/a",
        "backups|dated|releases",
        link=("shop/current", "shop/releases/%Y%m%d%H%M%S"),
    ),
    "pg_dump": Case("shop-%F.dump crm-%F.dump", "backups", others="before-upgrade-2020-01-05.dump"),
    "mysqldump with checksums": Case("db_%Y%m%d_%H%M.sql.gz db_%Y%m%d_%H%M.sql.gz.sha256", "backups"),
    "automysqlbackup": Case("daily/shop/shop_%F_%Hh%Mm.%A.sql.gz daily/crm/crm_%F_%Hh%Mm.%A.sql.gz", "backups"),
    "mongodump": Case("dump-%F/shop/users.bson", "backups"),
    "pg_basebackup": Case("%F/PG_VERSION %F/base/1", "backups", directory="backups"),
    "gitlab": Case("%s_%Y_%m_%d_16.{n}.0_gitlab_backup.tar", "backups"),
    "vzdump": Case(
        " ".join(
            f"vzdump-qemu-{vm}-%Y_%m_%d-%H_%M_%S.{end}"
            for vm in (100, 101)
            for end in ("vma.zst", "vma.zst.notes", "log")
        ),
        "backups",
    ),
    "discourse": Case("forum-%F-%H%M%S-v20200101000000.tar.gz", "backups"),
    "etcd": Case("etcd-snapshot-node1-%s", "backups"),
    "a database called delta": Case("delta-%F.sql shop-%F.sql", "backups"),
    "redis": Case("dump-%s123.rdb", "backups"),
    "a set": Case("%Y%m%d-%H%M-db.sql %Y%m%d-%H%M-files.tar", "backups"),
    "volumes": Case("site-%F.7z.001 site-%F.7z.002", "backups"),
    "hosts by name": Case("web1-%F.tgz web2-%F.tgz", "backups"),
    "hosts by directory": Case("web1/etc-%F.tgz web2/etc-%F.tgz", "backups"),
    "day first": Case("site_%d-%m-%Y.zip", "backups"),
    "month first": Case("site_%m-%d-%Y.zip", "backups"),
    "month names": Case("site-%d%b%Y.tar", "backups"),
    "short years": Case("site-%y%m%d.tar", "backups"),
    "iso times": Case("dump-%FT%TZ.tgz", "backups"),
    "rsync snapshots": Case("%F-%H%M%S/etc/passwd", "backups", link=("latest", "%F-%H%M%S")),
    "rsnapshot": Case("daily.{back}/host/etc/passwd", "backups|builds", directory="snapshots"),
    "camera": Case("%Y/%m/%d/clip.mp4", "dated", options="--keep-last 2"),
    "hive": Case("year=%Y/month=%m/day=%d/part-0.parquet", "dated"),
    "dumps by month": Case("%Y/%m/db-%F.sql", "backups"),
    "reports": Case("sales-%F.pdf", "dated"),
    "jenkins": Case("{n}/build.xml", "builds", directory="builds", others="permalinks"),
    "jenkins home": Case("jobs/api/builds/{n}/log jobs/web/builds/{n}/log", "builds", others="jobs/api/config.xml"),
    "influx": Case("%Y%m%dT%H%M%SZ.manifest %Y%m%dT%H%M%SZ.s{n}.tar.gz", "backups", directory="backup"),
    "coredumps": Case("core.app.0.{hash}.{n}.%s000000.zst", "dated", directory="coredump"),
    "tarballs": Case("app-1.{n}.0.tar.gz app-1.{n}.0.tar.gz.asc", "versions", others="app-latest.tar.gz"),
    "debs": Case("api_2.{n}-1_amd64.deb cli_0.{n}-1_amd64.deb", "versions"),
    "maven": Case("com/acme/lib/1.{n}/lib-1.{n}.jar", "versions", others="com/acme/lib/maven-metadata.xml"),
    "logrotate": Case(
        "access.log.{back}.gz error.log.{back}", "logs", others="access.log error.log php8.2-fpm.log", **AGE
    ),
    "dateext": Case("messages-%Y%m%d.gz nginx/access.log-%Y%m%d", "logs", others="messages nginx/access.log", **AGE),
    "tomcat": Case("catalina.%F.log localhost_access_log.%F.txt", "logs", others="catalina.out", **AGE),
    "nginx cache": Case("{hash:.1}/{hash:.2}/{hash}", "cache", directory="cache", **AGE),
    "go cache": Case("{hash:.2}/{hash}-a {hash:.2}/{hash}-d", "cache", directory="go-build", others="trim.txt", **AGE),
    "php sessions": Case("sess_{hash}", "cache", directory="sessions", **AGE),
    "uploads": Case("{hash:.2}/{hash}", "named by hash", directory="assessments", **AGE),
    "tmp": Case("{word}.csv", "no known", options="", kept=6, directory="tmp"),
    "scratch": Case("{word}.csv", "no known", **AGE),
}


def spell(world, text, back):
    moment = datetime.fromtimestamp(world.now - back * DAY - 60, UTC)
    digest = hashlib.sha256(b"%d" % back).hexdigest()[:32]
    word = ("ant", "bison", "crow", "gnu", "hen", "ibis")[back % 6]
    return moment.strftime(text).format(n=12 - back, back=back + 1, hash=digest, word=word)


def adopt(world, directory, *options):
    """Writes the policy, has `check` pass it without a doubt, and runs it. Returns what `init` said."""
    world.config("")
    before = world.snapshot(directory)
    ran = world.run("init", world / directory, *options, "--write")
    assert world.snapshot(directory) == before
    assert "WARNING" not in ran.err, ran.out
    world.run("check")
    [policy] = world.run("scan", "--json").json()["policies"].values()
    assert policy["problems"] == policy["aborts"] == [], ran.out
    world.run("--execute")
    return ran


def left(world, directory):
    return {
        each
        for each in world.files(directory)
        if ".sweeper" not in each and not (world / directory / each).is_symlink()
    }


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_policy_takes_the_old_and_leaves_the_rest(world, case):
    top = f"srv/{case.directory}"
    staying = {*STRAYS, *case.others.split()}
    for name in staying:
        world.file(f"{top}/{name}", 900 * DAY)
    live = spell(world, case.link[1], 5) if case.link else None
    for back in range(6):
        for path in spell(world, case.paths, back).split():
            world.file(f"{top}/{path}", back * DAY)
            for parent in (world / top / path).parents[: path.count("/")]:
                os.utime(parent, (world.now - back * DAY,) * 2)
            if back < case.kept or path.startswith(f"{live}/"):
                staying.add(path)
    if case.link:
        world.link(f"{top}/{case.link[0]}", world / top / live)
    ran = adopt(world, top, *case.options.split())
    assert left(world, top) == staying, ran.out
    assert any(each in ran.err.splitlines()[0].partition(" has ")[2] for each in case.sort.split("|")), ran.out


@pytest.mark.parametrize(
    ("full", "incremental"),
    [
        ("home-%F-full.tar", "home-%F-inc.tar"),
        ("home-%F.tar", "home-%F-incr.tar"),
        ("Job%FT%H%M%S.vbk", "Job%FT%H%M%S.vib"),
        ("JobD%FT%H%M%S_{hash:.4}.vbk", "JobD%FT%H%M%S_{hash:.3}a.vib"),
        ("JobD%FT%H%M%S_DB0{n:x}.vbk", "JobD%FT%H%M%S_ABC{n:X}.vib"),
        ("home_%F_full.1.dar home_%F_full.2.dar", "home_%F_diff.1.dar"),
        ("shop/FULL/shop_FULL_%F.bak crm/FULL/crm_FULL_%F.bak", "shop/LOG/shop_LOG_%F.trn crm/DIFF/crm_DIFF_%F.bak"),
        ("shop_%F.bak", "shop_%F.dif"),
        ("shop_%F.bak", "shop_%F.trn"),
        ("home-%F.level0.dump", "home-%F.level1.dump"),
        ("full/%F/xtrabackup_info", "incr/%F/xtrabackup_info"),
        ("a-full-%F.tar b-full-%F.tar", "a-diff-%F.tar b-diff-%F.tar"),
        ("dup-full.%F.vol1.gpg dup-full.%F.vol2.gpg dup-full.%F.manifest", "dup-inc.%F.vol1.gpg dup-inc.%F.manifest"),
    ],
)
def test_an_incremental_keeps_its_full_backup(world, full, incremental):
    runs = [spell(world, full if back % 4 == 3 else incremental, back).split() for back in range(12)]
    for back, paths in enumerate(runs):
        for path in paths:
            world.file(f"data/{path}", back * DAY)
    ran = adopt(world, "data", "--keep-last", "1")
    assert left(world, "data") == {path for paths in runs[:4] for path in paths}, ran.out


def test_without_options_backups_thin_out_and_can_be_restored(world):
    names = [world.file(spell(world, "data/db-%F.sql", back), back * DAY).name for back in range(60)]
    ran = adopt(world, "data")
    assert set(names[:14]) < left(world, "data") < set(names)
    assert "thin out" in ran.err
    assert tomllib.loads(ran.out)["policy"]["data"].keys() >= {"trash", "schedule"}


@pytest.mark.parametrize("path", ["@-%F.sql.gz", "%F_@.dump", "@/@_%F.sql.gz", "@/FULL/@_%F.bak @/DIFF/@_%F-2.bak"])
def test_a_database_that_is_added_later_is_cleaned_too_and_counted_on_its_own(world, path):
    def dump(database, backs):
        names = [(name, back) for back in backs for name in spell(world, path.replace("@", database), back).split()]
        return {name for name, back in names if world.file(f"data/{name}", back * DAY + 60 * ("FULL" in name))}

    old = dump("shop", range(2)) | dump("crm", range(2))
    adopt(world, "data", "--keep-last", str(2 * len(path.split())))
    dump("wiki", range(2, 5))
    new = dump("wiki", range(2))
    world.run("--execute")
    assert left(world, "data") == old | new


def test_the_live_release_of_an_application_that_is_added_later_stays(world):
    def deploy(application):
        for number in (1, 2, 3):
            os.utime(world.file(f"apps/{application}/releases/{number}/a", DAY).parent, (number, number))
        world.link(f"apps/{application}/current", world / f"apps/{application}/releases/1")

    for letter in "abcdefghijklmnopqrstu":
        deploy(f"site-{letter}")
    adopt(world, "apps", "--keep-last", "1")
    deploy("new")
    world.run("--execute")
    assert left(world, "apps/new") == {"releases/1/a", "releases/3/a"}


@pytest.mark.parametrize(
    ("directory", "path", "later"),
    [
        ("cache", "{hash}", "settings.json database.sqlite configuration.backup"),
        ("cache", "{hash:.2}/{hash}", "db/settings.json"),
        ("logs", "app.log.{back}.gz", "app.log.2024-incident app.log.1.keep"),
        ("logs", "app.log.{back}.gz", "audit.log.1.gz Payments.log.2"),
        ("logs", "web/app.log.{back}.gz", "web/db-audit.log.1.gz"),
        ("logs", "app.log-%Y%m%d", "app.log-20240101-incident"),
    ],
)
def test_what_a_person_puts_there_later_stays(world, directory, path, later):
    recent = {spell(world, path, back) for back in range(3)}
    for name in recent:
        world.file(f"{directory}/{name}", DAY)
    adopt(world, directory)
    for name in (spell(world, path, 200), *later.split()):
        world.file(f"{directory}/{name}", 200 * DAY)
    world.run("--execute")
    assert left(world, directory) == {*recent, *later.split()}


@pytest.mark.parametrize("path", ["ORCL_%Y%m%d_s{back}_p1.bkp", "%Y_%m_%d/o1_mf_nnndf_{back}_.bkp"])
def test_what_may_be_rmans_pieces_needs_review(world, path):
    for back in range(20):
        world.file(spell(world, f"backup/{path}", back), back * DAY)
    out = world.run("init", world / "backup").out
    assert "\nreview = true" in out and "RMAN" in out


def test_a_stopped_job_gets_a_floor(world):
    names = [world.file(spell(world, "data/db-%F.sql", back), back * DAY).name for back in range(50, 62)]
    assert "Check the job" in adopt(world, "data", "--max-age", "7d").err
    assert left(world, "data") == set(names[:7])


def test_a_large_directory_is_sampled(world):
    first = world.file("cache/first", 100 * DAY)
    for number in range(51_000):
        os.link(first, world / "cache" / hashlib.md5(b"%d" % number).hexdigest())
    ran = world.run("init", world / "cache")
    assert "hashed cache: about 51000" in ran.err
    assert "Of a sample of 200, a run would delete 200 items" in ran.err
    assert isinstance(tomllib.loads(ran.out)["policy"]["cache"]["match"], str)


def test_only_write_changes_anything_and_only_once(world):
    for back in range(3):
        world.file(spell(world, "data/db-%F.sql", back))
    before = world.snapshot()
    printed = world.run("init", world / "data").out
    assert "max_age" in world.run("init", world / "data", "--max-age", "6m", "--write", code=2).err
    assert world.snapshot() == before
    assert "sweeper scan -p data" in world.run("init", world / "data", "--write").err
    assert (world / "etc/conf.d/data.toml").read_text() == printed.lstrip()
    world.run("check", "--config-only")
    assert "already cleans" in world.run("init", world / "data", "--write", code=2).err
