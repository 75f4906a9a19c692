"""`dataclass` for the modules that every run loads. It defines a class in a fifth of the time.

The standard one writes and compiles each method for each class, which was a fifth of a small run. Here it writes
only `__init__`, and only once the class is used. The other methods are ordinary functions over the fields.

A frozen class can have no slots, and cannot inherit from a standard frozen one, or the other way round.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass"]


def _dataclass(cls: Any = None, /, *, eq: bool = True, frozen: bool = False, **options: bool) -> Any:
    if cls is None:
        return partial(_dataclass, eq=eq, frozen=frozen, **options)
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made from its signature
    cls = dataclasses.dataclass(cls, init=False, repr=False, eq=False, **options)
    compared = attrgetter("__class__", *(field.name for field in dataclasses.fields(cls) if field.compare))

    def first_init(self: object, /, *args: object, **kwargs: object) -> None:
        # A subclass that adds nothing is given the very `__init__` that the class would have had.
        twin: Any = dataclasses.dataclass(type(cls.__name__, (cls,), {"__doc__": cls.__doc__}), repr=False, eq=False)
        cls.__init__ = twin.__init__
        cls.__init__(self, *args, **kwargs)

    def equals(self: object, other: object) -> Any:
        return compared(self) == compared(other) if type(other) is type(self) else NotImplemented

    methods: dict[str, Callable[..., Any] | None] = {"__init__": first_init, "__repr__": _show}
    if eq:
        methods |= {"__eq__": equals, "__hash__": (lambda self: hash(compared(self))) if frozen else None}
    if frozen:
        methods |= {"__setattr__": _set_once, "__delattr__": _refuse}
    for name, method in methods.items():
        if not vars(cls).get(name):
            setattr(cls, name, method)
    return cls


def _set_once(self: Any, name: str, value: object) -> None:
    values = self.__dict__
    if name in values or name not in self.__dataclass_fields__:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
    values[name] = value


def _refuse(self: object, name: str) -> None:
    raise dataclasses.FrozenInstanceError(f"cannot delete field {name!r}")


@recursive_repr()
def _show(self: Any) -> str:
    shown = (f"{field.name}={getattr(self, field.name)!r}" for field in dataclasses.fields(self) if field.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


if TYPE_CHECKING:
    from dataclasses import dataclass
else:
    dataclass = _dataclass
