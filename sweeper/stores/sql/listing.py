"""Lists a table's rows as packed columns. Rows weigh nothing: deleting one frees pages, not disk space."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from sweeper.config.policy import RowsPolicy
from sweeper.core.inventory import SEPARATOR, Inventory, Listing
from sweeper.core.items import Health
from sweeper.core.objection import Objection
from sweeper.guards import time_format
from sweeper.host.context import RunContext
from sweeper.stores.sql import keys
from sweeper.stores.sql.times import WrongTypeError, read_time, read_uniform_times

ROWS_PER_LISTING = 5000
_NULL_KEY = Objection("unreadable", "its primary key holds a NULL, so it cannot be told from other rows")


class Page(NamedTuple):
    """Some rows, in columns."""

    names: Sequence[str]
    times: Sequence[keys.Value]
    groups: Sequence[keys.Value]
    """Empty without `group_by`."""


class Lister:
    def __init__(
        self, root: str, key: keys.Key, policy: RowsPolicy, context: RunContext, *, has_instants: bool = False
    ) -> None:
        """If it `has_instants`, the column has a type for times, which the database has turned into seconds."""
        self._root, self._key, self._policy, self._context = root, key, policy, context
        self._has_instants = has_instants
        self._groups: dict[str, str] = {}  # one string for each group, not for each row

    def inventory(self, pages: Iterable[Page]) -> Inventory:
        listings, count = [], 0
        for page in pages:
            self._context.stop.check()
            listings.append(self.listing(page))
            count += len(page.names)
            self._context.progress("Scanning", count, None)
        return Inventory(self._root, listings)

    def page(self, rows: list[Any]) -> Page:
        """Takes rows that start with their time and their group, if they have one, and end in their key."""
        groups = list(map(itemgetter(1), rows)) if self._policy.grouped else []
        return Page(keys.names_in(self._key, rows), list(map(itemgetter(0), rows)), groups)

    def listing(self, page: Page) -> Listing:
        listing = Listing(prefix=f"{self._root}/", packed_names=SEPARATOR.join(page.names))
        self._add_times(listing, page.names, page.times)
        if "NULL" in listing.packed_names:
            listing.objections = {at: _NULL_KEY for at, name in enumerate(page.names) if keys.has_null(name)}
        if self._policy.grouped:
            spelt = keys.spell_all(page.groups)
            listing.groups = list(map(self._groups.setdefault, spelt, spelt))
        return listing

    def _add_times(self, listing: Listing, names: Sequence[str], values: Sequence[keys.Value]) -> None:
        form, zone = self._policy.time_format, self._policy.timezone
        earliest, latest = time_format.plausible("iso" if self._has_instants else form)
        if (times := read_uniform_times(values, form, zone)) and earliest <= min(times) and max(times) < latest:
            listing.times.fromlist(times)
            return
        for position, value in enumerate(values):
            try:
                seconds = read_time(value, form, zone)
            except WrongTypeError:
                time_format.wrong_type(listing.prefix + names[position], value, form)
            if seconds is not None and not earliest <= seconds < latest:
                if not self._has_instants:
                    time_format.implausible(listing.prefix + names[position], value, seconds, form)
                seconds = None  # -infinity, the year 1 and 1970 stand for "never"
            if seconds is None:
                listing.health[position], seconds = Health.UNDATED, self._context.now
                listing.awaiting_a_time += value is None
            listing.times.append(seconds)
