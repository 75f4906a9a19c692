"""Landlock: once a process is confined, the kernel refuses its changes outside given directories."""

import ctypes
import os
import struct
from collections.abc import Iterable

from sweeper.linux.syscalls import checked, libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_RULE_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38

_WRITE_FILE = 1 << 1
_REMOVE_DIR = 1 << 4
_REMOVE_FILE = 1 << 5
_MAKE_DIR = 1 << 7
_MAKE_REG = 1 << 8
_MAKE_SYM = 1 << 12
_MAKE_ANYTHING = 0b1111111 << 6
_REFER = 1 << 13  # from version 2
_TRUNCATE = 1 << 14  # from version 3

REMOVE = _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR
"""Enough to rename a directory aside and to remove things."""
REWRITE = REMOVE | _MAKE_REG | _WRITE_FILE | _TRUNCATE
COPY = REWRITE | _MAKE_SYM
"""Enough to copy files, symlinks and directories."""
MOVE = REMOVE | _MAKE_ANYTHING | _WRITE_FILE | _REFER
"""Enough to write a manifest and to rename anything between directories. Both sides need it all."""


def version() -> int:
    """0 where Landlock is missing or switched off."""
    return max(int(libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)), 0)


def allows_moves() -> bool:
    """Whether a confined process can be allowed to rename between directories. Version 1 always forbids it."""
    return version() >= 2


def confine(directories: Iterable[int], rights: int = REMOVE) -> None:
    """Irreversible. Reading stays free, because guards follow `current` links anywhere."""
    abi = version()
    if not abi:
        return
    handled = _WRITE_FILE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_ANYTHING | (_TRUNCATE if abi >= 3 else 0)
    handled |= rights & _REFER
    ruleset = checked(libc.syscall(_CREATE_RULESET, struct.pack("=Q", handled), ctypes.c_size_t(8), 0))
    try:
        for directory in directories:
            rule = struct.pack("=Qi", rights & handled, directory)
            checked(libc.syscall(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, rule, 0))
        checked(libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
        checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))
    finally:
        os.close(ruleset)
