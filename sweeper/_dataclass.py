"""`dataclass` for the modules that every run loads: the same classes, defined in about half the time.

The standard one writes and compiles each method for each class, which was a fifth of a small run. Here it is left
only `__init__` and the freezing. Comparing, hashing and showing are ordinary functions over the fields.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any


def _dataclass(cls: Any = None, /, *, eq: bool = True, frozen: bool = False, **options: bool) -> Any:
    if cls is None:
        return partial(_dataclass, eq=eq, frozen=frozen, **options)
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made from its signature
    cls = dataclasses.dataclass(cls, repr=False, eq=False, frozen=frozen, **options)
    compared = attrgetter("__class__", *(field.name for field in dataclasses.fields(cls) if field.compare))

    def equals(self: object, other: object) -> Any:
        return compared(self) == compared(other) if type(other) is type(self) else NotImplemented

    methods: dict[str, Callable[..., Any] | None] = {"__repr__": _show}
    if eq:
        methods |= {"__eq__": equals, "__hash__": (lambda self: hash(compared(self))) if frozen else None}
    for name, method in methods.items():
        if not vars(cls).get(name):
            setattr(cls, name, method)
    return cls


@recursive_repr()
def _show(self: Any) -> str:
    shown = (f"{field.name}={getattr(self, field.name)!r}" for field in dataclasses.fields(self) if field.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


if TYPE_CHECKING:
    from dataclasses import dataclass
else:
    dataclass = _dataclass

__all__ = ["dataclass"]
