"""What is in service stays, although no key of the policy says so."""

import pytest

from sweeper.guards.policy_guards import needs_leases
from tests.support import seams
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import before, setting
from tests.support.recipes import use_recipe
from tests.support.users import NOBODY
from tests.support.world import DAY

DUE = 'max_age = "7d"\nmin_keep = 0\n'
FILES = 'match = "**"\ntype = "file"\n'
CONTAINER = ("unshare", "--pid", "--fork", "--mount-proc")


def builds(world, directory="data", count=3):
    for number in range(1, count + 1):
        world.tree(f"{directory}/{number}", (100 - number) * DAY, files=["web/log"])


@pytest.mark.parametrize("target", ["data/2", "data/2/web/log", "data/2/gone"])
def test_a_link_beside_the_root_keeps_the_item_that_it_leads_into(world, target):
    world.policy(DUE)
    builds(world)
    world.link("www", target)
    world.link("all", "data")
    world.link("loop", "loop")
    assert world.sweep("run").names("SKIPPED (current") == world.names() == ["2"]


def test_so_does_a_link_named_current_in_the_root(world):
    world.policy("keep_last = 1")
    builds(world)
    world.link("data/current", "1", 200 * DAY)
    world.link("data/other", "2", 200 * DAY)
    world.sweep("run")
    assert world.names() == ["1", "3", "current"]
    world.link("data/current", "gone", 200 * DAY)
    world.sweep("run")
    assert world.names() == ["3"]


def test_so_does_one_beside_the_link_that_the_config_names_as_root(world):
    world.policy(f'root = "@/app/releases"\n{DUE}')
    builds(world, "disk/releases")
    world.link("app/releases", "../disk/releases")
    world.link("app/current", "releases/1")
    world.sweep("run")
    assert world.names("disk/releases") == ["1"]


def test_a_link_beside_the_root_is_read_again_before_each_removal(world):
    world.policy(DUE)
    builds(world)
    world.link("www", "data/3")
    world.run("run", "--execute", patch=between_plan_and_removal("os.symlink('data/2', 'n'); os.rename('n', 'www')"))
    assert world.names() == ["2", "3"]


def test_a_link_to_a_directory_of_items_does_not_stop_their_cleaning(world):
    world.policy(DUE + FILES)
    builds(world)
    world.link("logs", "data/1")
    world.link("one", "data/2/web/log")
    world.sweep("run")
    assert world.files() == ["2/web/log"]


@pytest.mark.root
@pytest.mark.parametrize("keys", ["", FILES])
@pytest.mark.parametrize("is_private", [False, True])
def test_the_source_of_a_bind_mount_stays(world, mounts, keys, is_private):
    world.policy(DUE + keys)
    builds(world)
    source = "data/2/web/log" if keys else "data/2/web"
    world.file("www") if keys else (world / "www").mkdir()
    if is_private:
        unshare = "import ctypes; ctypes.CDLL(None).unshare(0x20000)"
        world.hold(f"{unshare}; os.system('mount --make-rprivate / && mount --bind {source} www')", cwd=world.path)
    else:
        mounts.bind(world / source, "www")
    assert f"SKIPPED (mount: mounted at {world / 'www'})" in world.sweep("run").out
    assert world.files() == ["2/web/log"]


@pytest.mark.root
@pytest.mark.parametrize("keys", ["", FILES, 'trash = "1d"'])
@pytest.mark.parametrize("without", [(), ("setpriv", "--bounding-set=-lease")])
def test_a_file_that_is_open_outside_the_container_stays(world, keys, without):
    world.policy(DUE + keys)
    builds(world)
    for name in ("busy", "idle"):
        world.file(f"data/{name}", 50 * DAY)
    for name in ("busy", "2"):
        world.give_to(NOBODY, f"data/{name}")
    world.hold("files = open('data/busy'), open('data/2/web/log', 'a')", cwd=world.path)
    world.sweep("run", wrapper=(*CONTAINER, *without))
    assert [path for path in world.files() if not path.startswith(".sweeper-")] == ["2/web/log", "busy"]


@pytest.mark.root
@pytest.mark.parametrize("keys", ["", FILES])
def test_so_does_one_that_is_opened_after_the_plan(world, keys):
    world.policy(DUE + keys)
    builds(world)
    # The snapshot of the processes is from before, as if the opener were hidden.
    patch = between_plan_and_removal("file = open('data/2/web/log')")
    patch += setting(seams.snapshot_fresh_seconds, 60)
    ran = world.run("run", "--execute", wrapper=CONTAINER, patch=patch)
    assert "SKIPPED (in-use: a process that cannot be inspected)" in ran.out
    assert world.files() == ["2/web/log"]


def test_any_hidden_process_but_init_calls_for_leases():
    hidden = [[], ["pid 1 (init)"], ["pid 1 (init)", "pid 12 (nginx)"], ["other users' processes"]]
    assert list(map(needs_leases, hidden)) == [False, False, True, True]


@pytest.mark.parametrize("job", ["app", "team/jobs/app", "app/branches/main", "org/jobs/repo/branches/PR-1"])
def test_the_recipe_for_jenkins_keeps_what_jenkins_would(world, job):
    use_recipe(world, "jenkins")
    builds(world, top := f"var/lib/jenkins/jobs/{job}/builds", 24)
    builds(world, artifacts := f"{top}/24/archive/builds", 22)
    world.file(f"{top}/permalinks", content=b"lastFailedBuild -1\nlastSuccessfulBuild 3\nlastStableBuild 14\n")
    for number, keep in ((1, "false"), (2, "true")):
        world.file(f"{top}/{number}/build.xml", content=f"<build><keepLog>{keep}</keepLog></build>".encode())
    ran = world.sweep("run")
    assert (ran.names("DELETED"), ran.names("SKIPPED (current: Jenkins")) == (["1", "4"], ["2", "3"])
    assert len(world.names(artifacts)) == 22
    world.run("status", "--check")


@pytest.mark.parametrize("keys", ['match = "*/*"', 'match = "**/permalinks"\ntype = "file"'])
def test_permalinks_stay_while_they_name_a_build(world, keys):
    world.policy(f"{DUE}\n{keys}")
    for job, build in (("live", 2), ("stale", 1)):
        world.file(f"data/{job}/permalinks", content=b"lastFailedBuild -1\nlastSuccessfulBuild %d\n" % build)
    world.file("data/live/2/log")
    world.age("data", 50 * DAY)
    assert world.sweep("run").targets("DELETED") == [str(world / "data/stale/permalinks")]
    world.sweep("run")
    assert world.files() == ["live/2/log", "live/permalinks"]


def test_a_backup_of_jenkins_goes(world):
    world.policy(DUE)
    world.file("data/20200101/builds/2/build.xml", content=b"<keepLog>true</keepLog>")
    world.age("data", 50 * DAY)
    world.sweep("run")
    assert world.names() == []


def test_the_recipe_for_a_cache_keeps_a_fresh_download_with_an_old_date(world):
    use_recipe(world, "cache")
    world.file("var/cache/artifacts/tool.tgz", 400 * DAY)
    world.file("var/cache/artifacts/other.tgz")
    world.run("run", "--execute")
    assert world.names("var/cache/artifacts") == ["other.tgz", "tool.tgz"]


def test_an_item_that_arrives_at_the_end_of_one_of_many_links_stays(world):
    """Past a few dozen, the links beside a root are read only with the snapshot, in which this one dangles."""
    world.policy('max_age = "7d"\nmin_keep = 0')
    world.tree("data/unused", 30 * DAY)
    world.tree("late", 30 * DAY)
    for number in range(70):
        world.link(f"link-{number}", "data/late")
    world.run("--execute", patch=before(seams.walking, "os.rename('late', 'data/late')", call=1))
    assert world.names() == ["late"]
