"""A test case as plain data. In every path, `@` stands for the case's temporary directory."""

import json
import os
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

HOUR = 3600
DAY = 24 * HOUR
DISK_SIZE = 10**10
ME = os.geteuid()
USERS = (ME, 4001, 4002) if ME == 0 else (ME,)
"""Only root can give files away."""


class Node(NamedTuple):
    """A file, a directory or a symlink. Ages are seconds before the case's `now`."""

    type: str
    age: int = 50 * DAY
    content: bytes = b"x"
    target: str = ""
    read_age: int | None = None
    uid: int = ME


class Row(NamedTuple):
    id: int
    age: int | None
    app: str
    status: str


@dataclass
class Case:
    label: str
    now: int
    policies: dict[str, dict] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    areas: dict[str, list[str]] = field(default_factory=dict)
    config_file: str = "@/etc/sweeper.toml"
    nodes: dict[str, Node] = field(default_factory=dict)
    rows: dict[str, list[Row]] = field(default_factory=dict)
    """By database, for the table `events`."""
    active: dict[str, list[str]] = field(default_factory=dict)
    """By database, what its `active` query returns."""
    open_files: list[str] = field(default_factory=list)
    only_reads: bool = False
    """Whether the open files are open for reading alone."""
    has_hidden_processes: bool = False
    free: int = 4096
    """The bytes that the disk reports as free, whatever is on it."""
    work: dict[str, str] = field(default_factory=dict)
    """By git checkout, what is in it: clean, untracked, ignored or branch."""
    holds: dict[str, int | None] = field(default_factory=dict)
    """By path, table or row, the seconds until its hold ends. None is never."""
    last_run: dict = field(default_factory=dict)
    """The keys that were different when the policies last ran."""

    def needs_approval(self, name):
        has_record = self.last_run and self.settings["state_dir"] == "@/state"
        return bool(has_record) and self.policies[name].get("on_change") != "proceed"

    def add(self, path, node):
        """Adds a node, and the directories above it, unless the path is taken or lies beneath a file or link."""
        above = parents(path)
        if path in self.nodes or any(self.nodes[each].type != "dir" for each in above if each in self.nodes):
            return False
        for each in reversed(above):
            self.nodes.setdefault(each, Node("dir", max(node.age, 0)))
        self.nodes[path] = node
        return True

    def copy(self):
        policies = {name: dict(keys) for name, keys in self.policies.items()}
        return replace(self, policies=policies, nodes=dict(self.nodes), settings=dict(self.settings))

    def toml(self):
        tables = {"settings": self.settings, "areas": self.areas} | {f"policy.{n}": k for n, k in self.policies.items()}
        return "".join(f"[{title}]\n" + "".join(f"{each}\n" for each in _pairs(t)) for title, t in tables.items() if t)

    def __str__(self):
        lines = [f"case {self.label}, now = {self.now}, config in {self.config_file}", self.toml()]
        for path, node in sorted(self.nodes.items()):
            if "/.git/" not in path:
                what = {"file": f"{len(node.content)} bytes", "dir": "directory", "link": f"-> {node.target}"}
                lines.append(f"{path}  {what[node.type]}, {node.age / HOUR:g}h old, uid {node.uid}")
        extras = (
            "rows",
            "active",
            "open_files",
            "only_reads",
            "free",
            "has_hidden_processes",
            "work",
            "last_run",
            "holds",
        )
        return "\n".join(lines + [f"{name}: {getattr(self, name)}" for name in extras if getattr(self, name)])


def _pairs(table):
    for key, value in table.items():
        yield f"{key} = " + (f"{{ {', '.join(_pairs(value))} }}" if isinstance(value, dict) else json.dumps(value))


def parent(path):
    return path.rpartition("/")[0]


def basename(path):
    return path.rpartition("/")[2]


@lru_cache(maxsize=10_000)
def parents(path):
    """Returns the directories above a path, nearest first, without `@`."""
    parts = path.split("/")
    return tuple("/".join(parts[:count]) for count in range(len(parts) - 1, 1, -1))


def within(path, top):
    return path == top or path.startswith(top + "/")


def listed(value):
    return [] if value is None else value if isinstance(value, list) else [value]
