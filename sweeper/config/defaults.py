"""`[defaults]`: keys for every policy of a kind that has them."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import SchemaValidator

from sweeper.config.policy import KINDS, PRESETS
from sweeper.config.portable import Keys, portable_value

_REFUSED_BY_KIND = {"logfile": ("group_by",)}


def takes_default(kind: str, key: str) -> bool:
    return key in KINDS[kind].model_fields and key not in _REFUSED_BY_KIND.get(kind, ())


def parse_default(kind: str, key: str, value: object, directory: str) -> Any:
    """Returns the value with its paths resolved, so that it suits a policy in any file. Raises `ValidationError`."""
    validator = SchemaValidator(KINDS[kind].model_fields[key].value.schema)
    parsed = validator.validate_python(value, context={"directory": directory})
    return portable_value(KINDS[kind], key, parsed, value)


def inherited_keys(kind: str, table: Mapping[str, object], defaults: Keys) -> tuple[Keys, Keys]:
    """Returns what a policy takes from the defaults, and what it takes from its preset."""
    preset = PRESETS.get(str(table.get("preset")).strip().lower(), {})
    shared, preset = (
        {key: value for key, value in source.items() if key not in table and takes_default(kind, key)}
        for source in (defaults, preset)
    )
    action = str(table.get("action")).strip().lower() if takes_default(kind, "action") else "delete"
    shared = {key: value for key, value in shared.items() if action not in dict(KINDS[kind].model_fields[key].unfit)}
    if table.get("trash") is False:
        shared.pop("trash_dir", None)
    if action == "compress" and "type" not in table:
        shared.setdefault("type", "file")
    written = {*table, *shared, *preset}
    if "min_free" in written and "min_age" not in written:
        # Only the policy itself can say that a full disk may take everything.
        for source in (shared, preset):
            if source.get("min_keep") == 0:
                del source["min_keep"]
    return {key: value for key, value in shared.items() if key not in preset}, preset
