"""The file of holds. It is only ever replaced whole, so reading it needs no lock."""

import os
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Annotated, NamedTuple

from sweeper._dataclass import dataclass
from sweeper._text import is_url
from sweeper.config.load import ADHOC
from sweeper.config.locations import ROOTS_STATE_DIR
from sweeper.config.model import Config
from sweeper.config.policy import RootedPolicy
from sweeper.core.holds import Hold, Target, Terms
from sweeper.errors import SweeperError, cause
from sweeper.linux.expand import GlobLimitError, expand
from sweeper.linux.files import read_file, sync_directory
from sweeper.records.holds.digest import Digest, digest_path, let_others_pass, read_digest, shows_holds, write_digest
from sweeper.records.locks import Locks
from sweeper.records.state_file import (
    Count,
    DamagedStateError,
    NewerStateError,
    StateError,
    StateFile,
    Time,
    UnreadableStateError,
    count_between,
)

LAST_SERIAL = 2**62


class HoldsError(SweeperError):
    """The holds cannot be read, so nothing may be deleted."""

    def __init__(self, message: str, is_denied: bool = False, is_lost: bool = False) -> None:
        super().__init__(message)
        self.is_lost = is_lost
        """The file is missing or damaged."""
        self.is_denied = is_denied
        """The file may be sound, but this user cannot see it."""


class StoredHolds(NamedTuple):
    holds: list[Hold]
    serial: int = 0
    """Rises with every change."""


@dataclass
class _Target:
    path: str
    database: str
    via: str
    inode: Count = 0
    born: Time = 0
    table_id: str = ""


@dataclass
class _HoldGroup:
    """Holds with the same terms. A target that has only a path is stored as that."""

    user: str
    placed: Time
    until: Time | None
    reason: str
    targets: list[str | _Target]


@dataclass
class _Document:
    serial: Annotated[int, count_between(1, LAST_SERIAL - 1)]
    holds: list[_HoldGroup]


def holds_path(state_dir: str) -> str:
    return os.path.join(state_dir, "holds.json")


def spare_path(state_dir: str) -> str:
    """A second copy, for as long as anything is held. It shows that a missing file was lost, and can replace it."""
    return os.path.join(state_dir, "spare-holds.json")


def state_dirs(config: Config) -> list[str]:
    """Returns the directories whose holds bind a run: its own, and the configured one unless that is forbidden."""
    forbidden = forbidden_state_dir(config)
    return [each for each in _named_state_dirs(config) if each != forbidden]


def forbidden_state_dir(config: Config) -> str | None:
    """Returns the configured `state_dir`, if --state-dir replaces it and this user may not read its holds."""
    for directory in set(_named_state_dirs(config)) - {config.settings.state_dir}:
        if _is_denied(directory) or _is_denied(holds_path(directory)):
            return directory
    return None


def _named_state_dirs(config: Config) -> list[str]:
    found = (
        settings.state_dir
        for settings in (config.settings, config.overridden)
        # A user without a usable home cannot have placed a hold in the default directory there.
        if settings and ("state_dir" in settings.model_fields_set or not _is_out_of_reach(settings.state_dir))
    )
    return list(dict.fromkeys(found))


def active_holds(config: Config, now: float) -> list[Hold]:
    """Returns the holds that have not ended by `now`. Raises `HoldsError`."""
    own = [hold for each in state_dirs(config) for hold in read_holds(each).holds if hold.terms.is_active(now)]
    return [*own, *(hold for digest in _digests(config) for hold in _hidden_holds(digest, config, now))]


def _digests(config: Config) -> Iterator[Digest]:
    """Yields the holds that bind a user who may not read them: the config's, and root's."""
    if forbidden := forbidden_state_dir(config):
        if not (digest := read_digest(holds_path(forbidden))):
            fix = "have its owner run chmod o+x on it and then any policy, or run this as that user"
            raise HoldsError(f"this user cannot tell what is held in {forbidden}; {fix}", is_denied=True)
        yield digest
    is_other = os.geteuid() != 0 and ROOTS_STATE_DIR not in _named_state_dirs(config)
    if is_other and (digest := read_digest(holds_path(ROOTS_STATE_DIR))):
        yield digest


def _hidden_holds(digest: Digest, config: Config, now: float) -> Iterator[Hold]:
    """Raises `HoldsError` for a hold on a server, which cannot be found without a listing."""
    if not digest.held:
        return
    places: list[str] = []
    for policy in [config.policies[ADHOC]] if config.is_adhoc else config.policies.values():
        url = policy.sources[0] if policy.kind == "s3" else policy.server
        if url and digest.concerns(url):
            raise HoldsError(f"another user holds something in {url}; run this as that user", is_denied=True)
        places += policy.databases
        if isinstance(policy, RootedPolicy):
            with suppress(GlobLimitError):  # the policy aborts
                places += (root for glob in policy.root for root in expand(glob, []))
    yield from digest.holds_at([*dict.fromkeys(map(os.path.realpath, places))], now)


def read_holds(state_dir: str) -> StoredHolds:
    """Returns all holds, ended ones too. Raises `HoldsError`."""
    path = holds_path(state_dir)
    try:
        # The traces are written after the file, so the first hold of all cannot look like a loss.
        had_holds = not os.path.exists(path) and (os.path.lexists(spare_path(state_dir)) or shows_holds(path))
        stored = _read(path)
    except NewerStateError:
        raise HoldsError(f"the holds in {path} were written by a newer sweeper; upgrade this one") from None
    except UnreadableStateError as unreadable:
        is_denied = isinstance(unreadable.error, PermissionError)
        fix = "run as the user who owns state_dir" if is_denied else "check that file"
        raise HoldsError(f"the holds in {path} cannot be read ({cause(unreadable.error)}); {fix}", is_denied) from None
    except (DamagedStateError, ValueError):
        raise _lost(state_dir, "are damaged") from None
    if stored is None and had_holds:
        raise _lost(state_dir, "are missing")
    return stored or StoredHolds([])


def read_spare(state_dir: str) -> StoredHolds | None:
    """Returns None if the copy is missing or unusable."""
    try:
        return _read(spare_path(state_dir))
    except (StateError, ValueError):
        return None


def _read(path: str) -> StoredHolds | None:
    if document := StateFile(path, _Document).read(os.O_NOFOLLOW):
        return StoredHolds([hold for group in document.holds for hold in _holds_in(group)], document.serial)
    return None


def _lost(state_dir: str, fault: str) -> HoldsError:
    path = holds_path(state_dir)
    if read_spare(state_dir):
        fix = "to put back their spare copy, run: sweeper repair --execute"
    else:
        files = filter(os.path.lexists, (path, spare_path(state_dir), digest_path(path)))
        fix = (
            "put back a good copy, or place them again (the audit log has a HELD line for each) "
            f"right after you run: {shlex.join(['rm', '-r', *files])}"
        )
    return HoldsError(f"the holds in {path} {fault}; {fix}", is_lost=True)


def write_holds(state_dir: str, holds: Collection[Hold], serial: int) -> None:
    """Returns once the holds are on disk. Raises `OSError`."""
    groups: dict[Terms, list[str | _Target]] = {}
    for target, terms in holds:
        groups.setdefault(terms, []).append(target.path if target == Target(target.path) else _Target(*target))
    document = _Document(serial, [_HoldGroup(*terms, targets) for terms, targets in groups.items()])
    StateFile(holds_path(state_dir), _Document).write(document)
    with suppress(OSError):  # an outdated copy still shows a loss, and the next real run renews it
        if groups:
            StateFile(spare_path(state_dir), _Document).write(document)
        else:
            os.unlink(spare_path(state_dir))
    with suppress(OSError):  # other users' runs see that it is outdated
        write_digest(holds_path(state_dir), holds)
    let_others_pass(state_dir)
    sync_directory(state_dir)


def renew_spare(state_dir: str, locks: Locks) -> None:
    """Brings the copy and the digest up to date, as after a kill or an upgrade. A run's plan reports any trouble."""
    let_others_pass(state_dir)  # they must also be able to see that nothing is held
    with suppress(OSError, HoldsError):
        if _spare_is_outdated(state_dir) or not read_digest(holds_path(state_dir)):
            with locks.briefly("holds", 0) as alone:
                if alone:
                    write_holds(state_dir, *read_holds(state_dir))


def _spare_is_outdated(state_dir: str) -> bool:
    if not os.path.lexists(spare_path(state_dir)):
        return bool(read_holds(state_dir).holds)
    return read_file(spare_path(state_dir)) != read_file(holds_path(state_dir))


def _holds_in(group: _HoldGroup) -> Iterator[Hold]:
    """Raises `ValueError` for a target that names nothing."""
    terms = Terms(group.user, group.placed, group.until, group.reason)
    for each in group.targets:
        target = Target(each) if isinstance(each, str) else Target(**vars(each))
        is_named = target.path.startswith(f"{target.database}#" if target.database else "/")
        if not (is_named or (is_url(target.path) and not target.database)) or "\0" in target.path:
            raise ValueError(target)
        yield Hold(target, terms)


def _is_out_of_reach(directory: str) -> bool:
    try:
        os.stat(directory)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _is_denied(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False
