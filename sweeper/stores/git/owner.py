"""Switches to the user who owns a repository, so that nothing in it runs with root's rights."""

import os
import pwd
from typing import NamedTuple

from sweeper.linux.syscalls import die_with

_NO_GROUP = 65534


class Owner(NamedTuple):
    uid: int
    gid: int
    """The group of the files, for a user with no account on this host."""

    def become(self, parent: int | None) -> None:
        """Switches this child process to the owner for good. It then dies with `parent`, if one is given."""
        if self.uid != os.geteuid():
            gid, groups = self._groups()
            os.setgroups(groups)
            os.setresgid(gid, gid, gid)
            os.setresuid(self.uid, self.uid, self.uid)
        if parent:
            die_with(parent)  # last, as a change of user cancels it

    def _groups(self) -> tuple[int, list[int]]:
        try:
            account = pwd.getpwuid(self.uid)
        except KeyError:
            return self.gid or _NO_GROUP, []
        return account.pw_gid, os.getgrouplist(account.pw_name, account.pw_gid)
