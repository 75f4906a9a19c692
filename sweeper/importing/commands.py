"""Finds the cleanup commands in a line, and what the commands around them mean for each."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from sweeper.importing import crontab, shell, statements
from sweeper.importing.job import Job, Stage, unwrap
from sweeper.importing.notes import refuse, refuse_variables
from sweeper.importing.shell import ASSIGNMENT, TESTS, Command
from sweeper.importing.statements import TOOL, TOOLS, Sort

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


def read_jobs(line: str, context: Job) -> list[Job]:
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


def _jobs(line: str, context: Job) -> Iterator[Job]:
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


def _is_other(pipeline: Pipeline, context: Job) -> bool:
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


def _check_variables(pipelines: list[Pipeline], context: Job) -> None:
    """Names all the variables that are missing, and not only the first."""
    missing, assigned, probe = [], set(), context.copy()
    for word in (word for pipeline in pipelines for command in pipeline for word in command.words):
        if assignment := ASSIGNMENT.match(word):
            assigned.add(assignment[1])
        else:
            missing += [name for name in shell.variable_names(word) if not (name in assigned or probe.value_of(name))]
    if missing:
        refuse_variables(list(dict.fromkeys(missing)))


def _pipeline(pipeline: Pipeline, context: Job) -> Iterator[Job]:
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


def _read_pipes(job: Job, pipeline: Pipeline) -> None:
    stages = [unwrap(command.words, job) for command in pipeline[1:]]
    recorded = bool(stages) and stages[-1][0] in _RECORDERS
    job.stages = [Stage(name, [w.text for w in job.expand(typed)]) for name, typed in stages[: len(stages) - recorded]]
    if any(not each.startswith("2>") for command in pipeline[: len(job.stages)] for each in command.redirections):
        refuse("the redirection before |", "it can take the names away from the next command; remove it")
    redirections = [each for command in pipeline for each in command.redirections]
    if any("<" in each[:2] for each in redirections):
        refuse("the input redirection", "a policy reads no input; remove it")
    if redirections or recorded:
        job.notes.differences.append("The output goes to the audit log, not where the line sent it.")
