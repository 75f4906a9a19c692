"""A worktree stays while it holds anything that exists nowhere else."""

import shutil

import pytest

from tests.stores.git.repos import BRANCHES, KEYS, commit, git, new_tree
from tests.support import seams
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import switching_off
from tests.support.world import DAY

GUARD_OFF = switching_off(seams.unsaved_check)


def write(path, text="precious"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def staged(path):
    write(path / "new")
    git(path, "add", "new")


def detached_commit(path):
    git(path, "checkout", "--detach")
    commit(path)


def private_reference(path):
    git(path, "update-ref", "refs/worktree/mine", commit(path))
    git(path, "reset", "--hard", "main")


def private_tree(path):
    git(path, "update-ref", "refs/worktree/snapshot", new_tree(path))


def aliased_branch(path):
    commit(path)
    git(path, "symbolic-ref", "refs/heads/alias", git(path, "symbolic-ref", "HEAD"))


def hidden(flag):
    def hide(path):
        git(path, "update-index", flag, "README")
        write(path / "README")

    return hide


def autostashed(path):
    write(path / "README")
    git(path, "rebase", "--autostash", "--root", "--exec", "false", check=False)


def corrupt_index(path):
    write(path.parents[1] / "repo/.git/worktrees" / path.name / "index", "junk")


WORK = {
    "modified": (lambda path: write(path / "README"), "modified file README"),
    "removed": (lambda path: (path / "README").unlink(), "modified file README"),
    "staged": (staged, "modified file new"),
    "untracked": (lambda path: write(path / "a/notes"), "untracked file a/notes"),
    "ignored": (lambda path: write(path / ".env"), "ignored file .env is not disposable"),
    "unmerged": (commit, "would become unreachable"),
    "detached": (detached_commit, "would become unreachable"),
    "private": (private_reference, "would become unreachable"),
    "snapshot": (private_tree, "unsaved: tree "),
    "aliased": (aliased_branch, "would become unreachable"),
    "assumed": (hidden("--assume-unchanged"), "README is marked"),
    "sparse": (hidden("--skip-worktree"), "README is marked"),
    "rebasing": (autostashed, "a rebase is in progress"),
    "corrupt": (corrupt_index, "git cannot tell"),
    "locked": (lambda path: git(path, "worktree", "lock", path), "locked"),
}


@pytest.fixture
def every_kind(repo):
    for name, (make, _) in WORK.items():
        make(repo.worktree(name))
    repo.worktree("clean")
    repo.expire()
    return repo


def test_each_kind_of_work_keeps_its_worktree_and_says_why(world, each_git, every_kind):
    ran = world.sweep()
    assert ran.names("DELETED") == ["clean"]
    assert world.names() == every_kind.registered() == sorted(WORK)
    for name, (_, reason) in WORK.items():
        (line,) = [line for line in ran.out.splitlines() if line.endswith(f"/data/{name}")]
        assert "SKIPPED (unsaved: " in line and reason in line


def test_without_the_guard_that_work_would_be_lost(world, every_kind):
    world.run("--execute", patch=GUARD_OFF)
    assert world.names() == []


def test_discard_unsaved_waives_all_but_the_lock(world, every_kind):
    unmerged = every_kind.git("rev-parse", "agents/unmerged")
    world.policy(BRANCHES + "discard_unsaved = true")
    ran = world.sweep()
    assert world.names() == every_kind.registered() == ran.names("SKIPPED (unsaved: locked)") == ["locked"]
    assert f"ALSO (branch at {unmerged}): {every_kind.path}/.git#agents/unmerged" in world.audit()
    assert "agents/unmerged" not in every_kind.branches()


def test_only_ignored_files_can_be_disposable(world, repo):
    files = {
        "top": "node_modules/a/b.js",
        "deep": "web/node_modules/b.js",
        "glob": "src/x.pyc",
        "part": "build/cache/x",
        "stays-beside": "build/results/x",
        "stays-untracked": "scratch/x",
        "stays-anchored": "web/build/cache/x",
    }
    for name, file in files.items():
        write(repo.worktree(name) / file)
    repo.expire()
    world.policy(KEYS + 'disposable = ["node_modules", "*.pyc", "build/cache", "scratch"]')
    assert world.sweep().names("DELETED") == ["deep", "glob", "part", "top"]
    assert world.names() == ["stays-anchored", "stays-beside", "stays-untracked"]


def test_a_repository_cannot_configure_its_work_out_of_sight(world, repo):
    write(repo.worktree("w") / "notes")
    repo.git("config", "status.showUntrackedFiles", "no")
    repo.git("config", "core.worktree", repo.path)
    repo.expire()
    assert world.sweep().names("SKIPPED (unsaved: untracked") == world.names() == ["w"]


def test_commits_that_something_lasting_holds_are_saved(world, repo):
    holders = {"branch": "refs/heads/other", "tag": "refs/tags/v1", "pushed": "refs/remotes/origin/x"}
    shas = [commit(repo.worktree(name)) for name in holders]
    for reference, sha in zip(holders.values(), shas, strict=True):
        repo.git("update-ref", reference, sha)
    shas.append(commit(repo.worktree("kept-branch", "-b", "feature")))
    shas.append(commit(repo.worktree("seen")))
    repo.git("worktree", "add", "--detach", world / "elsewhere", shas[-1])
    repo.expire()
    world.sweep()
    assert world.names() == []
    assert all(map(repo.reaches, shas))


def test_a_tree_that_the_repository_also_names_is_saved(world, repo):
    private_tree(path := repo.worktree("w"))
    repo.git("update-ref", "refs/snapshots/w", tree := git(path, "rev-parse", "refs/worktree/snapshot"))
    repo.expire()
    assert world.sweep().names("DELETED") == ["w"]
    assert repo.git("rev-parse", "refs/snapshots/w") == tree


@pytest.mark.parametrize("second", [("--detach",), ("-b", "agents/b")])
@pytest.mark.parametrize("first", [("--detach",), ("-b", "agents/a")])
def test_two_doomed_worktrees_do_not_vouch_for_each_other(world, repo, first, second):
    sha = commit(repo.worktree("a", *first))
    git(repo.worktree("b", *second), "reset", "--hard", sha)
    repo.expire()
    assert world.sweep().names("SKIPPED (unsaved: commit") == world.names() == ["a", "b"]
    assert repo.reaches(sha)


@pytest.mark.parametrize("rules", ['max_age = "48h"', "max_count = 1"])
def test_a_worktree_that_stays_holds_commits_for_one_that_goes(world, repo, rules):
    sha = commit(repo.worktree("old"))
    git(repo.worktree("young"), "reset", "--hard", sha)
    repo.expire()
    world.age("data/young", 0)
    world.policy(f'kind = "worktrees"\ndelete_branch = "agents/*"\n{rules}')
    world.sweep()
    assert world.names() == ["young"]
    assert repo.reaches(sha)


def test_a_limit_passes_over_unsaved_work(world, repo):
    for age, name in enumerate(("new", "middle", "oldest")):
        path = repo.worktree(name)
        if name == "oldest":
            write(path / "notes")
        world.age(f"data/{name}", age * 1000)
    world.policy('kind = "worktrees"\nmax_count = 2')
    world.sweep()
    assert world.names() == ["new", "oldest"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("git -C repo worktree lock ../data/w", "unsaved: locked"),
        ("git -C repo branch -D holder", "unsaved: commit"),
        ("git -C data/w checkout -b renamed", "changed"),
        ("touch data/w/notes", "unsaved: untracked"),
    ],
)
def test_git_is_asked_again_before_removal(world, repo, change, reason):
    repo.git("branch", "holder", commit(repo.worktree("w")))
    repo.worktree("other")
    repo.expire()
    patch = between_plan_and_removal(f"assert not os.system({change + ' >&2'!r})")
    ran = world.run("--execute", patch=patch)
    assert ran.names(f"SKIPPED ({reason}") == world.names() == repo.registered() == ["w"]
    assert "agents/w" in repo.branches()


def test_a_worktree_that_git_no_longer_knows_stays(world, repo):
    repo.worktree("orphan")
    shutil.rmtree(repo.path / ".git/worktrees/orphan")
    repo.git("worktree", "add", "--detach", world / "original")
    shutil.copytree(world / "original", world / "data/copy")
    write(world / "data/garbled/.git", "\0\xff")
    repo.expire()
    assert world.sweep().names("SKIPPED (unsaved: git cannot tell") == ["copy", "garbled", "orphan"]
    world.policy(BRANCHES + "discard_unsaved = true")
    world.sweep()
    assert world.names() == []
    assert repo.registered() == ["original"]


@pytest.mark.parametrize(
    ("arguments", "left"),
    [
        ("-p files", ["dirty"]),
        ("-p rash", ["dirty"]),
        ("--root data --max-age 1d --min-keep 0", ["dirty"]),
        ("--root data --max-age 1d --min-keep 0 --set kind=worktrees --set discard_unsaved=true", []),
    ],
)
def test_unsaved_work_stays_under_other_policies_and_runs_unless_a_person_waives_it(world, repo, arguments, left):
    repo.worktree("clean")
    write(repo.worktree("dirty") / "draft")
    repo.expire()
    others = {"files": 'preset = "sandboxes"', "rash": f"{KEYS}discard_unsaved = true"}
    name = arguments.removeprefix("-p ")
    world.policy(KEYS + (f'[policy.{name}]\nroot = "@/data"\n{others[name]}' if name in others else ""))
    world.run("--execute", *arguments.split())
    assert world.names() == left


def test_a_limit_that_waives_unsaved_work_still_obeys_the_floor_of_another_policy(world, repo):
    for name in ("a", "b"):
        write(repo.worktree(name) / "draft")
    repo.expire()
    world.age("data/a", 20 * DAY)
    rash = f'[policy.rash]\nroot = "@/data"\n{KEYS}discard_unsaved = true\nmax_total_size = "1B"'
    world.policy(f'{KEYS}min_age = "10d"\n{rash}')
    world.run("--execute", "-p", "rash")
    assert world.names() == ["b"]
