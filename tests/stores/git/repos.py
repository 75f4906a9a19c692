"""Real git repositories for tests."""

import os
import subprocess

from tests.support.world import DAY

KEYS = 'kind = "worktrees"\npreset = "sandboxes"\n'
BRANCHES = KEYS + 'delete_branch = "agents/*"\n'
_INHERITED = ("PATH", "GIT_DEFAULT_REF_FORMAT")
_ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": "/dev/null",
    **{f"GIT_{who}_{what}": "t@example.org" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


def git(directory, *arguments, check=True):
    settings = ["-c", "safe.directory=*", "-c", "protocol.file.allow=always", "-c", "core.fsync=none"]
    command = ["git", *settings, "-C", directory, *arguments]
    environment = {**_ENVIRONMENT, **{name: os.environ[name] for name in _INHERITED if name in os.environ}}
    ran = subprocess.run(command, env=environment, capture_output=True, stdin=subprocess.DEVNULL)
    assert not (check and ran.returncode), ran.stderr
    return os.fsdecode(ran.stdout).rstrip("\n")


def commit(checkout, name="work.txt"):
    (checkout / name).write_text(f"{checkout.name!r} {name}")
    git(checkout, "add", "--", name)
    git(checkout, "commit", "-m", "work")
    return git(checkout, "rev-parse", "HEAD")


def new_tree(checkout):
    """Writes a tree that no commit has, and leaves the checkout clean."""
    (checkout / "draft").write_text("precious")
    git(checkout, "add", "draft")
    tree = git(checkout, "write-tree")
    git(checkout, "reset", "--hard")
    return tree


class Repo:
    def __init__(self, world, relative="repo", root="data"):
        self.world, self.path, self.root = world, world / relative, root
        self.path.mkdir(parents=True)
        git(self.path, "init", "--template=", "-b", "main")
        (self.path / ".gitignore").write_text("node_modules\n.env\nbuild/\n*.pyc\n")
        git(self.path, "add", ".")
        self.first = commit(self.path, "README")

    def git(self, *arguments, **options):
        return git(self.path, *arguments, **options)

    def worktree(self, name, *how):
        """On the new branch agents/NAME, unless `how` says otherwise."""
        path = self.world / self.root / name
        self.git("worktree", "add", *(how or ("-b", f"agents/{name}")), "--", path)
        return path

    def clone(self, name, *options):
        path = self.world / self.root / name
        self.git("clone", "--template=", *options, "--", self.path, path)
        return path

    def expire(self):
        self.world.age(self.root, 5 * DAY)

    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n")

    def registered(self):
        directory = self.path / ".git" / "worktrees"
        return sorted(os.listdir(directory)) if directory.exists() else []

    def reaches(self, sha):
        return sha in self.git("rev-list", "--all")


def also_lines(text):
    return sorted(line.partition(" (")[2] for line in text.splitlines() if "] ALSO (" in line or "RUN also (" in line)
