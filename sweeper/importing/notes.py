"""How an import reports what it cannot translate, and where a policy differs from the line."""

from dataclasses import dataclass, field
from typing import NoReturn

from sweeper.errors import UsageError


def refuse(what: str, why: str) -> NoReturn:
    raise UsageError(f"cannot translate {what}: {why}")


def refuse_variables(names: list[str]) -> NoReturn:
    options = " ".join(f"--var {name}=VALUE" for name in names)
    refuse(", ".join(f"${name}" for name in names), f"unknown or empty here; pass {options}")


@dataclass
class ImportNotes:
    reviews: list[str] = field(default_factory=list)
    """The policy may delete something that the line would not, so it gets `review = true`."""
    warnings: list[str] = field(default_factory=list)
    """The policy cannot run as it is, or does not replace the whole line."""
    differences: list[str] = field(default_factory=list)
    """The policy deletes less, or runs differently."""

    def __add__(self, other: "ImportNotes") -> "ImportNotes":
        joined = self.reviews + other.reviews, self.warnings + other.warnings, self.differences + other.differences
        return ImportNotes(*(list(dict.fromkeys(each)) for each in joined))
