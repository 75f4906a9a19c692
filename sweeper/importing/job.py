"""Finds the cleanup commands in a line, each with all that its line, crontab or script says about how it runs."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sweeper.errors import UsageError
from sweeper.importing import crontab, shell, statements
from sweeper.importing.notes import ImportNotes, refuse, refuse_variables
from sweeper.importing.shell import ASSIGNMENT, TESTS, Command, Word
from sweeper.importing.statements import TOOL, TOOLS, WRAPPERS, Sort, Statement

_SWITCH = re.compile(r"-[cn]?-?[0-9]+|-[ntxe]+|--nonblock|--(?:adjustment|class|classdata|timeout)=\S+")
_SHELLS = ("sh", "bash", "dash")
_SETTERS = ("export", "readonly")
_RECORDERS = ("logger", "mail", "tee", "wc")
_KNOWN = (*TOOLS, "cd", *TESTS, *_SHELLS)
_NOT_FOLLOWED = (
    *statements.KEYWORDS,
    "for",
    "case",
    "select",
    "exit",
    "return",
    "exec",
    "pushd",
    "popd",
    "read",
    "unset",
)
Pipeline = list[Command]


class PipeStage(NamedTuple):
    """A later command of a pipeline."""

    name: str
    arguments: list[str]

    def __str__(self) -> str:
        return " ".join([self.name, *self.arguments])


@dataclass
class ImportJob:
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
    stages: list[PipeStage] = field(default_factory=list)
    """What it is piped to, without a final command that only records the output."""
    notes: ImportNotes = field(default_factory=ImportNotes)

    def copy(self) -> "ImportJob":
        variables, guesses, sketches = dict(self.variables), dict(self.guesses), dict(self.sketches)
        return replace(self, variables=variables, guesses=guesses, sketches=sketches, notes=self.notes + ImportNotes())

    def assign(self, name: str, typed: str) -> None:
        probe = replace(self, notes=ImportNotes())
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


def unwrap(typed: list[str], job: ImportJob) -> tuple[str, list[str]]:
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


def read_jobs(line: str, context: ImportJob) -> list[ImportJob]:
    """Returns a line's cleanup commands. Its assignments, `cd`, tests and other commands change `context`."""
    if context.schedule:
        user, line = crontab.split_user(line)
        context.user = user or context.user
    known = len(context.earlier)
    jobs = list(_jobs(line, context))
    for job in jobs:
        for other in context.earlier[known:]:
            if other.sort > Sort.READER:
                job.notes.warnings.append(f"The line also runs {other.name}, and the policy does not; keep that part.")
            elif other.name in ("echo", "logger", "sleep", "mkdir"):
                job.notes.differences.append(f"{other.name} is dropped.")
    return jobs


def _jobs(line: str, context: ImportJob) -> Iterator[ImportJob]:
    commands = shell.plain_commands(line)
    if not all(command.words for command in commands):
        refuse("an empty command", "the line seems to be cut short; paste all of it")
    pipelines = shell.pipelines(commands)
    _check_variables([each for each in pipelines if not _is_other(each, context)], context)
    for number, pipeline in enumerate(pipelines, start=1):
        name, after = pipeline[0].words[0], pipeline[0].after
        if len(pipeline) == 1 and name in ("exit", "return") and (after == "||" or number == len(pipelines)):
            continue
        gates = _gates(pipelines[number:], context.stops_on_error)
        context.earlier += tuple(context.substituted(pipeline[0].words, gates))
        if _is_other(pipeline, context):
            context.earlier += (context.statement(pipeline, gates),)
            context.stops_on_error |= statements.stops_on_error(pipeline[0].words)
        elif after in ("||", "&"):
            refuse(after, "a policy cannot depend on another command; import the cleanup command alone")
        else:
            yield from _pipeline(pipeline, context)


def _is_other(pipeline: Pipeline, context: ImportJob) -> bool:
    """Returns whether a pipeline neither cleans nor is followed, as assignments, `cd` and tests are."""
    words = statements.without_prefixes(pipeline[0].words)
    name = os.path.basename(statements.sketch(words[0], context.sketch_of)) if words else ""
    if name in ("echo", "logger") and len(pipeline) == 1:
        return True
    if not name or {name, pipeline[0].words[0]} & {"cd", "*", *TOOLS, *TESTS, *_SETTERS, *_NOT_FOLLOWED}:
        return False
    return not any(TOOL.search(word) for command in pipeline for word in command.words)


def _gates(later: list[Pipeline], stops_on_error: bool) -> bool:
    """Returns whether the failure of a command can keep the later ones from running."""
    if later and later[0][0].after == "||":
        return any(each[0].words[0] in ("exit", "return") for each in later)
    return stops_on_error or bool(later and later[0][0].after == "&&")


def _check_variables(pipelines: list[Pipeline], context: ImportJob) -> None:
    """Names all the variables that are missing, and not only the first."""
    missing, assigned, probe = [], set(), context.copy()
    for word in (word for pipeline in pipelines for command in pipeline for word in command.words):
        if assignment := ASSIGNMENT.match(word):
            assigned.add(assignment[1])
        else:
            missing += [name for name in shell.variable_names(word) if not (name in assigned or probe.value_of(name))]
    if missing:
        refuse_variables(list(dict.fromkeys(missing)))


def _pipeline(pipeline: Pipeline, context: ImportJob) -> Iterator[ImportJob]:
    first, *rest = pipeline
    settings = first.words[first.words[0] in _SETTERS :]
    if not rest and all(map(ASSIGNMENT.match, settings)):
        for name, _, value in (word.partition("=") for word in settings):
            context.assign(name, value)
        return
    job = context.copy()
    job.tool, typed = unwrap(first.words, job)
    job.arguments = job.expand(typed) if job.tool in _KNOWN else []
    texts = [word.text for word in job.arguments]
    if "IFS" in job.variables and any(map(shell.has_unquoted_expansion, typed)):
        job.notes.reviews.append("IFS is set, and can split the line's variables; put them in quotes.")
    if job.tool in TOOLS:
        _read_pipes(job, pipeline)
        yield job
    elif job.tool in _SHELLS and len(texts) == 2 and texts[0] == "-c" and not rest:
        seen = {name: value if name in job.exported else "" for name, value in job.variables.items()}
        inner = replace(job, variables=seen)
        yield from _jobs(texts[1], inner)
        context.earlier = inner.earlier
    elif first.words[0] == "cd" and len(texts) == 1 and not rest and not re.search(r"^-|^$|[*?[]", texts[0]):
        context.notes = job.notes
        context.directory = os.path.normpath(context.absolute(texts[0]))  # the shell takes .. off by name
        context.entered += (context.directory,)
    elif job.tool in TESTS and not rest:
        if len(texts) < 2 or texts[0] not in ("-d", "-e", "-f", "-x") or texts[2:] != TESTS[job.tool]:
            refuse("the test", "a policy has no conditions but that a path exists; see require_file")
        context.notes = job.notes
        context.tested += ((texts[0], context.absolute(texts[1])),)
    else:
        refuse(job.tool, "it is no cleanup command; import that command alone, and keep the rest in cron")


def _read_pipes(job: ImportJob, pipeline: Pipeline) -> None:
    stages = [unwrap(command.words, job) for command in pipeline[1:]]
    recorded = bool(stages) and stages[-1][0] in _RECORDERS
    job.stages = [
        PipeStage(name, [w.text for w in job.expand(typed)]) for name, typed in stages[: len(stages) - recorded]
    ]
    if any(not each.startswith("2>") for command in pipeline[: len(job.stages)] for each in command.redirections):
        refuse("the redirection before |", "it can take the names away from the next command; remove it")
    redirections = [each for command in pipeline for each in command.redirections]
    if any("<" in each[:2] for each in redirections):
        refuse("the input redirection", "a policy reads no input; remove it")
    if redirections or recorded:
        job.notes.differences.append("The output goes to the audit log, not where the line sent it.")
