"""The verifier's check of repairs: each changes only what is sweeper's own and of no more use, and nothing held."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from sweeper.config.model import Config
from sweeper.linux.cursor import opened
from sweeper.linux.tree import TRASH_NAME
from sweeper.records.holds.store import HoldsError, holds_path, read_holds
from sweeper.records.locks import policy_key
from sweeper.records.state_file import DAMAGED, FILE_NAME
from sweeper.records.trash_format import ManifestError, NewerManifestError, read_entries

_JOURNAL = re.compile(r"journal-(?P<key>\w+)-(?P<rest>\w+-\d+)\.jsonl")
Remedy = Literal["move", "remove", "hand over", "restore holds", "set aside"]


class Repair(NamedTuple):
    remedy: Remedy
    path: str
    description: str
    """Escaped words that follow "would"."""
    new_path: str = ""
    """For what is moved or handed over."""


def find_violation(repairs: Iterable[Repair], config: Config, held: Collection[str]) -> str | None:
    """Returns the first thing that is wrong. `held` are the paths that holds name."""
    return next((f"{each.path} {fault}" for each in repairs for fault in _faults(each, config, held)), None)


def _faults(repair: Repair, config: Config, held: Collection[str]) -> Iterator[str]:
    yield from _CHECKS[repair.remedy](repair, config)
    if repair.remedy not in ("restore holds", "set aside"):  # these keep all that was held
        inside = os.path.join(os.path.realpath(os.path.dirname(repair.path)), os.path.basename(repair.path), "")
        if any(f"{path}/".startswith(inside) for path in held):
            yield "would leave its place although it is held"
    if repair.new_path and os.path.dirname(repair.new_path) != os.path.dirname(repair.path):
        yield "would leave its directory"
    if os.path.lexists(repair.new_path):
        yield f"would overwrite {repair.new_path}"


def _move(repair: Repair, config: Config) -> Iterator[str]:
    if not re.fullmatch(FILE_NAME, _name(repair.path, config).removesuffix(DAMAGED)) or os.path.isfile(repair.path):
        yield "would be moved although it is no directory in a state file's place"


def _remove(repair: Repair, config: Config) -> Iterator[str]:
    if not (repair.path.endswith(DAMAGED) and _JOURNAL.fullmatch(_name(repair.path, config).removesuffix(DAMAGED))):
        yield "would be removed although it is no damaged journal"


def _hand_over(repair: Repair, config: Config) -> Iterator[str]:
    keys = {policy_key(name, policy) for name, policy in config.policies.items()}
    old, new = (_JOURNAL.fullmatch(_name(path, config)) for path in (repair.path, repair.new_path))
    if not old or old["key"] in keys:
        yield "would be handed over although it is no journal that has lost its policy"
    elif not new or new["key"] not in keys or new["rest"] != old["rest"]:
        yield "would be handed over to no policy"


def _restore_holds(repair: Repair, config: Config) -> Iterator[str]:
    try:
        read_holds(config.settings.state_dir)
    except HoldsError as error:
        if error.is_lost and repair.path == holds_path(config.settings.state_dir):
            return
    yield "would be replaced although the holds are not lost"


def _set_aside(repair: Repair, config: Config) -> Iterator[str]:
    if os.path.basename(os.path.dirname(repair.path)) != TRASH_NAME:
        yield "would be set aside although it is in no trash"
    try:
        with opened(repair.path) as batch:
            read_entries(batch)
    except NewerManifestError:
        yield "would be set aside although a newer sweeper can read it"
    except (OSError, ManifestError):
        return
    else:
        yield "would be set aside although its manifest is sound"


def _name(path: str, config: Config) -> str:
    """Returns a path from `state_dir`, which starts with ".." if it lies elsewhere."""
    return os.path.relpath(path or "/", config.settings.state_dir)


_CHECKS: dict[Remedy, Callable[[Repair, Config], Iterator[str]]] = {
    "move": _move,
    "remove": _remove,
    "hand over": _hand_over,
    "restore holds": _restore_holds,
    "set aside": _set_aside,
}
