"""Looks up who started a run in the audit log, under which rules, and which of them took one of its items."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from itertools import groupby

from sweeper._text import escape, unescape, utc_stamp
from sweeper.commands.log.runs import LogEntries, LoggedRun
from sweeper.errors import SweeperError, cause
from sweeper.records.provenance import EMPTIED, Period, Taking, item_key, read_periods, read_takings, rules_of_run


class Attribution:
    """Of the runs of a policy that started in one second, which is nearly always one. Answers are escaped."""

    def __init__(self, takings: list[Taking]) -> None:
        self.user = _either(each.user for each in takings) or None
        self._named: dict[str, str] = {}
        usual: dict[str, list[str]] = {}
        for taking in takings:
            for rule, keys in taking.named.items():
                self._named |= dict.fromkeys(keys.split(), escape(rule))
            for word, rule in taking.usual.items():
                usual.setdefault(word, []).append(rule)
        self._usual = {word: _either(rules) for word, rules in usual.items()}

    def by_rule(self, entries: LogEntries) -> Iterator[tuple[str | None, Iterable[str]]]:
        """Yields the texts in order, with the rule that took each stretch of them."""
        usual = self._usual.get(entries.verb)
        if not (usual and self._named):
            return iter([(usual, entries.texts)])
        return groupby(entries.texts, lambda path: self._named.get(item_key(entries.verb, unescape(path)), usual))


class Attributions:
    def __init__(self, state_dir: str) -> None:
        self._state_dir = state_dir
        self._by_second, self._periods = cache(self._read_takings), cache(self._read_periods)
        self.problems: list[str] = []

    def of(self, run: LoggedRun) -> Attribution:
        second = _second_of(run.started) if run.is_sweep else None
        return Attribution([] if second is None else self._by_second(run.policy).get(second, []))

    def rules_of(self, run: LoggedRun) -> dict[str, str] | None:
        if (started := _second_of(run.started)) is None or not run.is_sweep or not _is_policy_name(run.policy):
            return None
        rules = rules_of_run(self._periods(run.policy), started, run.earlier_in_second)
        return {escape(key): escape(value) for key, value in rules.items()} if rules else None

    def emptying(self, policy: str, path: str, since: str) -> str | None:
        """Says who deleted what was at a path from the trash, if a person did since a stamp."""
        key, first = item_key(EMPTIED, unescape(path)), _second_of(since) or 0
        later = (each for second, its in sorted(self._by_second(policy).items()) if second >= first for each in its)
        for taking in later:
            for command, keys in taking.named.items():
                if key in keys:
                    when = utc_stamp(taking.started)
                    return escape(f"{taking.user} deleted it from there at {when}, with sweeper {command}")
        return None

    def _read_periods(self, policy: str) -> list[Period]:
        try:
            return read_periods(self._state_dir, policy)
        except (OSError, SweeperError) as error:
            where = escape(self._state_dir)
            self.problems.append(f"the rules of {policy} in {where} cannot be read ({escape(cause(error))})")
            return []

    def _read_takings(self, policy: str) -> dict[int, list[Taking]]:
        by_second: dict[int, list[Taking]] = {}
        if _is_policy_name(policy):
            for taking in read_takings(self._state_dir, policy):
                by_second.setdefault(taking.started, []).append(taking)
        return by_second


def _either(texts: Iterable[str]) -> str:
    return escape(" or ".join(dict.fromkeys(texts)))


def _second_of(stamp: str | None) -> int | None:
    try:
        return int(datetime.fromisoformat(stamp or "").timestamp())
    except ValueError:
        return None


def _is_policy_name(text: str) -> bool:
    """Whether text from the log is fit to be part of a file's name."""
    return text.isprintable() and "/" not in text
