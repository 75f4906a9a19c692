"""Translates `ls -t | tail -n +N | xargs rm`, which keeps the newest N - 1."""

import os
import re
from collections.abc import Iterator

from sweeper.config import globs
from sweeper.importing import pipes
from sweeper.importing.job import ImportJob, PipeStage
from sweeper.importing.notes import ImportNotes, refuse
from sweeper.importing.patterns import tokens, uncertain_names
from sweeper.importing.pipes import RemovalMode
from sweeper.importing.policy_keys import NO_AGE, SHORT_AGE, PolicyDraft, draft, rule
from sweeper.importing.roots import read_start
from sweeper.importing.shell import Word

_LONG_OPTIONS = {"--sort=time": "-t", "--reverse": "-r", "--directory": "-d", "--almost-all": "-A", "--color=never": ""}
_NO_DIRECTORIES = (PipeStage("grep", ["-v", "/$"]), PipeStage("grep", ["-v", "/"]))
_TO_NUL = PipeStage("tr", ["\\n", "\\0"])


def policies(job: ImportJob) -> Iterator[PolicyDraft]:
    notes, stages = ImportNotes(), list(job.stages)
    flags, operands = _read_options(job.arguments)
    files_only = "p" in flags and bool(stages) and stages[0] in _NO_DIRECTORIES
    if files_only and stages.pop(0).arguments[1] == "/" and any("/" in word.text for word in _globs(operands, flags)):
        refuse("grep -v /", "it drops every name that ls prints here; write grep -v '/$'")
    keep = pipes.read_count(stages, "r" in flags)
    mode, prefix = _read_remover(stages[1:], job)
    if mode in (RemovalMode.EMPTY_DIRECTORIES, RemovalMode.COMPRESS):
        refuse("rmdir or gzip after ls", "only rm is known there; write the policy with keep_last yourself")
    if not keep:
        notes.differences.append(NO_AGE)
    notes.differences.append(pipes.TIES)

    # Without -d, ls prints what is inside a directory that a glob names, and rm never finds those names.
    lists_directories = "d" in flags or not _globs(operands, flags)
    whole = mode is RemovalMode.RECURSIVE and lists_directories and not files_only
    if not whole:
        notes.differences.append("Only regular files count and go.")
    groups = _roots(job, flags, operands, prefix, notes)
    if len(groups) > 1:
        notes.differences.append(f"The newest {keep} stay in each directory, not {keep} in all.")
    slashed = any(word.text.endswith("/") for word in _globs(operands, flags))
    if slashed and not whole:
        refuse("a glob that ends in /", "it names directories, which need ls -d and rm -r")
    type_ = "dir" if slashed else None if whole else "file"
    for root, match in groups.items():
        spared = [each for glob in match for part in glob.split("/") for each in uncertain_names(part, selects=True)]
        yield draft(job, [root], notes, spared, match=match, type=type_, **rule(keep, SHORT_AGE, whole))


def _read_options(arguments: list[Word]) -> tuple[str, list[Word]]:
    flags, operands, ended = "", [], False
    for word in arguments:
        option = _LONG_OPTIONS.get(word.text, word.text)
        if ended or not word.text.startswith("-"):
            operands.append(word)
        elif option == "--":
            ended = True
        elif re.fullmatch(r"(?:-[1tdrpA]+)?", option):
            flags += option[1:]
        else:
            refuse(f"ls {word.text}", "only -t, -r, -d, -p, -A and -1 are known")
    if "t" not in flags:
        refuse("ls without -t", "it sorts by the locale's order of names; write keep_last and order_by yourself")
    return flags, operands


def _globs(operands: list[Word], flags: str) -> list[Word]:
    """Returns the operands that ls prints as they are. There are none if it lists one directory."""
    if len(operands) == 1 and "d" not in flags and globs.literal(operands[0].pattern) is not None:
        return []
    return operands


def _read_remover(stages: list[PipeStage], job: ImportJob) -> tuple[RemovalMode, str]:
    """Returns how the names are removed, and the directory that is put before each, as in `rm DIR/{}`."""
    null = stages[:1] == [_TO_NUL]
    if [stage.name for stage in stages[null:]] != ["xargs"]:
        refuse("this pipe", "after the count, only | xargs rm is known")
    command, placeholder, one_by_one, garbled = pipes.read_xargs(stages[-1].arguments, "-print0" if null else "-print")
    job.garbled = garbled or pipes.LINE_BREAKS
    prefix = ""
    if placeholder and command and command[-1].endswith(f"/{placeholder}"):
        prefix, command = command[-1].removesuffix(placeholder), [*command[:-1], placeholder]
    return pipes.read_command(command, placeholder, one_by_one), prefix


def _roots(job: ImportJob, flags: str, operands: list[Word], prefix: str, notes: ImportNotes) -> dict[str, list[str]]:
    """Maps each root to its `match`. A root has no wildcard, since ls ranks across the directories of one."""
    patterns = _globs(operands, flags)
    listed = "." if patterns or not operands else operands[0].text
    if listed != (prefix or ".") and len({os.path.normpath(job.absolute(each)) for each in (listed, prefix)}) > 1:
        refuse("this pipe", f"ls prints names in {listed}, but rm looks for them in {prefix or 'its own directory'}")
    if not patterns:
        if "d" in flags:
            refuse("ls -d with no path", "it prints only a dot; add a glob")
        root = read_start(Word(f"{listed}/", globs.escape(f"{listed}/")), job, True, notes).root
        return {root: ["*", ".*"] if "A" in flags else ["*"]}
    groups: dict[str, list[str]] = {}
    for word in patterns:
        parts = word.pattern.rstrip("/").split("/")
        first = next((at for at, part in enumerate(parts) if globs.literal(part) is None), len(parts) - 1)
        if "[^" in word.pattern or (prefix and word.text.startswith("/")):
            refuse(word.text, "write it as a plain path or glob, for ls and rm alike")
        base = "/".join([*parts[:first], "."])
        root = read_start(Word(globs.literal(base) or base, base), job, True, notes).root
        groups.setdefault(root, []).append("/".join("".join(tokens(part)) for part in parts[first:] if part))
    return groups
