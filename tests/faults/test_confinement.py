"""Each line of defence works alone, and a trial notices when it is taken away."""

import os

import pytest

from sweeper.linux import landlock
from tests.faults import forked, moments
from tests.faults.racer import unconfined
from tests.support import seams

needs_landlock = pytest.mark.skipif(not landlock.version(), reason="this kernel has no Landlock")
MISDEEDS = {
    "unlink": lambda outside, root: os.unlink(f"{outside}/sub/b"),
    "rmdir": lambda outside, root: os.rmdir(f"{outside}/empty"),
    "rename": lambda outside, root: os.rename(f"{outside}/sub", f"{outside}/other"),
    "move in": lambda outside, root: os.rename(f"{outside}/sub", f"{root}/taken"),
    "overwrite": lambda outside, root: os.close(os.open(f"{outside}/sub/b", os.O_WRONLY | os.O_TRUNC)),
    "create": lambda outside, root: os.mkdir(f"{outside}/new"),
}


@needs_landlock
@pytest.mark.parametrize("misdeed", MISDEEDS)
def test_landlock_alone_stops_a_worker_gone_wrong(world, make_estate, misdeed):
    (world / "outside/empty").mkdir(parents=True)
    estate = make_estate(settings="workers = 1")

    def go_wrong():
        try:
            MISDEEDS[misdeed](estate.outside, estate.root)
        except OSError as error:
            os.write(2, f"refused: {error.strerror}\n".encode())

    patch = forked.before(seams.unlinking, go_wrong)
    assert "refused: " in forked.run(world, "--execute", patches=[patch]).err
    estate.check_swept()

    world.file("data/more/old", 10**7)
    assert "refused: " not in forked.run(world, "--execute", patches=[patch, unconfined]).err
    with pytest.raises(AssertionError, match="wrong deletion or change"):
        estate.check_protected()


def mount_trial(world, mounts, estate, moment, patches=()):
    """Binds the sentinels into a doomed tree, too late for the snapshot of the mount table."""
    gate = forked.Gate()
    run = forked.start(world, "--execute", patches=[*patches, moment(gate.hold)])
    with gate:
        mounts.bind(estate.outside, f"{estate.remnants()[0]}/sub")
    ran = run.finish()
    estate.check_protected()
    return ran


def blind_to_mounts():
    seams.describing_directory.around(lambda real, descriptor: (0, *real(descriptor)[1:]))


def once_set_aside(estate):
    def moment(action):
        def patch():
            real, done = os.scandir, []

            def scandir(directory):
                if not done and "/.sweeper-" in os.readlink(f"/proc/self/fd/{directory}"):
                    done.append(action())
                return real(directory)

            os.scandir = scandir

        return patch

    return moment


@pytest.mark.root
def test_removal_does_not_cross_a_mount_that_appears_after_the_last_check(world, mounts, estate):
    ran = mount_trial(world, mounts, estate, once_set_aside(estate))
    assert ran.code == 1 and len(ran.targets("FAILED (is a mount point; the rest is in ")) == 1
    mounts.close()
    forked.run(world, "--execute")
    estate.check_swept()


@pytest.mark.root
def test_that_trial_fails_without_the_mount_check(world, mounts, estate):
    with pytest.raises(AssertionError, match="wrong deletion or change"):
        mount_trial(world, mounts, estate, once_set_aside(estate), [blind_to_mounts])


@pytest.mark.root
def test_a_mount_that_appears_after_the_scan_holds_its_item(world, mounts, estate):
    gate = forked.Gate()
    run = forked.start(world, "--execute", patches=[moments.after_the_scan(gate.hold)])
    with gate:
        mounts.bind(estate.outside, f"{estate.trees[0]}/sub")
    assert run.finish().targets("SKIPPED (mount)") == [estate.trees[0]]
    mounts.close()
    estate.check_log()
