"""The times, groups and validity of the selected entries."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence

from sweeper._dataclass import dataclass
from sweeper._text import escape
from sweeper.config.globs import Matcher
from sweeper.config.name_format import Readings
from sweeper.config.policy import TreePolicy
from sweeper.core.rules.judge import FUTURE_AFTER
from sweeper.core.veto import Veto
from sweeper.linux.statuses import NEVER
from sweeper.stores.selection.names import formatted_part, read_names


@dataclass
class FieldValues:
    """What a scan learns about the fields of `name_format`, for its warnings."""

    ambiguous: tuple[str, str, str] | None = None
    """A name whose group has several readings, the reading that counts, and another."""

    def add(self, policy: TreePolicy, name: str, value: str) -> None:
        """`value` is the name's group."""
        if policy.name_format and not self.ambiguous and policy.group_by:
            other = policy.name_format.other_reading(name, policy.group_by)
            self.ambiguous = None if other is None else (name, value, other)

    def merge(self, more: "FieldValues") -> None:
        self.ambiguous = min(filter(None, (self.ambiguous, more.ambiguous)), default=None)

    def warnings(self, group_by: str | None) -> Iterator[str]:
        if self.ambiguous:
            name, value, other = map(escape, self.ambiguous)
            yield (
                f'{{{group_by}}} has several readings in {name}: it is taken as "{value}", but could be "{other}"; '
                "if the groups are not what you mean, spell out the rest of the name in name_format"
            )


class Classified:
    """Some items of one directory, each followed by its companions, and what their names say."""

    def __init__(
        self,
        policy: TreePolicy,
        parts: tuple[str, ...],
        names: Sequence[str],
        owners: Mapping[int, int],
        readings: Readings | None = None,
    ) -> None:
        """`owners` leads from the position of each companion to that of its item, whose time and group it shares.

        `readings` are those of the `Selection`, if they are at hand.
        """
        self._policy, self._parts, self._names, self._owners = policy, parts, names, owners
        self._readings = policy.name_format and (readings or read_names(policy, parts, names)).only(names)

    def times(self, read: Callable[[str], "array[float]"], now: float) -> "array[float]":
        """Returns the latest of each entry's clocks. `read` returns a new column for any clock but the name."""
        columns = [self._times_in_names(now) if clock == "name" else read(clock) for clock in self._policy.clocks]
        times = columns[0] if len(columns) == 1 else array("d", map(max, *columns))
        for position, owner in self._owners.items():
            times[position] = times[owner]
        return times

    def groups(self, fields: FieldValues) -> list[str] | None:
        """Returns None unless the names tell the groups. Adds what it learns of `name_format` to `fields`."""
        policy, count = self._policy, len(self._names)
        if policy.group_by == "parent":
            return ["/".join(self._parts)] * count
        if not policy.grouped or policy.groups_by_shape:  # shapes are told apart once the whole root is read
            return None
        values = self._readings and self._readings.fields.get(str(policy.group_by))
        if not values:
            return [""] * count
        for position, value in enumerate(values):
            if value is not None and position not in self._owners:
                fields.add(policy, formatted_part(policy, self._parts, self._names[position]), value)
        return [values[self._owners.get(position, position)] or "" for position in range(count)]

    def excluded_companions(self, exclude: Matcher) -> dict[int, Veto]:
        names, owners = self._names, self._owners.items()
        return {at: Veto("excluded", f"companion of {names[of]}") for at, of in owners if exclude.test(names[at])}

    def _times_in_names(self, now: float) -> "array[float]":
        assert self._readings
        horizon, spans = now + FUTURE_AFTER, zip(self._readings.starts, self._readings.ends, strict=True)
        # This month's directory ends in the future, but is not from the future.
        return array(
            "d",
            [
                NEVER if start is None or end is None else end if end <= horizon else max(start, horizon)
                for start, end in spans
            ],
        )


def is_valid(policy: TreePolicy, size: int, is_directory: bool, contains: Callable[[str], object]) -> bool:
    """Whether an item passes `valid_min_size` and `valid_marker`. `contains` is asked about a path in a directory."""
    if size < (policy.valid_min_size or 0):
        return False
    return not policy.valid_marker or (is_directory and bool(contains(policy.valid_marker)))
