"""What a key means. Each field of a model says so once, in its annotation, and all other code asks here."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Literal, NamedTuple, get_args

from sweeper.config.fields import Model, Value


class Key(NamedTuple):
    """The metadata of a field. With only a description, a key is a rule that `[defaults]` may give."""

    description: str
    """One or two sentences of Markdown, for the manual."""
    default: str | None = None
    """What holds when the key is not set, where the field's own default does not say it."""
    is_rule: bool = True
    """Whether it can change what goes. A rule is stored, and an edit to it waits for approval."""
    is_how_items_go: bool = False
    """Whether it changes how each item is removed, even one that two versions of a policy both take."""
    is_per_policy: bool = False
    """Whether `[defaults]` refuses it. Nobody should have to look elsewhere for where a policy may delete."""
    record: Literal["hidden", "text", "patterns", "sql", "never"] = "hidden"
    """How `sweeper log` records it. Numbers show unless it is "never"; text is hidden, so that no new key can leak."""
    unfit: tuple[tuple[str, str], ...] = ()
    """The actions with which it makes no sense, and why. They do not take it from `[defaults]`."""


class Entry(NamedTuple):
    """A row of the manual's reference."""

    name: str
    value: str
    default: str
    description: str


@cache
def keys_of(*models: type[Model]) -> Mapping[str, Key]:
    """Returns the keys of these models, in order."""
    fields = (each for model in models for each in model.model_fields.items())
    return {name: each for name, field in fields for each in field.metadata if isinstance(each, Key)}


@cache
def value_of(model: type[Model], name: str) -> Value | None:
    """Returns a key's kind of value, or None for a table."""
    field = model.model_fields[name]
    optional = (each for member in get_args(field.annotation) for each in getattr(member, "__metadata__", ()))
    found = field.metadata if type(None) not in get_args(field.annotation) else (*field.metadata, *optional)
    return next((each for each in found if isinstance(each, Value)), None)


def reference(model: type[Model]) -> Iterator[Entry]:
    """Yields the keys of a kind or a section, in words. A key with no default has an empty one."""
    for name, key in keys_of(model).items():
        field, value = model.model_fields[name], value_of(model, name)
        default = "required" if field.is_required() else key.default or _spell(field.default)
        yield Entry(name, value.words if value else "table", default, key.description)


def _spell(default: object) -> str:
    return f"`{str(default).lower()}`" if isinstance(default, int | str) else ""
