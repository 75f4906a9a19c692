"""Validates TOML tables into a `Config`, reporting every problem at once."""

import os
import re
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic_core import SchemaValidator, ValidationError

from sweeper.config import fields, globs, hints, limits, locations
from sweeper.config.edits import rules_among
from sweeper.config.keys import Keys, Model
from sweeper.config.mistakes import Stored
from sweeper.config.model import SECTIONS, Config, Settings
from sweeper.config.policy import KINDS, PRESETS, ActiveQuery, Conflict, Policy
from sweeper.config.policy.files import ACTIONS
from sweeper.config.secret import Secret
from sweeper.config.source import Document, SourceFile, drop_in_files, read_documents
from sweeper.errors import ConfigError

ADHOC = "adhoc"
FORMAT_VERSION = 1
_M = TypeVar("_M", bound=Model)
_REFUSED_BY_KIND = {"logfile": ("group_by",)}


def config_path(given: str | None) -> str:
    """The file named, else $SWEEPER_CONFIG, else this user's default."""
    path = os.environ.get("SWEEPER_CONFIG") if given is None else given
    if path == "":
        raise ConfigError(["the config path (--config or $SWEEPER_CONFIG) is empty; name a file"])
    directory, name = os.path.split(path or locations.default_config_file())
    return os.path.join(os.path.realpath(directory), name)


def load_config(path: str | None = None, *, drop_ins: bool = True) -> Config:
    return _Loader().load(read_documents(config_path(path), drop_ins))


def load_with(path: str, document: dict[str, Any]) -> Config:
    """The config as it would be with one more file in conf.d. The main file need not exist yet."""
    exists = os.path.lexists(path)
    files = [path] if exists else drop_in_files(path)
    documents = [each for file in files for each in read_documents(file, drop_ins=exists)]
    return _Loader().load([*documents, (SourceFile("the proposed policy", os.geteuid(), 0o644), document)])


def load_rules(label: str, name: str, rules: Keys) -> Policy:
    """Returns the policy that an entry of `Config.rules` describes. `label` says where it was kept, for errors."""
    loader = _Loader()
    policy = loader.policy(_Origin(label, "/"), name, _from_json(rules))
    if policy is None or loader.problems:
        raise ConfigError(loader.problems)
    return policy


def load_adhoc(
    path: str | None,
    keys: Mapping[str, object],
    settings: Mapping[str, object],
    option_for: Callable[[str], str],
    with_policies: bool = True,
) -> Config:
    """The config, if there is one, with one more policy made from command-line options.

    That policy takes no defaults, so that a command line means the same on every host. Its rules are not remembered.
    `option_for` names the option that gives a key, for errors. Without `with_policies`, only the settings and the
    areas of the config count.
    """
    config = load_config(path) if locations.is_configured(path) else _Loader().load([])
    loader = _Loader()
    origin = _Origin("command line", os.getcwd(), option_for)
    policy = loader.policy(origin, ADHOC, dict(keys))
    overrides = loader.validate(Settings, origin, "settings", dict(settings))
    if policy is None or overrides is None or loader.problems:
        raise ConfigError(loader.problems)
    # A configured policy of the same name stays loaded, so that its `current` links still count.
    others = {f"{name} (configured)" if name == ADHOC else name: p for name, p in config.policies.items()}
    policies = {**(others if with_policies else {}), ADHOC: policy}
    config = replace(config, overridden=config.settings, has_namesake=ADHOC in config.policies)
    return replace(config, settings=_merged(config.settings, overrides), policies=policies, rules={})


class _Origin:
    def __init__(self, label: str, directory: str, option_for: Callable[[str], str] | None = None) -> None:
        self.label, self.directory, self._option_for = label, directory, option_for

    def problem(self, key: str, message: str) -> str:
        if self._option_for:
            key = self._option_for(key.removeprefix(f"policy.{ADHOC}.").removeprefix("settings."))
        return f"{self.label}: {key}: {message}"


class _Loader:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self._defined_in: dict[str, str] = {}
        self._sections: dict[str, Any] = {}
        self._policies: dict[str, Policy] = {}
        self._rules: dict[str, Keys] = {}
        self._defaults: Keys = {}
        self._bad_defaults: set[str] = set()
        self._default_conflicts: dict[Conflict, list[str]] = {}
        self._began = time.time()

    def load(self, documents: list[Document]) -> Config:
        tables = [document["policy"] for _, document in documents if isinstance(document.get("policy"), dict)]
        if sum(map(len, tables)) > limits.POLICIES:
            fix = "give those with the same rules one list of roots"
            raise ConfigError([f"{documents[0][0].path}: over the limit of {limits.POLICIES} policies; {fix}"])
        located = [(_Origin(source.path, os.path.dirname(source.path)), document) for source, document in documents]
        for origin, document in located:  # first, since they also apply to the policies of earlier files
            if isinstance(table := document.get("defaults"), dict):
                for key, value in table.items():
                    self._add_default(origin, key, value)
        for origin, document in located:
            for key, value in document.items():
                self._top_level(origin, key, value)
        for (key, message), names in self._default_conflicts.items():
            where = f"{self._defined_in[f'defaults.{key}']}: defaults.{key}"
            self.problems.append(f"{where}: does not suit policy {', '.join(names)}: {message}")
        if self.problems:
            raise ConfigError(self.problems)
        return Config(
            files=tuple(source for source, _ in documents),
            settings=self._sections.get("settings") or Settings(),
            areas=self._sections.get("areas"),
            footprint=self._sections.get("footprint"),
            policies=self._policies,
            rules=self._rules,
            loaded_at=self._began,
        )

    def _top_level(self, origin: _Origin, key: str, value: Any) -> None:
        if key == "version":
            if type(value) is not int or value != FORMAT_VERSION:
                self._report(origin, key, f"this sweeper reads version {FORMAT_VERSION}; upgrade sweeper")
        elif key not in ("policy", "defaults", *SECTIONS):
            self._report(origin, key, hints.unknown_top_level_key(key))
        elif not isinstance(value, dict):
            self._report(origin, key, f"must be a table; write [{'policy.NAME' if key == 'policy' else key}]")
        elif key == "policy":
            for name, table in value.items():
                self._claim(origin, f"policy.{name}")
                if policy := self.policy(origin, name, table):
                    self._policies[name] = policy
        elif key in SECTIONS and (section := self.validate(SECTIONS[key], origin, key, value)):
            self._add_section(origin, key, section)

    def _add_default(self, origin: _Origin, key: str, value: object) -> None:
        self._claim(origin, where := f"defaults.{key}")
        kind = next((kind for kind in KINDS if _takes_default(kind, key)), None)
        if kind is None:
            self._report(origin, where, hints.unknown_default(key))
        elif KINDS[kind].model_fields[key].is_per_policy:
            self._report(origin, where, "cannot be a default; write it in each [policy.NAME] that it is meant for")
            self._bad_defaults.add(key)
        else:
            try:
                self._defaults[key] = _parse_default(kind, key, value, origin.directory)
            except ValidationError as failure:
                self._bad_defaults.add(key)
                for error in failure.errors():
                    self._report(origin, ".".join([where, *map(str, error["loc"])]), _explain(ActiveQuery, error, {}))

    def _add_section(self, origin: _Origin, key: str, section: Model) -> None:
        earlier = self._sections.get(key)
        if key != "areas":
            for name in section.model_fields_set:
                self._claim(origin, f"{key}.{name}")
        elif earlier:
            joined = {tier: getattr(earlier, tier) + getattr(section, tier) for tier in section.model_fields}
            section = section.model_copy(update=joined)
        self._sections[key] = _merged(earlier, section) if earlier else section

    def policy(self, origin: _Origin, name: str, table: object) -> Policy | None:
        key = f"policy.{name}"
        # The name appears in log lines, unit names and cron lines.
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}", name):
            self._report(origin, key, "rename the policy: use up to 100 of A-Z, a-z, 0-9, '_', '.' and '-'")
        if not isinstance(table, dict):
            self._report(origin, key, "must be a table; put the keys under a header like [policy.builds]")
            return None
        try:
            kind = fields.choose(table.get("kind", "paths"), KINDS)
        except ValueError:
            self._report(origin, f"{key}.kind", hints.unknown_kind(table["kind"]))
            return None
        defaults, preset = _inherited_keys(kind, table, self._defaults)
        keys = {**defaults, **preset, **table, "kind": kind}
        # A default that was refused is reported once, not again as a gap in each policy.
        lacking = {each for each in self._bad_defaults if each not in keys and _takes_default(kind, each)}
        if not (policy := self.validate(KINDS[kind], origin, key, keys, lacking)):
            return None
        conflicts = [] if lacking else list(policy.conflicts())
        for field, message in conflicts:
            if field in defaults:
                self._default_conflicts.setdefault((field, message), []).append(name)
            else:
                self._report(origin, f"{key}.{field}", message)
        self._rules[name] = _portable_keys(policy, rules_among(policy, keys))
        return policy

    def validate(
        self, model: type[_M], origin: _Origin, key: str, table: dict[str, Any], reported: Collection[str] = ()
    ) -> _M | None:
        try:
            return model.model_validate(table, context={"directory": origin.directory})
        except ValidationError as failure:
            for error in failure.errors():
                location = [str(part) for part in error["loc"]]
                if location[0] in reported:
                    continue
                owner = ActiveQuery if location[:1] == ["active"] and len(location) > 1 else model
                self._report(origin, ".".join([key, *location]), _explain(owner, error, table))
            return None

    def _claim(self, origin: _Origin, key: str) -> None:
        if self._defined_in.setdefault(key, origin.label) != origin.label:
            self._report(origin, key, f"is already set in {self._defined_in[key]}; keep one of them")

    def _report(self, origin: _Origin, key: str, message: str) -> None:
        self.problems.append(origin.problem(key, message))


def _merged(base: _M, overrides: _M) -> _M:
    return base.model_copy(update={name: getattr(overrides, name) for name in overrides.model_fields_set})


def _explain(model: type[Model], error: Mapping[str, Any], table: Mapping[str, object]) -> str:
    if error["type"] == "extra_forbidden":
        return hints.unknown_key(model, str(error["loc"][-1]), table)
    if error["type"] == "missing":
        return "is required; add it"
    if error["type"] == "dict_type":
        return 'must be a table; write it like { key = "value" }'
    return str(error["msg"]).removeprefix("Value error, ")


def _takes_default(kind: str, key: str) -> bool:
    return key in KINDS[kind].model_fields and key not in _REFUSED_BY_KIND.get(kind, ())


def _parse_default(kind: str, key: str, value: object, directory: str) -> Any:
    """Returns the value with its paths resolved, so that it suits a policy in any file. Raises `ValidationError`."""
    validator = SchemaValidator(KINDS[kind].model_fields[key].value.schema)
    parsed = validator.validate_python(value, context={"directory": directory})
    return _portable_value(KINDS[kind], key, parsed, value)


def _inherited_keys(kind: str, table: Mapping[str, object], defaults: Keys) -> tuple[Keys, Keys]:
    """Returns what a policy takes from the defaults, and what it takes from its preset."""
    preset = PRESETS.get(str(table.get("preset")).strip().lower(), {})
    shared, preset = (
        {key: value for key, value in source.items() if key not in table and _takes_default(kind, key)}
        for source in (defaults, preset)
    )
    action = str(table.get("action")).strip().lower() if _takes_default(kind, "action") else "delete"
    shared = {key: value for key, value in shared.items() if action not in dict(KINDS[kind].model_fields[key].unfit)}
    if table.get("trash") is False:
        shared.pop("trash_dir", None)
    if action in ACTIONS and ACTIONS[action].regular_files and "type" not in table:
        shared.setdefault("type", "file")
    written = {*table, *shared, *preset}
    if "min_free" in written and "min_age" not in written:
        # Only the policy itself can say that a full disk may take everything.
        for source in (shared, preset):
            if source.get("min_keep") == 0:
                del source["min_keep"]
    return {key: value for key, value in shared.items() if key not in preset}, preset


def _portable_keys(parsed: Model, written: Mapping[str, Any]) -> Keys:
    """Returns the keys as they were written, but with paths that mean the same in any directory and environment."""
    return {key: _portable_value(type(parsed), key, getattr(parsed, key), value) for key, value in written.items()}


def _portable_value(model: type[Model], key: str, parsed: Any, written: Any) -> Any:
    if isinstance(parsed, Model):
        return _portable_keys(parsed, written)
    if isinstance(parsed, Secret):  # only for [defaults]: a secret is not among the rules that are stored
        return written if parsed.file is None else {"file": _spell(parsed.file)}
    if not model.model_fields[key].value.is_path:
        return written
    paths = [_spell(parsed)] if isinstance(parsed, str) else list(map(_spell, parsed))
    return paths[0] if len(paths) == 1 else paths


def _spell(path: str | locations.PathGlob) -> str:
    text = os.path.join(globs.escape(path.base), *path.pattern) if isinstance(path, locations.PathGlob) else path
    return fields.Argument(text.replace("$", "$$"))  # a directory or a variable may hold any bytes


def _from_json(value: Any) -> Any:
    """Returns stored keys in the form that the parsers accept."""
    if isinstance(value, dict):
        return {key: _from_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_from_json, value))
    return Stored(value) if isinstance(value, str) else value
