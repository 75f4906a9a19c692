"""`sweeper apply`, and the file that `scan --save` writes for it. The file only narrows a fresh plan."""

import hashlib
import json
import os
import re
import stat
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, count, islice
from typing import Any, NoReturn

import click

from sweeper._text import escape, unescape, utc_stamp
from sweeper.cli.options import Shared, mode_options, shared_options
from sweeper.cli.sweeping import print_report, run_sweep
from sweeper.commands.apply.json_reader import JsonReader
from sweeper.config.keys import Keys
from sweeper.config.model import Config
from sweeper.core.batch import Batch
from sweeper.core.confirmation import Confirmation, as_text, item_fingerprints, step_fingerprints
from sweeper.core.listing import TrashListing
from sweeper.errors import SweeperError, UsageError, cause
from sweeper.linux.files import new_file, read_file, refuse_foreign_link
from sweeper.linux.trace import is_within
from sweeper.pipeline.runner import Options
from sweeper.records.state_file import (
    VERSION,
    DamagedStateError,
    NewerStateError,
    UnreadableStateError,
    check_version,
    reading,
)
from sweeper.views.plan_json import summary_as_dict
from sweeper.views.preview import Preview

_EXAMPLES = """\b
Examples:
  sweeper scan --save plan.json        for review
  sweeper apply plan.json              list what of it would go
  sweeper apply plan.json --execute
"""
FORMAT = "sweeper-plan"
_OPENING = re.compile(rb'\s*\{\s*"format"\s*:\s*"%s"' % FORMAT.encode())
_MODE = 0o640
_POLICY_DEPTH = 2
_AGAIN = "save a new plan with sweeper scan --save"
_NO_PLAN = f"is not a saved plan; {_AGAIN}"
_ITEMS_AT_ONCE = 4096
_ORIGIN = ("host", "machine", "config")


@click.command(epilog=_EXAMPLES)
@click.argument("file")
@mode_options
@shared_options
def apply(shared: Shared, file: str, execute: bool) -> int:
    """Delete what a saved plan lists, if it is still due.

    Plans again, so the file can only narrow what the rules take. An item that has changed since stays.
    A dry run, unless --execute. A review policy only reports what is due, as in any run.
    """
    config = shared.load()
    plan = read_plan(file)
    saved, chosen = plan.confirmations, config.select(shared.policies, shared.scopes)
    names = [name for name in chosen if name in saved]
    is_narrowed = bool(shared.policies or shared.scopes)
    plan.check_origin(config, names if is_narrowed else saved)
    if (absent := [name for name in shared.policies if name not in saved]) or (is_narrowed and not names):
        lacks = ", ".join(absent) or "policy of that scope"
        raise UsageError(escape(f"{file} has no {lacks}; it has: {', '.join(saved) or 'none'}"))
    report = run_sweep(config, names, Options(execute=execute, confirmed=saved, config_is_fresh=True), shared)
    print_report(report, shared)
    return report.status


@dataclass(frozen=True)
class SavedPlan:
    path: str
    host: str
    machine: str
    config_file: str
    rules: dict[str, Keys]
    confirmations: dict[str, Confirmation]

    def check_origin(self, config: Config, names: Iterable[str]) -> None:
        """Raises `UsageError` unless it was made on this host, from this config, under the present rules."""
        if (self.host, self.machine) != _this_host():
            _refuse(self.path, f"was made on another host, {self.host}; apply it there")
        if self.config_file != config.files[0].path:
            _refuse(self.path, f"was made from another config, {self.config_file}; name that one with --config")
        for name in names:
            saved, present = self.rules[name], config.rules.get(name)
            if present is None:
                _refuse(self.path, f"was made from another config, which had the policy {name}; {_AGAIN}")
            elif changed := sorted(key for key in {*saved, *present} if saved.get(key) != present.get(key)):
                _refuse(
                    self.path, f"was made from another config: policy {name} differs in {', '.join(changed)}; {_AGAIN}"
                )


def _refuse(path: str, reason: str) -> NoReturn:
    raise UsageError(escape(f"{path} {reason}"))


def check_destination(path: str, config: Config) -> None:
    """Raises `UsageError` unless the path is free for a plan, or holds an earlier one."""
    real, settings = os.path.realpath(path), config.settings
    own = [os.path.realpath(each) for each in (settings.audit_log, settings.metrics_file, settings.state_dir) if each]
    drop_ins = os.path.realpath(os.path.join(os.path.dirname(config.files[0].path), "conf.d"))
    try:
        refuse_foreign_link(path)
        if any(is_within(real, each) for each in (*own, drop_ins)):
            fault = "is among sweeper's own files"
        elif not os.path.isdir(os.path.dirname(path) or ".") or not os.path.basename(path):
            fault = "is not a file in an existing directory"
        elif os.path.lexists(path) and not _is_plan(path):
            fault = "exists and is not a saved plan, so it is not replaced"
        else:
            return
    except OSError as error:
        fault = f"cannot be used ({cause(error)})"
    raise UsageError(f"--save: '{escape(path)}' {fault}; name another file")


def save_plan(path: str, config: Config, now: float, previews: Sequence[Preview]) -> None:
    host, machine = _this_host()
    head = {"format": FORMAT, "version": VERSION, "host": host, "machine": machine}
    head |= {"config": config.files[0].path, "planned_for": utc_stamp(now)}
    document = {**head, "policies": {each.name: _policy_as_dict(each) for each in previews}}
    check_destination(path, config)  # again, as a scan can take long
    try:
        with new_file(path, _MODE) as descriptor, open(descriptor, "w", closefd=False) as file:
            file.writelines(_laid_out(document, "\n"))
            file.write("\n")
    except OSError as error:
        raise SweeperError(f"cannot write {escape(path)} ({cause(error)}); name another file for --save") from None


def read_plan(path: str) -> SavedPlan:
    """Raises `UsageError` for anything but a whole plan of a known version."""
    try:
        with reading(path):
            if not stat.S_ISREG(os.stat(path).st_mode):
                _refuse(path, _NO_PLAN)
            with open(path, encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
                return _read_document(path, reader := JsonReader(file))
    except UnreadableStateError as error:
        message = f"{error}; check the path and its permissions"
    except NewerStateError as error:
        message = f"{error}; upgrade sweeper, or {_AGAIN}"
    except DamagedStateError as error:
        message = f"{error} near line {reader.line}, or is not a saved plan; correct that line, or {_AGAIN}"
        if isinstance(lack := error.__cause__, KeyError):
            message = f'{error} near line {reader.line}, where an object ends without "{lack.args[0]}"; {_AGAIN}'
    raise UsageError(message)


def _read_document(path: str, reader: JsonReader) -> SavedPlan:
    head: dict[str, Any] = {}
    for key in reader.members():
        if key == "policies":
            _check_format(path, {"format": FORMAT, "version": VERSION, **head})  # either may be yet to come
            head[key] = {name: _read_policy(reader) for name in reader.members()}
        else:
            head[key] = _typed(reader.value(), str if key in _ORIGIN else object)
    reader.end()
    _check_format(path, head)
    host, machine, config_file = map(head.__getitem__, _ORIGIN)
    rules = {name: its_rules for name, (its_rules, _) in head["policies"].items()}
    confirmations = {name: confirmation for name, (_, confirmation) in head["policies"].items()}
    return SavedPlan(path, host, machine, config_file, rules, confirmations)


def _check_format(path: str, head: dict[str, Any]) -> None:
    if head.get("format") != FORMAT or "version" not in head:
        _refuse(path, _NO_PLAN)
    check_version(head["version"], path)


def _read_policy(reader: JsonReader) -> tuple[Keys, Confirmation]:
    found: dict[str, Any] = {}
    for key in reader.members():
        if key == "delete":
            found[key] = _read_items(reader)
        elif key == "steps":
            found[key] = {
                (_typed(each["action"], str), target): fingerprint
                for each in reader.elements()
                for target, fingerprint in [_path_and_fingerprint(each, "entry" if "entry" in each else "path")]
            }
        elif key == "also":
            deque(reader.elements(), maxlen=0)  # it is only for people, and can be long
        else:
            found[key] = _typed(reader.value(), dict if key == "rules" else object)
    return found["rules"], replace(found["delete"], steps=found["steps"])


def _read_items(reader: JsonReader) -> Confirmation:
    saved = Confirmation(saved=[])
    items = ((*_path_and_fingerprint(each), each.get("to_trash")) for each in reader.elements())
    while some := list(islice(items, _ITEMS_AT_ONCE)):
        targets, fingerprints, are_trashed = zip(*some, strict=True)
        saved.add(list(targets), fingerprints, compress(targets, are_trashed))
    return saved


def _path_and_fingerprint(entry: dict[str, Any], key: str = "path") -> tuple[str, str]:
    if "\0" in (path := unescape(_typed(entry[key], str))):
        raise ValueError("no name has a NUL")
    return path, _typed(entry["fingerprint"], str)


def _typed(value: object, expected: type) -> Any:
    if not isinstance(value, expected):
        raise TypeError(value)
    return value


def _policy_as_dict(preview: Preview) -> dict[str, Any]:
    former = dict(_former_paths(preview.plan.extra_steps))
    steps = (
        {"action": what, "path": escape(former.get(target, target)), "fingerprint": fingerprint}
        | ({"entry": escape(target)} if target in former else {})
        for (what, target), fingerprint in step_fingerprints(preview.plan).items()
    )
    also = ({"what": each.detail, "path": escape(each.target)} for each in preview.extra_steps() if each.detail)
    rules, summary = preview.config.rules[preview.name], summary_as_dict(preview)
    return {"rules": rules, "summary": summary, "delete": _going(preview), "steps": steps, "also": also}


def _going(preview: Preview) -> Iterator[dict[str, Any]]:
    for root in preview.roots:
        indexes = array("q", root.inventory.items.ranked(compress(count(), root.delete_mask), newest_first=False))
        for index, item in zip(indexes, preview.items(root, indexes), strict=True):
            listing, position = root.inventory.locate(index)
            entry: dict[str, Any] = {
                "path": escape(item.target),
                "time": utc_stamp(item.time),
                "bytes": item.size,
                "rule": item.reason.key,
                "fingerprint": as_text(*item_fingerprints(root, listing, [position])),
            }
            yield entry | {"to_trash": True} if root.goes_to_trash(index) else entry


def _former_paths(steps: Iterable[Batch]) -> Iterator[tuple[str, str]]:
    """Yields each entry of the trash with the path that it had, which is all that a reviewer can go by."""
    for step in steps:
        if isinstance(listing := step.listing, TrashListing):
            yield from zip(map(listing.prefix.__add__, step.names()), step.pick(listing.origins), strict=True)


def _laid_out(value: object, newline: str, depth: int = 0) -> Iterator[str]:
    """Yields JSON with each item on a line of its own, so that a reviewer can grep and diff them."""
    inner, lead = newline + "  ", ""
    if isinstance(value, Iterator):
        yield "["
        for record in value:
            yield lead + inner + json.dumps(record)
            lead = ","
        yield newline + "]" if lead else "]"
    elif isinstance(value, dict) and value and depth <= _POLICY_DEPTH:
        for key, member in value.items():
            yield f"{lead or '{'}{inner}{json.dumps(key)}: "
            yield from _laid_out(member, inner, depth + 1)
            lead = ","
        yield newline + "}"
    else:
        yield json.dumps(value)


def _is_plan(path: str) -> bool:
    return stat.S_ISREG(os.lstat(path).st_mode) and bool(_OPENING.match(read_file(path, 256)))


def _this_host() -> tuple[str, str]:
    """Returns the host's name, and a digest of its machine-id, which must not be published as it is."""
    machine_id = b""
    with suppress(FileNotFoundError):  # many containers have none
        machine_id = read_file("/etc/machine-id").strip()
    return os.uname().nodename, hashlib.blake2b(machine_id, key=FORMAT.encode(), digest_size=8).hexdigest()
