"""The delay by which this host's scheduled runs of a policy start late."""

import os
from contextlib import suppress
from hashlib import blake2b

from sweeper._text import encode
from sweeper.config.policy import Policy
from sweeper.linux.files import read_file

_MACHINE_ID = "/etc/machine-id"


def delay_of(name: str, policy: Policy) -> int:
    """Returns seconds, from 0 to the policy's `longest_delay`. A systemd timer picks its own in the same range."""
    if not policy.longest_delay:
        return 0
    machine = b""
    with suppress(OSError):
        machine = read_file(_MACHINE_ID, 64)
    # With the host's name too, since clones of one image often share an id.
    digest = blake2b(b"\0".join((machine, encode(os.uname().nodename), encode(name))), digest_size=8).digest()
    return int.from_bytes(digest) % (policy.longest_delay + 1)
