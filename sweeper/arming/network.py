"""The network in a sandbox: only for the policies that talk to a server, and without the capabilities of the others."""

import contextlib
import os

from sweeper.arming.sandbox import Sandbox, needed_sandbox
from sweeper.arming.templates import replace_line
from sweeper.config.model import Config
from sweeper.errors import SweeperError

_SHARED_VARIABLE = "SWEEPER_SANDBOX_IS_SHARED"
"""Set by a unit that has both a network and capabilities."""


def with_network(text: str, sandbox: Sandbox) -> str:
    """Returns a drop-in's text with the network opened."""
    text = replace_line(text, "PrivateNetwork=", "# A policy talks to a server.")
    text = replace_line(text, "IPAddressDeny=", "PrivateNetwork=no")
    text = replace_line(text, "RestrictAddressFamilies=", "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6")
    if sandbox.remote_only:
        text += "\n# The items are on the server. An empty value takes back every capability above.\n"
        text += "CapabilityBoundingSet=\n"
    else:
        text += "\n# Each of the daemon's runs gives up what only another policy needs.\n"
        text += f"SystemCallFilter=capset\nEnvironment={_SHARED_VARIABLE}=1\n"
    return text + "\n[Unit]\nWants=network-online.target\nAfter=network-online.target\n"


def is_sandbox_shared() -> bool:
    return _SHARED_VARIABLE in os.environ


def narrow_sandbox(config: Config, name: str) -> None:
    """The daemon has one unit for all its policies. Leaves this process only the network or capabilities of one."""
    if not is_sandbox_shared():
        return
    from sweeper.linux.seccomp import forbid_network
    from sweeper.linux.users import drop_capabilities

    with contextlib.suppress(OSError, SweeperError):  # the run reports what is wrong with its data
        needed = needed_sandbox(config, [name])
        if not needed.network:
            forbid_network()
        if needed.remote_only:
            drop_capabilities()
