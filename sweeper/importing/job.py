"""One cleanup command, and all that its line, crontab or script says about how it runs."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sweeper.errors import UsageError
from sweeper.importing import shell, statements
from sweeper.importing.notes import Notes, refuse
from sweeper.importing.shell import ASSIGNMENT, Command, Word
from sweeper.importing.statements import Sort, Statement

# For each, the options that take a value, and how many operands come before the command.
WRAPPERS = {
    "nice": (("-n",), 0),
    "ionice": (("-c", "-n"), 0),
    "nohup": ((), 0),
    "time": ((), 0),
    "chronic": ((), 0),
    "exec": ((), 0),
    "env": ((), 0),
    "sudo": (("-u",), 0),
    "timeout": (("-k", "-s"), 1),
    "flock": (("-w", "-E"), 1),
}
_SWITCH = re.compile(r"-[cn]?-?[0-9]+|-[ntxe]+|--nonblock|--(?:adjustment|class|classdata|timeout)=\S+")


class Stage(NamedTuple):
    """A later command of a pipeline."""

    name: str
    arguments: list[str]

    def __str__(self) -> str:
        return " ".join([self.name, *self.arguments])


@dataclass
class Job:
    schedule: str | None = None
    given: Mapping[str, str] = field(default_factory=dict)
    """The values of --var, which win over any assignment."""
    variables: dict[str, str] = field(default_factory=dict)
    """An empty value is one that was set, but cannot be known."""
    exported: frozenset[str] = frozenset({"HOME"})
    user: str | None = None
    directory: str | None = None
    """The working directory, if a `cd` set one. Empty if that cannot be known."""
    entered: tuple[str, ...] = ()
    """The directories of all the `cd` commands before it."""
    sourced: bool = False
    """Another file has run, and may have set any variable."""
    guesses: dict[str, list[str]] = field(default_factory=dict)
    """For a variable whose value rests on a guess, the reasons for a review."""
    sketches: dict[str, str] = field(default_factory=dict)
    """Globs for the values that cannot be known."""
    tested: tuple[tuple[str, str], ...] = ()
    """The tests that must pass for it to run, each as an option and a path."""
    stops_on_error: bool = False
    earlier: tuple[Statement, ...] = ()
    """The other commands that run before it."""
    neighbours: tuple[Statement, ...] = ()
    """The commands of its crontab."""
    garbled: tuple[str, ...] = ()
    """Globs for the names that its pipe does not get to rm."""
    keep: int | None = None
    """How many of the newest items the pipe after a find spares."""
    compresses: bool = False
    tool: str = ""
    arguments: list[Word] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    """What it is piped to, without a final command that only records the output."""
    notes: Notes = field(default_factory=Notes)

    def copy(self) -> "Job":
        variables, guesses, sketches = dict(self.variables), dict(self.guesses), dict(self.sketches)
        return replace(self, variables=variables, guesses=guesses, sketches=sketches, notes=self.notes + Notes())

    def assign(self, name: str, typed: str) -> None:
        probe = replace(self, notes=Notes())
        self.sketch_assignments([f"{name}={typed}"])
        try:
            self.variables[name] = shell.expand(typed, probe.value_of, splits=False).text
        except UsageError:
            self.variables[name] = ""
        self.guesses[name] = probe.notes.reviews

    def sketch_assignments(self, words: list[str]) -> None:
        for found in filter(None, map(ASSIGNMENT.match, words)):
            self.sketches[found[1]] = statements.sketch(found[2], self.sketch_of)

    def sketch_of(self, name: str) -> str | None:
        return self.given.get(name) or self.variables.get(name) or self.sketches.get(name)

    def substituted(self, words: list[str], gates: bool) -> list[Statement]:
        """Returns the statements in the assignments among some words, as in `N=$(grep x y)`."""
        texts = (re.search(r"\$\((?!\()(.*)\)|`(.*)`", word, re.S) for word in words if ASSIGNMENT.match(word))
        commands = (shell.split_roughly(text[1] or text[2] or "") for text in texts if text)
        found = (self.statement(pipeline, gates) for each in commands for pipeline in shell.pipelines(each))
        return [each for each in found if each.sort is not Sort.QUIET]

    def statement(self, pipeline: list[Command], gates: bool) -> Statement:
        return statements.read(pipeline, self.sketch_of, self.directory, gates)

    def value_of(self, name: str, default: str | None = None) -> str | None:
        if name in self.given or name in self.variables:
            self.notes.reviews += [] if name in self.given else self.guesses.get(name, [])
            return self.given.get(name) or self.variables[name]
        if name != "HOME" and not name.startswith("~"):
            if default is None or self.sourced:
                return None
            self.notes.reviews.append(f"${name} is taken to be its default, {default}; confirm that with --var.")
            return default
        user = (self.user or "") if name == "HOME" else name[1:]
        home = os.path.expanduser(f"~{user}")
        if not user:
            self.notes.reviews.append(f"The home directory is taken to be {home}; say whose line it is with --user.")
        return home if home.startswith("/") else None

    def expand(self, typed: list[str]) -> list[Word]:
        return [shell.expand(each, self.value_of) for each in typed]

    def absolute(self, path: str) -> str:
        """Returns a path resolved against the directory that the command runs in."""
        if path.startswith("/") or self.directory:
            return os.path.join(self.directory or "", path)
        if self.directory is not None:
            refuse("a relative path", "an earlier line may have changed the directory; write the full path")
        if self.schedule:  # cron starts in the home directory
            return os.path.join(self.value_of("HOME") or refuse(path, "write it as an absolute path"), path)
        self.notes.reviews.append(f"Relative paths are taken from {os.getcwd()}; write the full path.")
        return os.path.join(os.getcwd(), path)


def unwrap(typed: list[str], job: Job) -> tuple[str, list[str]]:
    """Returns the name of the command that does the work, and its arguments as typed."""
    while typed and (assigned := ASSIGNMENT.match(typed[0])):
        job.exported -= {assigned[1]}
        typed = typed[1:]
    name = os.path.basename(job.expand(typed[:1])[0].text) if typed else "an empty command"
    if name not in WRAPPERS:
        return name, typed[1:]
    (valued, operands), typed = WRAPPERS[name], typed[1:]
    if name == "sudo":
        job.exported &= {"HOME"}
    while typed and typed[0].startswith("-"):
        if (name, typed[0]) == ("sudo", "-u") and typed[1:]:
            job.variables.setdefault("HOME", "")  # the caller's, while the user is now another
            job.user = job.expand(typed[1:2])[0].text
        elif typed[0] not in valued and not _SWITCH.fullmatch(typed[0]):
            option = typed[0].partition("=")[0] if typed[0].startswith("--") else typed[0][:2]
            refuse(f"{name} {option}", "import the command behind it alone")
        typed = typed[1 + (typed[0] in valued) :]
    if name == "flock":
        job.notes.reviews.append(
            "The policy does not wait for flock's lock; if only this line takes it, leave flock out."
        )
    else:
        job.notes.differences.append(f"{name} is dropped.")
    typed = typed[operands:]
    return unwrap(["sh", *typed] if name == "flock" and typed[:1] == ["-c"] else typed, job)
