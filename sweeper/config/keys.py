"""A table of the config, and what its keys mean. Each key says so once, and all other code asks here.

pydantic's core does the validating. Its `BaseModel` takes longer to import than a small sweep to run, so `Model` has
the few parts of it that are needed, under the same names.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import cache
from types import EllipsisType
from typing import Any, ClassVar, Generic, Literal, NamedTuple, NoReturn, Self, TypeVar, cast, overload

from pydantic_core import CoreSchema, SchemaValidator, core_schema

from sweeper._dataclass import dataclass

_T_co = TypeVar("_T_co", covariant=True)
_T = TypeVar("_T")

Keys = dict[str, Any]
"""A policy's table, with plain TOML values."""


Record = Literal["hidden", "text", "patterns", "companions", "address", "sql", "never"]
"""How `sweeper log` records a key. Numbers show unless it is "never"; text is hidden, so that no new key can leak."""


@dataclass(frozen=True, eq=False)
class Value(Generic[_T_co]):
    """A kind of value: its name in the manual, and the schema that parses it."""

    words: str
    schema: CoreSchema
    record: Record = "hidden"
    is_path: bool = False
    """Whether its meaning depends on the directory or the environment, so that it is stored resolved."""


class Key(NamedTuple):
    """With only the first three fields, a key is a rule that `[defaults]` may give."""

    value: Value[Any]
    default: Any
    """A value, a function that returns one, or `...` if the key is required."""
    description: str
    """One or two sentences of Markdown, for the manual."""
    unset: str | None = None
    """What holds when the key is not set, where `default` does not say it."""
    is_rule: bool = True
    """Whether it can change what goes. A rule is stored, and an edit to it waits for approval."""
    is_how_items_go: bool = False
    """Whether it changes how each item is removed, even one that two versions of a policy both take."""
    is_per_policy: bool = False
    """Whether `[defaults]` refuses it. Nobody should have to look elsewhere for where a policy may delete."""
    record: Record = "hidden"
    """Unless the key names one, that of its value."""
    unfit: tuple[tuple[str, str], ...] = ()
    """The actions with which it makes no sense, and why. They do not take it from `[defaults]`."""


@overload
def key(value: Value[_T], default: None, description: str, **meaning: Any) -> _T | None: ...
@overload
def key(value: Value[_T], default: _T | Callable[[], _T] | EllipsisType, description: str, **meaning: Any) -> _T: ...
def key(value: Value[Any], default: object, description: str, **meaning: Any) -> Any:
    """Declares a key of a `Model`. Like `dataclasses.field`, it is typed as what an instance has in its place."""
    return Key(value, default, description, **{"record": value.record, **meaning})


class Model:
    """A validated table, which cannot be changed."""

    model_fields: ClassVar[Mapping[str, Key]]
    model_fields_set: frozenset[str]
    """The keys that were given."""

    def __init_subclass__(cls) -> None:
        attributes = (each for base in reversed(cls.__mro__) for each in vars(base).items())
        cls.model_fields = {name: each for name, each in attributes if isinstance(each, Key)}

    def __init__(self, **table: object) -> None:
        vars(self).update(vars(self.model_validate(table)))

    @classmethod
    def model_validate(cls, table: Any, context: Mapping[str, str] | None = None) -> Self:
        """Raises `ValidationError`. Relative paths resolve against the "directory" of the context."""
        given = _validator(cast(Hashable, cls)).validate_python(table, context=context)
        unset = {name: each.default for name, each in cls.model_fields.items() if name not in given}
        defaults = {name: default() if callable(default) else default for name, default in unset.items()}
        model = cls.__new__(cls)
        vars(model).update(defaults, **given, model_fields_set=frozenset(table))
        return model

    def model_copy(self, *, update: Mapping[str, object]) -> Self:
        """Returns a copy with other values, which are not validated."""
        model = self.__new__(type(self))
        vars(model).update({**vars(self), **update, "model_fields_set": self.model_fields_set.union(update)})
        return model

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is frozen; use model_copy")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(tuple(getattr(self, name) for name in self.model_fields))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._values()})"

    def _values(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "model_fields_set"}


@cache
def _validator(model: type[Model]) -> SchemaValidator:
    fields = {}
    for name, each in model.model_fields.items():
        schema = core_schema.nullable_schema(each.value.schema) if each.default is None else each.value.schema
        fields[name] = core_schema.typed_dict_field(schema, required=each.default is ...)
    table = core_schema.typed_dict_schema(fields, extra_behavior="forbid", strict=True)
    return SchemaValidator(table, {"hide_input_in_errors": True})  # it may be a secret


def keys_of(*models: type[Model]) -> Mapping[str, Key]:
    """Returns the keys of these models, in order."""
    return {name: each for model in models for name, each in model.model_fields.items()}
