"""An earlier release was killed in a run. After the upgrade, the log has exactly one line for each deletion."""

import gzip
import re

import pytest

from tests.compat.release import ROTATED_LINES
from tests.stores.git.repos import git
from tests.support.databases import read_copy, row_names
from tests.support.world import targets


@pytest.fixture(params=["same boot", pytest.param("rebooted", marks=pytest.mark.slow)])
def recover(request, world, lay_out):
    """Runs twice under rules that keep everything, so that all that happens stems from the journal."""

    def run(name):
        lay_out(name, rebooted=request.param == "rebooted")
        world.config_file.write_text(re.sub(r"keep_last = \d", "keep_last = 99", world.config_file.read_text()))
        before = world.snapshot()
        world.run()
        assert world.snapshot() == before
        ran = world.run("--execute")
        assert not re.search("cannot (recover|tell)", ran.out), ran.out
        assert world.run("--execute").targets("DELETED") == []
        assert not list(world.state_dir.glob("journal-*"))

    return run


@pytest.fixture
def logged(world):
    def names(head):
        return sorted(target.removeprefix(f"{world.path}/data/") for target in targets(world.audit(), head))

    return names


def test_files_that_went_unlogged_get_their_lines(world, recover, logged):
    recover("files_not_logged")
    assert (logged("DELETED"), world.names()) == (["a", "b"], ["c", "d", "new"])


def test_files_that_were_logged_get_no_second_line(world, recover, logged):
    recover("files_logged")
    assert (logged("DELETED"), world.names()) == (["a", "b", "c", "d"], ["new"])
    assert "inferred" not in world.audit()


def test_an_intact_directory_that_was_set_aside_gets_its_name_back(world, recover, logged):
    recover("tree_set_aside")
    assert (logged("DELETED"), world.names()) == ([], ["new", "old"])
    assert world.files("data/old") == ["lib/three", "one", "two"]


@pytest.mark.parametrize("name", ["tree_half_removed", "tree_with_remnant_note"])
def test_a_half_removed_directory_is_finished_and_logged_by_its_own_name(world, recover, logged, name):
    recover(name)
    assert logged("DELETED") == ["old"]
    assert (world.names(), world.files()) == (["new"], ["new/app.bin", "new/lib/core.so"])


def test_a_deleted_worktree_loses_its_registration_and_its_branch(world, recover, logged):
    recover("worktree_still_registered")
    assert (logged("DELETED"), world.names(), world.names("repo/.git/worktrees")) == (["old"], ["new"], ["new"])
    assert git(world / "repo", "branch", "--format=%(refname:short)").split() == ["agents/new", "main"]
    assert logged("ALSO") == [f"{world.path}/repo/.git#agents/old", f"{world.path}/repo/.git/worktrees/old"]


@pytest.mark.parametrize("name", ["log_copied", "log_emptied"])
def test_a_rotation_ends_with_one_archive_that_has_every_line(world, recover, logged, name):
    recover(name)
    log, archive = (world / "data" / each for each in world.names())
    assert (log.read_bytes(), gzip.decompress(archive.read_bytes())) == (b"", ROTATED_LINES)
    assert logged("ROTATED") == ["run.log"]


def test_rows_that_went_unlogged_get_their_lines(world, recover):
    recover("rows_committed")
    assert row_names(targets(world.audit(), "DELETED")) == ["1", "2", "3", "4"]
    assert read_copy(world / "app/app.db") == [5, 6]
