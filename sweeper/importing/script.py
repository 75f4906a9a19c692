"""Follows a shell script line by line, as far as its variables, directory and conditions can be known."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from sweeper.errors import UsageError
from sweeper.importing import crontab, shell, statements
from sweeper.importing.job import ImportJob, read_jobs
from sweeper.importing.notes import refuse
from sweeper.importing.statements import TOOLS, Sort, Statement

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|\\."""
_COMMENT = r"(?<![^\s;])#[^\n]*"
_LINE = re.compile(rf"(?:{_QUOTED}|{_COMMENT}|(?:\||&&)(?:[ \t]*(?:#[^\n]*)?\n)+|[^\n])*", re.S)
_HIDDEN = re.compile(rf"{_QUOTED}|{_COMMENT}|\$\{{[^{{}}\n]*\}}", re.S)
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*['"\\]?([A-Za-z_][\w.-]*)""")
_LOOP_BODY = re.compile(r"(?:[ \t]*(?:echo|rm) [^\n#]*\n){1,5}[ \t]*done\b.*")
_CLOSERS = {"if": "fi", "case": "esac", "{": "}", "(": ")"} | dict.fromkeys(("for", "while", "until", "select"), "done")
_SETTERS = ("read", "unset", "getopts", "declare", "typeset", "local", "let", "mapfile", "for", "select")
_NEEDS_DIRECTORY = re.compile(
    r"if \[\[? ! (-[de] \S+) \]\]?(?:; *then\b(?!.*\bel(?:se|if)\b).*)?|\[\[? (-[de] \S+) \]\]? \|\| .*"
)
_SETUP = re.compile(r"(?:export |readonly )?[A-Za-z_]\w*=|cd |(?:if )?(?:test|\[\[?) ")
_DEFINITION = re.compile(r"function +([\w-]+)(?: *\(\))?|([\w-]+) *\(\)")
_USED_BY_CLEANUPS = (*TOOLS, "cd", "rm", "rmdir", "unlink", "gzip", "xargs", "head", "tail", "sort")
_BRANCHING = ("if", "elif", "while", "until", "case", "!")
_REQUIRED = re.compile(r"\$\{(\w+):?\?")  # the shell exits unless the variable is set
_EXIT = Statement("exit", Sort.READER, gates=True)


def logical_lines(text: str) -> Iterator[str]:
    """Yields each command with its continuation lines. The body of a here-document is data, and is left out."""
    position = 0
    while position < len(text) and (found := _LINE.match(text, position)):
        position = found.end() + 1
        line = re.sub(_QUOTED + "|" + _COMMENT, _joined, found[0], flags=re.S)
        if "<<" in _HIDDEN.sub("_", line) and (opening := _HERE_DOCUMENT.search(line)):
            end = re.compile(rf"^\t*{re.escape(opening[1])}$", re.M).search(text, position)
            position = end.end() if end else len(text)
        if re.search(r"\|\s*while [^;]*read [^;]*; *do$", line) and (body := _LOOP_BODY.match(text, position)):
            line, position = f"{line} {'; '.join(map(str.strip, body[0].splitlines()))}", body.end() + 1
        yield re.sub(r"(\||&&)(?:[ \t]*(?:#.*)?\n)+", r"\1 ", line).strip(" \t")


def _joined(piece: re.Match[str]) -> str:
    return piece[0] if piece[0][0] in "'#" else piece[0].replace("\\\n", "")


@dataclass
class _Block:
    opening: str
    closer: str
    function: str | None = None
    conditions: list[Statement] = field(default_factory=list)
    """The statements that decide whether it runs."""
    tested: tuple[tuple[str, str], ...] | None = None
    """For an `if` that only tests paths, what had been tested before it. Any other block is not followed."""
    assigned: set[str] = field(default_factory=set)
    """What changed in it, where "." is the directory."""


@dataclass
class _Line:
    statements: list[Statement] = field(default_factory=list)
    conditions: list[Statement] = field(default_factory=list)
    """Those of them that decide whether something else runs."""
    exits: bool = False


class Script:
    def __init__(self, context: ImportJob) -> None:
        self.context = context
        self._exiting: dict[str, bool] = {}  # for each function, whether it can end the script
        self._defining: str | None = None  # a function whose body has not begun
        self._blocks: list[_Block] = []
        self._volatile: set[str] = set()  # what a function changes, at any time
        self._dead_end: str | None = None

    def jobs(self, line: str) -> list[ImportJob]:
        """Returns the cleanup commands of a line. Call `follow` for that line afterwards."""
        if self._dead_end:
            refuse(
                f"a command after `{crontab.outline(self._dead_end)}`",
                "that changes or ends the script; import the command alone",
            )
        if block := next((each for each in self._blocks if each.tested is None), None):
            opening = "(" if block.closer == ")" else crontab.outline(block.opening)
            refuse(f"a command inside `{opening}`", "it is unknown when that runs; import the command alone")
        return read_jobs(line, self.context.copy())

    def follow(self, line: str, is_imported: bool) -> bool:
        """Takes in what a line changes. Returns whether that is all it does."""
        before, outer, understood = self.context.copy(), list(self._blocks), None
        if all(block.tested is not None for block in outer):
            understood = self._understand(line)
        definition = _DEFINITION.match(line)
        function = definition[1] or definition[2] if definition else self._defining
        function = next((block.function for block in outer if block.function), function)
        read = _Line() if understood else self._read(line, is_imported, function)
        self._defining = function if definition else self._defining
        changed = self._scan(line, definition.end() if definition else 0)
        for block in self._blocks:
            block.assigned |= changed
            if not any(block is each for each in outer):
                block.conditions = [*block.conditions, *read.conditions]
        if any(block.closer == "}" for block in self._blocks) or definition:
            self._volatile |= changed
        if understood:
            self.context = understood
            if len(self._blocks) == len(outer) + 1:
                self._blocks[-1].tested = before.tested
        self.context.earlier += tuple(read.statements)
        if read.exits:
            self._take_exit(line, outer, read.conditions)
        self._forget(self._volatile if understood else changed | self._volatile)
        return bool(understood) or bool(re.fullmatch(r"then|fi|set [-+\w ]*", line))

    def _read(self, text: str, is_imported: bool, function: str | None) -> _Line:
        """Returns the statements of a line, which is in the body of `function`, if any."""
        line, context = _Line(), self.context
        if definition := _DEFINITION.match(text):
            text = text[definition.end() :]
            if function in _USED_BY_CLEANUPS:
                line.statements.append(Statement(f"{function}()", Sort.SHELL))
        pipelines = shell.pipelines(shell.split_roughly(text))
        for pipeline, following in zip(pipelines, [*(each[0].after for each in pipelines[1:]), ";"], strict=True):
            words = pipeline[0].words
            context.sketch_assignments(words)
            name = statements.sketch("".join(statements.without_prefixes(words)[:1]), context.sketch_of)
            is_condition = following in ("&&", "||") or bool({*_BRANCHING} & {*words[:2]})
            can_stop = context.stops_on_error and not is_condition
            statement = context.statement(pipeline, can_stop)
            inner = [] if is_imported else context.substituted(words, can_stop)
            line.statements += inner
            context.stops_on_error |= statements.stops_on_error(words)
            line.exits |= name == "exit" or (name == "return" and not function) or self._exiting.get(name, False)
            unset = [each for each in _REQUIRED.findall(" ".join(words)) if not context.sketch_of(each)]
            if name == ":" and unset:
                statement = Statement(f"${{{unset[0]}:?}}", Sort.READER, gates=True)
            if name in self._exiting and statement.sort is Sort.UNKNOWN:  # its body has been read already
                statement = statement._replace(sort=Sort.READER, gates=False)
            if name in shell.TESTS and any("$?" in word for word in words):
                statement = [statement, *context.earlier, *line.statements][-1]
            if (statement.name or statement.outputs) and not (is_imported and name.rpartition("/")[2] in TOOLS):
                line.statements.append(statement)
            if is_condition:
                line.conditions += [*inner, statement]
        if function:
            self._exiting[function] = self._exiting.get(function, False) or line.exits
            line.exits = False
        return line

    def _take_exit(self, line: str, outer: list[_Block], conditions: list[Statement]) -> None:
        """Notes what an exit depends on: the conditions in its line, and in those that open its blocks."""
        deciding = [*(each for block in outer for each in block.conditions), *conditions]
        test = _NEEDS_DIRECTORY.fullmatch(outer[0].opening if outer else line)
        if test and len(outer) <= 1 and not (outer and re.search(r"&&|\|\||\bel(?:se|if)\b", line)):
            with suppress(UsageError):
                read_jobs(f"test {test[1] or test[2]}", self.context)
                return
        failing = tuple(each._replace(gates=True) for each in deciding if each.sort is not Sort.QUIET)
        only_prepares = bool(deciding) and all(each.name in ("mkdir", "cd") for each in deciding)
        self.context.earlier += failing or (() if only_prepares else (_EXIT,))

    def _understand(self, line: str) -> ImportJob | None:
        """Returns the context after a plain assignment, `cd` or test of a path."""
        context, bare = self.context.copy(), _HIDDEN.sub("_", line).strip()
        if (setting := crontab.read_setting(line)) and setting[1]:
            context.variables[setting[0]], context.guesses[setting[0]] = setting[1], []
            return context
        if _SETUP.match(line) and re.fullmatch(r"[^;&|]*(?:; *then|(?:\|\||&&) *exit[ 0-9]*)?;?", bare):
            with suppress(UsageError):
                ends = "exit" in bare and ("&&" in bare) != (" ! " in bare)  # the rest runs if the path is missing
                ends |= "exit" in bare and bool(self._blocks)  # its test would be forgotten after the block
                return None if ends or read_jobs(line, context) or context.earlier != self.context.earlier else context
        return None

    def _scan(self, line: str, start: int) -> set[str]:
        """Keeps track of blocks, and returns what the line may change. Before `start` is the head of a function."""
        bare = _HIDDEN.sub("_", line[start:])
        changed = {*crontab.assigned_names(bare), *re.findall(r"\$\{(\w+):?=", line)}
        changed.update(*re.findall(r"\b(\w+)(?:\+\+|--| *[-*/]=)|(?:\+\+|printf -v )(\w+)", bare))
        for number, command in enumerate(re.findall(r"[()]|[^;&|()\n]+", bare)):
            words = command.split()
            while words and words[0] in (*_CLOSERS, *_CLOSERS.values(), "then", "do", "else", "elif", "!"):
                keyword = words.pop(0)
                self._take_keyword(keyword, line)
                changed.update(words[:1] if keyword in _SETTERS else ())
            changed |= self._take_command([word for word in words if "=" not in word], line, number == start == 0)
        return changed - {""}

    def _take_keyword(self, keyword: str, line: str) -> None:
        if keyword in _CLOSERS:
            self._blocks.append(_Block(line, _CLOSERS[keyword], self._defining))
            self._defining = None
        elif self._blocks and keyword in (self._blocks[-1].closer, "else", "elif"):
            block = self._blocks.pop()
            self._forget(block.assigned)
            if block.tested is not None:
                self.context.tested = block.tested
            if keyword != block.closer:
                self._blocks.append(_Block(line, block.closer, conditions=block.conditions))

    def _take_command(self, words: list[str], line: str, unconditional: bool) -> set[str]:
        words = words[bool(words) and words[0] in ("builtin", "command", "time") :]
        name, options = words[0] if words else "", " ".join(words[1:])
        leaves = name in ("exit", "exec") and unconditional and not self._blocks and not re.search("[<>]", options)
        if leaves or (name == "set" and re.search(r"-\w*[fn]|noglob", options)):
            self._dead_end = line
        if name in ("source", ".", "eval"):
            self.context.sourced = True
            return {".", *self.context.variables}
        return {"."} if name in ("cd", "pushd", "popd") else set(words[1:]) if name in _SETTERS else set()

    def _forget(self, names: set[str]) -> None:
        self.context.variables.update(dict.fromkeys(names - {"."}, ""))
        if "." in names:
            self.context.directory = ""
