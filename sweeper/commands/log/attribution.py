"""Looks up who started a run in the audit log, under which rules, and which of them took one of its items."""

from datetime import datetime

from sweeper._text import escape, unescape, utc_stamp
from sweeper.commands.log.runs import LoggedRun
from sweeper.errors import SweeperError, cause
from sweeper.records.provenance import EMPTIED, Period, Taking, item_key, read_periods, read_takings, rules_of_run


class Attribution:
    """Of the runs of a policy that started in one second, which is nearly always one. Answers are escaped."""

    def __init__(self, takings: list[Taking]) -> None:
        self.user = escape(" or ".join(dict.fromkeys(each.user for each in takings))) or None
        self._named = {
            key: rule
            for each in takings
            for text, keys in each.named.items()
            for rule in [escape(text)]
            for key in keys.split()
        }
        self._usual = {
            word: escape(" or ".join(dict.fromkeys(each.usual[word] for each in takings if word in each.usual)))
            for taking in takings
            for word in taking.usual
        }

    def rule(self, word: str, path: str) -> str | None:
        """Takes the word and the path of a log line."""
        usual = self._usual.get(word)
        return self._named.get(item_key(word, unescape(path)), usual) if usual and self._named else usual


class Attributions:
    def __init__(self, state_dir: str) -> None:
        self._state_dir = state_dir
        self._takings: dict[str, dict[int, list[Taking]]] = {}

    def of(self, policy: str, started: str | None) -> Attribution:
        """`started` is the stamp in the run's header."""
        second = _second_of(started)
        return Attribution([] if second is None else self._by_second(policy).get(second, []))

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

    def _by_second(self, policy: str) -> dict[int, list[Taking]]:
        if policy not in self._takings:
            self._takings[policy] = {}
            if _is_policy_name(policy):
                for taking in read_takings(self._state_dir, policy):
                    self._takings[policy].setdefault(taking.started, []).append(taking)
        return self._takings[policy]


class RuleBook(Attributions):
    """Also looks up the rules that runs ran under."""

    def __init__(self, state_dir: str) -> None:
        super().__init__(state_dir)
        self._periods: dict[str, list[Period]] = {}
        self.problems: list[str] = []

    def attribution(self, run: LoggedRun) -> Attribution:
        return self.of(run.policy, run.started if run.is_sweep else None)

    def rules_of(self, run: LoggedRun) -> dict[str, str] | None:
        if (started := _second_of(run.started)) is None or not run.is_sweep or not _is_policy_name(run.policy):
            return None
        if run.policy not in self._periods:
            self._periods[run.policy] = []
            try:
                self._periods[run.policy] = read_periods(self._state_dir, run.policy)
            except (OSError, SweeperError) as error:
                where = escape(self._state_dir)
                self.problems.append(f"the rules of {run.policy} in {where} cannot be read ({escape(cause(error))})")
        rules = rules_of_run(self._periods[run.policy], started, run.earlier_in_second)
        return {escape(key): escape(value) for key, value in rules.items()} if rules else None


def _second_of(stamp: str | None) -> int | None:
    try:
        return int(datetime.fromisoformat(stamp or "").timestamp())
    except ValueError:
        return None


def _is_policy_name(text: str) -> bool:
    """Whether text from the log is fit to be part of a file's name."""
    return text.isprintable() and "/" not in text
