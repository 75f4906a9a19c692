"""Chooses the entries that `sweeper log` shows."""

import os
from collections.abc import Iterator, Sequence

from sweeper._text import is_url, unescape, with_parents
from sweeper.commands.log.runs import LogEntries
from sweeper.config import globs
from sweeper.core.verbs import Verb
from sweeper.errors import UsageError
from sweeper.linux.trace import resolve_above

_OF_A_WHOLE_TREE = {"HELD", "RELEASED", *(verb.word for verb in Verb if verb.takes_contents)}


class Query:
    def __init__(self, since: str, until: str, paths: Sequence[str], only_failures: bool) -> None:
        """`since` and `until` are stamps, and both are included. With no paths, all are wanted."""
        self._since, self._until, self._only_failures = since, until, only_failures
        self._has_paths = bool(paths)
        names = [spelling for path in paths for spelling in _literal_spellings(path)]
        self._names = set(names)
        self._above = {*names, *(above for name in names for above in with_parents(name))}
        self._matcher = globs.Matcher.for_exclude(pattern for path in paths for pattern in _patterns(path))
        self._directory, self._inside = "\0", (False, self._matcher)

    def select(self, entries: LogEntries) -> list[str]:
        if not self._since <= entries.time <= self._until:
            return []
        if self._only_failures and entries.verb not in ("ABORT", "FAILED"):
            return []
        if not self._has_paths:
            return [] if entries.verb == "SKIPPED" else entries.texts
        named = self._above if entries.verb in _OF_A_WHOLE_TREE else self._names
        found, has_path = [], entries.has_path
        for text in entries.texts:
            path = unescape(text) if "\\" in text else text
            is_matched = has_path and (self._matches(path) or ("#" in path and self._matches(path.partition("#")[0])))
            if is_matched or path in named:
                found.append(text)
        return found

    def _matches(self, path: str) -> bool:
        """Whether a path matches, or lies beneath one that does. Neighbouring lines mostly share their directory."""
        directory, _, name = path.rpartition("/")
        if directory != self._directory:
            is_matched, matcher = not self._names.isdisjoint(with_parents(directory or "/")), self._matcher
            for part in directory.split("/")[1:]:
                is_matched, matcher = is_matched or bool(matcher.test(part)), matcher.enter(part)
            self._directory, self._inside = directory, (is_matched, matcher)
        is_matched, matcher = self._inside
        return is_matched or path in self._names or bool(matcher.test(name))


def _literal_spellings(text: str) -> Iterator[str]:
    """The shell has had its turn, so the text may be a name with wildcards in it, or one copied from the log."""
    if not text:
        raise UsageError("--path is empty; give a path, or a glob like '*.log'")
    for each in {text, unescape(text)}:
        if is_url(each):
            yield each.rstrip("/")
        elif "\0" not in each:
            yield from (os.path.abspath(each), resolve_above(os.path.abspath(each)), os.path.realpath(each))


def _patterns(text: str) -> Iterator[globs.Pattern]:
    """A glob without a slash matches a name at any depth. The log has resolved paths, so links are followed."""
    try:
        alternatives = globs.expand_braces(text)
    except ValueError as error:
        raise UsageError(f"--path: {error}") from None
    for each in alternatives:
        parts = [part for part in each.split("/") if part]
        if is_url(each):  # without its scheme, as `_matches` splits it
            yield ("", *parts[1:])
            continue
        if each.startswith(f"{globs.GLOBSTAR}/") or ("/" not in each.rstrip("/") and parts not in ([], ["."], [".."])):
            yield (globs.GLOBSTAR, *parts)
            continue
        fixed = next((number for number, part in enumerate(parts) if globs.literal(part) is None), len(parts))
        start = "/" if each.startswith("/") else ""
        base = start + "/".join(globs.literal(part) or "" for part in parts[:fixed])
        for spelling in {os.path.abspath(base), os.path.realpath(base)}:
            yield (*(globs.escape(part) for part in spelling.split("/") if part), *parts[fixed:])
