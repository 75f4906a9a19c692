"""A temporary host: real files, a real config and the real command."""

import json
import os
import re
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from sweeper._text import unescape
from tests.support import forks, users
from tests.support.patches import checked_source

REPO = Path(__file__).resolve().parents[2]
HOUR = 3600
DAY = 24 * HOUR


def targets(text, head):
    """The targets of the lines whose head (such as DELETED, or SKIPPED (current)) starts with `head`."""
    lines = re.findall(r"^(?:\S+ )?\[\S+\] ([A-Z][-A-Za-z ]*?(?: \(.*?\))?): (.*)$", text, re.M)
    return [unescape(target) for its_head, target in lines if its_head.startswith(head)]


def beneath(top):
    """Returns the path of everything in a directory, at any depth. Faster than `Path.rglob`."""
    return [f"{parent}/{name}" for parent, directories, others in os.walk(top) for name in directories + others]


@dataclass
class Ran:
    code: int
    out: str
    err: str

    def targets(self, head):
        return targets(self.out, head)

    def names(self, head):
        return sorted(os.path.basename(target) for target in self.targets(head))

    def json(self):
        return json.loads(self.out)

    @property
    def footer(self):
        return self.out.splitlines()[-1].partition("] ")[2]


class World:
    always_fresh = False
    reuses_forks = True
    """Set by pytest's options --fresh and --no-reuse."""

    def __init__(self, path):
        self.path = Path(path)
        self.config_file = self.path / "etc" / "sweeper.toml"
        self.audit_log = self.path / "log" / "audit.log"
        self.state_dir = self.path / "state"
        self.now = time.time()
        self.env = {**users.inherited_environment(), "SWEEPER_CONFIG": str(self.config_file), "TZ": "UTC"}
        self.volatile = set()
        """Paths that snapshots leave out, since the kernel writes to them at any time."""
        self.tests_edits = False
        """Whether a new config is an edit of the last. It is also one once a config has named `on_change`."""
        self.bystanders = {int(name) for name in os.listdir("/proc") if name.isdigit()} - {os.getpid()}
        """The processes that were there before. A forked command does not look at them."""
        self._processes = []

    def __truediv__(self, relative):
        return self.path / relative

    def config(self, text, settings=""):
        """`@` at the start of a string stands for the world's directory, as in root = "@/builds".

        Unless the test is about edits, the rules on record are dropped, so that the new ones need no approval.
        """
        self.tests_edits |= "on_change" in text
        if not self.tests_edits:
            self.forget_rules()
        own = {"audit_log": self.audit_log, "state_dir": self.state_dir}
        lines = "".join(f'{key} = "{value}"\n' for key, value in own.items() if key not in settings)
        text = f"[settings]\n{lines}{settings}\n{textwrap.dedent(text)}".replace('"@/', f'"{self.path}/')
        self.config_file.parent.mkdir(exist_ok=True)
        self.config_file.write_text(text)
        self.config_file.chmod(0o644)

    def forget_rules(self):
        """Makes the next run of each policy a first run."""
        for record in (*self.state_dir.glob("rules-*.json"), *self.state_dir.glob("accepted-*.json")):
            record.unlink()

    def policy(self, keys, settings=""):
        """One policy, `p`, on the directory `data`."""
        (self / "data").mkdir(exist_ok=True)
        root = "" if re.search(r"^\s*root =", keys.partition("\n[")[0], re.M) else 'root = "@/data"\n'
        self.config(f"[policy.p]\n{root}{textwrap.dedent(keys)}", settings)

    def example(self, name):
        """A shipped example as it is, but for its absolute paths, which move into the world."""
        text = (REPO / "etc" / "examples" / f"{name}.toml").read_text()
        self.config(re.sub(r'"/(srv|var)/', r'"@/\1/', text))

    def file(self, relative, age=0, content=b"x"):
        path = self / relative
        if not os.path.isdir(parent := os.path.dirname(path)):
            os.makedirs(parent, exist_ok=True)
        with open(path, "wb") as file:
            file.write(content)
        os.utime(path, (self.now - age,) * 2, follow_symlinks=False)
        return path

    def tree(self, relative, age=0, files=("app.bin", "lib/core.so")):
        (self / relative).mkdir(parents=True, exist_ok=True)
        for name in files:
            self.file(f"{relative}/{name}")
        return self.age(relative, age)

    def age(self, relative, age):
        """Sets the times of a path and of all beneath it."""
        path, moment = self / relative, self.now - age
        for each in [path, *(() if path.is_symlink() else beneath(path))]:
            os.utime(each, (moment, moment), follow_symlinks=False)
        return path

    def link(self, relative, target, age=0):
        path = self / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(target)
        return self.age(relative, age)

    def names(self, relative="data"):
        return sorted(os.listdir(self / relative))

    def files(self, relative="data"):
        top = self / relative
        return sorted(str(path.relative_to(top)) for path in top.rglob("*") if not path.is_dir() or path.is_symlink())

    def snapshot(self, relative="."):
        """Differs after any change beneath the path."""
        statuses = {path: os.lstat(path) for path in beneath(self / relative) if path not in self.volatile}
        return {path: (s.st_ino, s.st_mode, s.st_size, s.st_mtime_ns) for path, s in statuses.items()}

    def audit(self):
        return self.audit_log.read_text() if self.audit_log.exists() else ""

    def start(self, *arguments, patch=None, user=None, wrapper=(), env=None, fresh=False, fork=forks.Fork, **options):
        """Starts the command, and returns its Popen.

        `patch` is Python that runs first, in the same process. The product has no switches for tests.
        The process is a fork with everything imported, unless it has a `wrapper` or must be `fresh`.
        """
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        env = {**self.env, **(users.environment() if user else {}), **(env or {})}
        options = {**streams, "cwd": self.path, "env": env, **options}
        code = f"{checked_source(patch) if patch else ''}from sweeper.cli.main import main\nmain()"
        python, arguments = users.python(user), list(map(str, arguments))
        if fresh or self.always_fresh or wrapper or not forks.can_fork(user, options):
            program = ["-c", code] if patch else ["-m", "sweeper"]
            return self.spawn([*wrapper, python, *program, *arguments], user=user, **options)
        process = fork([python, "-c", code, *arguments], user, self.bystanders, **options)
        self._processes.append(process)
        return process

    def finish(self, process, answer=None):
        out, err = process.communicate(answer, timeout=100)
        ran = Ran(process.returncode, (out or b"").decode(), (err or b"").decode())
        assert "Traceback" not in ran.err, ran.err
        assert "internal error" not in ran.out + ran.err, ran
        return ran

    def run(self, *arguments, code=0, answer=None, **options):
        """Runs the command and checks its exit code, unless `code` is None."""
        given = {name for name, value in options.items() if value}
        if self.reuses_forks and given <= {"env", "cwd"}:
            options["fork"] = forks.Reused
        if answer is not None:
            options["stdin"] = subprocess.PIPE
        ran = self.finish(self.start(*arguments, **options), None if answer is None else answer.encode())
        assert code in (None, ran.code), f"exit {ran.code}\n{ran.out[-3000:]}\n{ran.err[-3000:]}"
        return ran

    def sweep(self, *arguments, **options):
        """A dry run, which must change nothing, and then the real one, which must do just what it listed."""
        before = self.snapshot()
        dry = self.run(*arguments, **options)
        assert self.snapshot() == before
        real = self.run(*arguments, "--execute", **options)
        for would in ("delete", "prune", "rotate", "trash", "compress", "move"):
            did = would.removesuffix("e").upper() + "ED"
            assert sorted(dry.targets(f"DRY-RUN would {would}")) == sorted(real.targets(did))
        assert sorted(dry.targets("SKIPPED")) == sorted(real.targets("SKIPPED"))
        return real

    def spawn(self, command, user=None, **options):
        """Starts a process that ends with the test."""
        process = subprocess.Popen(command, **users.credentials(user), **options)
        self._processes.append(process)
        return process

    def hold(self, statement, **options):
        """A process that has run some Python, such as opening a file, and now waits."""
        code = f"import fcntl, mmap, os, socket, sys\n{statement}\nprint(flush=True)\nsys.stdin.read()"
        process = self.spawn([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        assert process.stdout.readline() == b"\n"
        return process

    def give_to(self, user, relative="."):
        if os.geteuid() == 0:
            subprocess.run(["chown", "-hR", f"{user}:{user}", self / relative], check=True)

    def close(self):
        for process in self._processes:
            with process:
                process.kill()
        if os.geteuid() != 0:
            subprocess.run(["chmod", "-R", "u+rwX", self.path], check=False, capture_output=True)
        subprocess.run(["rm", "-rf", "--one-file-system", self.path], check=True)
