"""Holds a policy, which may run as root, to what the line's user could delete."""

import os
import pwd
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sweeper.importing.notes import Notes
from sweeper.importing.survey import directories, survey


class Limits(NamedTuple):
    owner: Sequence[str]
    excludes: list[str]


class _Account(NamedTuple):
    uid: int
    groups: list[int]

    def may(self, rights: int, status: os.stat_result) -> bool:
        shift = 6 if status.st_uid == self.uid else 3 if status.st_gid in self.groups else 0
        return (status.st_mode >> shift) & rights == rights


def user_limits(
    user: str | None, roots: list[str], owner: Sequence[str], unwanted: Sequence[str], notes: Notes
) -> Limits:
    """`owner` and `unwanted` are the users whose files the line selects, and those whose files it leaves."""
    entry = look_up(user)
    if user is None or (entry and entry.pw_uid == 0):
        return Limits(owner, [])
    doubt = f"The line ran as {user}, and the policy may delete what they could not"
    if entry is None:
        notes.reviews.append(f"{doubt}: this host has no such user.")
        return Limits(owner, [])
    names = {user, str(entry.pw_uid)}
    if {*owner} - names or {*unwanted} & names:
        notes.reviews.append(f"{doubt}: it selects other users' files.")
        return Limits(owner, [])
    notes.differences.append(f"The line ran as {user}, so only what they own goes.")
    account = _Account(entry.pw_uid, os.getgrouplist(user, entry.pw_gid))
    closed = survey(roots, lambda each: _is_closed(each, account))
    stuck = survey(roots, lambda each: _is_stuck(each, account))
    if closed.found:
        notes.differences.append(f"exclude lists the directories that {user} cannot enter now.")
    if not all(map(directories, roots)) or not closed.is_complete or not stuck.is_complete:
        notes.reviews.append(f"{doubt}: not all of the root can be searched; import as root, on the line's own host.")
    elif shut := [path for root in roots for path in directories(root) if not _can_list(path, account)]:
        notes.reviews.append(f"{doubt}: they cannot look into {shut[0]}.")
    elif left := [path for path in stuck.found if not any(f"{path}/".startswith(f"{each}/") for each in closed.found)]:
        notes.reviews.append(f"{doubt}: {left[0]} is in a directory that they cannot write.")
    return Limits([user], closed.excludes)


def look_up(user: str | None) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(user or "")
    except (KeyError, ValueError):
        return None


def _is_closed(entry: "os.DirEntry[str]", account: _Account) -> bool:
    status = entry.stat(follow_symlinks=False)
    return stat.S_ISDIR(status.st_mode) and not account.may(os.R_OK | os.X_OK, status)


def _is_stuck(entry: "os.DirEntry[str]", account: _Account) -> bool:
    """Returns whether the user owns an entry, and yet cannot remove it."""
    is_theirs = entry.stat(follow_symlinks=False).st_uid == account.uid
    return is_theirs and not account.may(os.W_OK, os.stat(os.path.dirname(entry.path)))


def _can_list(path: str, account: _Account) -> bool:
    way = {*Path(path).parents, *Path(path).resolve().parents}
    return account.may(os.R_OK | os.X_OK, os.stat(path)) and all(account.may(os.X_OK, each.stat()) for each in way)
