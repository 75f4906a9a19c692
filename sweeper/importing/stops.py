"""Follows which of a script's commands can stop it before a later line."""

import re
from dataclasses import dataclass, field

from sweeper.importing import shell, statements
from sweeper.importing.job import Job
from sweeper.importing.statements import TOOLS, Sort, Statement

DEFINITION = re.compile(r"function +([\w-]+)(?: *\(\))?|([\w-]+) *\(\)")
_USED_BY_CLEANUPS = (*TOOLS, "cd", "rm", "rmdir", "unlink", "gzip", "xargs", "head", "tail", "sort")
_BRANCHING = ("if", "elif", "while", "until", "case", "!")
_REQUIRED = re.compile(r"\$\{(\w+):?\?")  # the shell exits unless the variable is set
_EXIT = Statement("exit", Sort.READER, gates=True)


@dataclass
class Line:
    statements: list[Statement] = field(default_factory=list)
    conditions: list[Statement] = field(default_factory=list)
    """Those of them that decide whether something else runs."""
    exits: bool = False


@dataclass
class Stops:
    exiting: dict[str, bool] = field(default_factory=dict)
    """For each function, whether it can end the script."""

    def read(self, text: str, context: Job, is_imported: bool, function: str | None) -> Line:
        """Returns the statements of a line, which is in the body of `function`, if any."""
        line = Line()
        if definition := DEFINITION.match(text):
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
            line.exits |= name == "exit" or (name == "return" and not function) or self.exiting.get(name, False)
            unset = [each for each in _REQUIRED.findall(" ".join(words)) if not context.sketch_of(each)]
            if name == ":" and unset:
                statement = Statement(f"${{{unset[0]}:?}}", Sort.READER, gates=True)
            if name in self.exiting and statement.sort is Sort.UNKNOWN:  # its body has been read already
                statement = statement._replace(sort=Sort.READER, gates=False)
            if name in ("[", "[[", "test") and any("$?" in word for word in words):
                statement = [statement, *context.earlier, *line.statements][-1]
            if (statement.name or statement.outputs) and not (is_imported and name.rpartition("/")[2] in TOOLS):
                line.statements.append(statement)
            if is_condition:
                line.conditions += [*inner, statement]
        if function:
            self.exiting[function] = self.exiting.get(function, False) or line.exits
            line.exits = False
        return line


def gates(conditions: list[Statement]) -> list[Statement]:
    """Returns what an exit depends on, given the conditions in its line and in those that open its blocks."""
    failing = [each._replace(gates=True) for each in conditions if each.sort is not Sort.QUIET]
    only_prepares = bool(conditions) and all(each.name in ("mkdir", "cd") for each in conditions)
    return failing or ([] if only_prepares else [_EXIT])
