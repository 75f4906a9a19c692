"""Worktrees under the approval of edits, and in a saved plan."""

from tests.stores.git.repos import BRANCHES, KEYS

CONFIRM = 'on_change = "confirm"\n'


def test_a_new_delete_branch_waits_for_approval(world, repo):
    world.policy(KEYS + CONFIRM)
    world.run("--execute")
    repo.worktree("w")
    repo.expire()
    world.policy(BRANCHES + CONFIRM)
    assert world.sweep().names("SKIPPED (rule-change)") == ["w"]
    assert repo.branches() == ["agents/w", "main"]
    world.run("approve", "p", "--yes")
    assert (world.sweep().names("DELETED"), repo.branches()) == (["w"], ["main"])


def test_a_new_discard_unsaved_takes_only_the_clean_worktree(world, repo):
    world.policy(KEYS + CONFIRM)
    world.run("--execute")
    repo.worktree("clean")
    (repo.worktree("dirty") / "notes").write_text("work")
    repo.expire()
    world.policy(KEYS + CONFIRM + "discard_unsaved = true")
    assert world.sweep().names("SKIPPED (rule-change)") == world.names() == ["dirty"]


def test_a_saved_plan_lists_the_branch_and_takes_it(world, repo):
    repo.worktree("w")
    repo.expire()
    world.run("scan", "--save", "plan.json")
    assert "#agents/w" in (world / "plan.json").read_text()
    assert (world.sweep("apply", "plan.json").names("DELETED"), repo.branches()) == (["w"], ["main"])
