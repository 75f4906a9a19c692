"""Seccomp filters, for what Landlock and a shared unit do not cover."""

import ctypes
import errno
import os
import struct

from sweeper.linux.syscalls import libc

_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 22, 38
_MODE_FILTER = 2
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_CALL_OFFSET, _ARCHITECTURE_OFFSET, _FIRST_ARGUMENT_OFFSET = 0, 4, 16
_AF_UNIX = 1
_ALLOW = 0x7FFF0000
_SKIP_AND_SUCCEED = 0x00050000  # SECCOMP_RET_ERRNO, with an errno of 0
_UTIME_CALLS = {
    "x86_64": (0xC000003E, (132, 235, 261, 280)),
    "aarch64": (0xC00000B7, (88,)),
}
"""By machine: its AUDIT_ARCH value, and the numbers of those of utime, utimes, futimesat and utimensat that it has."""
_SOCKET_CALLS = {"x86_64": (41, 425), "aarch64": (198, 425)}
"""The numbers of socket and of io_uring_setup, which can make sockets too."""


def ignore_utime() -> None:
    """Makes the utime calls succeed without effect, in this process and its children, for good.

    Landlock does not cover these calls. Does nothing on other architectures, or where the kernel refuses the filter.
    """
    if (machine := os.uname().machine) not in _UTIME_CALLS:
        return
    architecture, calls = _UTIME_CALLS[machine]
    # An instruction is its code, how many to skip if true, how many if false, and its operand.
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 0, len(calls) + 1, architecture),
        (_LOAD, 0, 0, _CALL_OFFSET),
        *((_JUMP_IF_EQUAL, len(calls) - index, 0, call) for index, call in enumerate(calls)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _SKIP_AND_SUCCEED),
    ]
    _install(program)


def forbid_network() -> None:
    """Lets this process and its children make only Unix sockets, for good. Does nothing where `ignore_utime` cannot."""
    if (machine := os.uname().machine) not in _SOCKET_CALLS:
        return
    socket, io_uring_setup = _SOCKET_CALLS[machine]
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 0, 5, _UTIME_CALLS[machine][0]),
        (_LOAD, 0, 0, _CALL_OFFSET),
        (_JUMP_IF_EQUAL, 4, 0, io_uring_setup),
        (_JUMP_IF_EQUAL, 0, 2, socket),
        (_LOAD, 0, 0, _FIRST_ARGUMENT_OFFSET),
        (_JUMP_IF_EQUAL, 0, 1, _AF_UNIX),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _SKIP_AND_SUCCEED | errno.EAFNOSUPPORT),
    ]
    _install(program)


def _install(program: list[tuple[int, int, int, int]]) -> None:
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *instruction) for instruction in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_MODE_FILTER), header)
