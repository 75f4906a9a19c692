"""What the daemon looks at between runs: the config's files, and free space."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from sweeper.config.load import config_path
from sweeper.config.model import Config
from sweeper.config.policy import Policy, RootedPolicy
from sweeper.config.source import drop_in_files
from sweeper.errors import ConfigError, SweeperError
from sweeper.linux.expand import expand
from sweeper.planning.free_space import shortfall

_SETTLING_SECONDS = 5.0
POLL_SECONDS = 5.0
_FIRST_PAUSE_SECONDS = 60.0
_LONGEST_PAUSE_SECONDS = 3600.0


class ConfigWatch:
    """Tells when the config's files have changed, without reading them."""

    def __init__(self, given: str | None) -> None:
        """`given` is as for `load_config`."""
        self._given = given
        self._read = self._seen = self._version()
        self._seen_at = time.monotonic()

    def about_to_read(self) -> None:
        """Call it before the reading, so that an edit made meanwhile counts as a change."""
        self._read = self._version()

    def has_changed(self) -> bool:
        return self._version() != self._read

    def has_settled_on_a_change(self) -> bool:
        """Waits until the files have been left alone for a moment, since an edit can take several steps."""
        if (version := self._version()) != self._seen:
            self._seen, self._seen_at = version, time.monotonic()
        return version != self._read and time.monotonic() - self._seen_at >= _SETTLING_SECONDS

    def _version(self) -> object:
        try:
            main = config_path(self._given)
            return [(path, _status(path)) for path in (main, *drop_in_files(main))]
        except ConfigError as error:
            return error.problems


def _status(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError as error:
        return error.errno
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass
class BackOff:
    """A sweep that deletes nothing doubles the pause before the next. Times are monotonic."""

    pause: float = 0.0
    until: float = 0.0

    def reset(self) -> None:
        self.pause = self.until = 0.0

    def lengthen(self, now: float) -> None:
        self.pause = min(2 * self.pause or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        self.until = now + self.pause


class _Watch:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.back_off = BackOff()
        self.is_short = False
        self.reader: threading.Thread | None = None


class FreeSpace:
    """Watches the policies with `min_free`, so that a filling disk need not wait for the schedule."""

    def __init__(self, post: Callable[[Callable[[], None]], None], sweep: Callable[[str], None]) -> None:
        """`post` has the daemon's main thread make a call; everything here but the reading happens on that thread."""
        self._post, self._sweep = post, sweep
        self._watches: dict[str, _Watch] = {}
        self._now = self._next_poll = 0.0

    def follow(self, config: Config, names: Iterable[str]) -> None:
        """Sets the policies to watch. A `review` policy is left out, since an unattended run of it frees nothing."""
        watches = {}
        for name in names:
            policy, earlier = config.policies[name], self._watches.get(name)
            if policy.min_free is not None and not policy.review:
                watches[name] = earlier if earlier and earlier.policy == policy else _Watch(policy)
        self._watches = watches

    def poll(self, now: float, is_running: Callable[[str], bool]) -> None:
        self._now = now
        if now < self._next_poll:
            return
        self._next_poll = now + POLL_SECONDS
        for name, watch in self._watches.items():
            # A thread each, because statvfs hangs on a dead network mount.
            if not is_running(name) and not (watch.reader and watch.reader.is_alive()):
                watch.reader = threading.Thread(target=self._read, args=(name, watch), daemon=True)
                watch.reader.start()

    def swept(self, name: str, helped: bool) -> float:
        """Notes that a run ended. Returns the seconds for which low space will not start another."""
        watch = self._watches.get(name)
        if watch is None or not watch.is_short:
            return 0.0
        if helped:
            watch.back_off.reset()
        else:
            watch.back_off.lengthen(self._now)
        return watch.back_off.pause

    def _read(self, name: str, watch: _Watch) -> None:
        self._post(partial(self._on_reading, name, watch, _is_short(watch.policy)))

    def _on_reading(self, name: str, watch: _Watch, is_short: bool) -> None:
        watch.is_short = is_short
        if not is_short:
            watch.back_off.reset()
        elif self._watches.get(name) is watch and self._now >= watch.back_off.until:
            self._sweep(name)


def _is_short(policy: Policy) -> bool:
    """Returns whether any root lacks free space. A root that cannot be read is for the scheduled run to report."""
    assert isinstance(policy, RootedPolicy) and policy.min_free is not None
    for glob in policy.root:
        with contextlib.suppress(SweeperError):
            for root in expand(glob, []):
                with contextlib.suppress(OSError):
                    if shortfall(root, policy.min_free):
                        return True
    return False
