"""Decides how many rows a transaction takes, and when the application gets the write lock."""

import time

TURN_SECONDS = 0.035
# SQLite has no queue of writers. Through its first 0.1 s, one that waits tries again at least every 25 ms.
_SHORTEST_PAUSE = 0.027
_LONGEST_PAUSE = 1.0
_FIRST_ROWS_PER_SECOND = 5000.0
_MOST_GROWTH = 4


class Pacer:
    """Deleting goes in turns of one or more transactions, with a pause after each turn."""

    def __init__(self) -> None:
        self._rows_per_second = _FIRST_ROWS_PER_SECOND
        self._turn_began = self._released = float("-inf")
        self.subquery_seconds = 0.0
        """What a transaction spends on `where`'s subqueries, however few its rows."""
        self._left = TURN_SECONDS

    @property
    def seconds(self) -> float:
        """The time that the next transaction has for its rows.

        It grows with the cost of `where`'s subqueries, which every transaction pays anew. Otherwise the total would
        grow with the square of the table's size.
        """
        return max(self._left, 2 * self.subquery_seconds)

    def next_size(self) -> int:
        """Returns how many rows the next transaction should take."""
        self._left = self._turn_began + TURN_SECONDS - time.monotonic()
        if self._left < TURN_SECONDS / 4:
            self._left = TURN_SECONDS
        return max(int(self._rows_per_second * self.seconds), 1)

    def wait(self) -> None:
        """Sleeps for what remains of the pause, if the next transaction starts a turn."""
        if self._left < TURN_SECONDS:
            return
        if self._released > self._turn_began:
            pause = min(max((self._released - self._turn_began) / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            time.sleep(max(self._released + pause - time.monotonic(), 0))
        self._turn_began = time.monotonic()

    def record_work(self, rows: int, working: float, committing: float) -> None:
        """Learns from the seconds that a transaction spent on its rows, subqueries aside, and on its commit."""
        working = max(working, 1e-6)
        # Scattered rows make the commit slow, but so does a slow disk, where ever fewer rows would not help.
        rate = max(rows / (working + committing), min(rows / working, _FIRST_ROWS_PER_SECOND))
        if working + committing > self.seconds or rate > self._rows_per_second:
            self._rows_per_second = min(rate, self._rows_per_second * _MOST_GROWTH)

    def record_overrun(self, rows: int) -> None:
        """Learns that this many rows were far too many."""
        self._rows_per_second = rows / _MOST_GROWTH / max(self.seconds, 1e-6)

    def record_release(self) -> None:
        self._released = time.monotonic()
