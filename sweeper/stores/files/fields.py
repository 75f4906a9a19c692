"""What a scan learns about the fields of `name_format`, for its warnings."""

from collections.abc import Iterator
from dataclasses import dataclass

from sweeper._text import escape
from sweeper.config.policy import SelectingPolicy


@dataclass
class FieldValues:
    ambiguous: tuple[str, str, str] | None = None
    """A name whose group has several readings, the reading that counts, and another."""

    def add(self, policy: SelectingPolicy, name: str, found: dict[str, str]) -> None:
        if policy.name_format and not self.ambiguous and policy.group_by and policy.group_by in found:
            other = policy.name_format.other_reading(name, policy.group_by)
            self.ambiguous = None if other is None else (name, found[policy.group_by], other)

    def merge(self, more: "FieldValues") -> None:
        self.ambiguous = min(filter(None, (self.ambiguous, more.ambiguous)), default=None)

    def warnings(self, group_by: str | None) -> Iterator[str]:
        if self.ambiguous:
            name, value, other = map(escape, self.ambiguous)
            yield (
                f'{{{group_by}}} has several readings in {name}: it is taken as "{value}", but could be "{other}"; '
                "if the groups are not what you mean, spell out the rest of the name in name_format"
            )
