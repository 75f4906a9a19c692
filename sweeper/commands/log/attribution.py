"""Looks up who started a run in the audit log, and which rule took one of its items."""

import contextlib
from datetime import datetime

from sweeper._text import escape, unescape
from sweeper.records.takings import Taking, item_key, read_takings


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
        if started and policy.isprintable() and "/" not in policy:
            if policy not in self._takings:
                by_second = self._takings[policy] = {}
                for taking in read_takings(self._state_dir, policy):
                    by_second.setdefault(taking.started, []).append(taking)
            with contextlib.suppress(ValueError):
                return Attribution(self._takings[policy].get(int(datetime.fromisoformat(started).timestamp()), []))
        return Attribution([])
