"""Adds a proposed policy to the config."""

import os

from sweeper.config.model import Config
from sweeper.config.policy import RootedPolicy
from sweeper.errors import UsageError
from sweeper.linux.expand import expand
from sweeper.linux.files import make_directory, replace_file


def policies_on_same_roots(config: Config, name: str) -> list[str]:
    roots = {
        key: {os.path.realpath(path) for glob in policy.root for path in expand(glob, [])}
        for key, policy in config.policies.items()
        if isinstance(policy, RootedPolicy)
    }
    return [key for key in roots if key != name and roots[key] & roots[name]]


def write(config_file: str, name: str, text: str) -> str:
    """Gives the policy a file of its own in conf.d, so that no file of the user's is rewritten. Returns its path."""
    path = os.path.join(os.path.dirname(config_file), "conf.d", f"{name}.toml")
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already; pick another --name")
    make_directory(os.path.dirname(config_file), 0o755)
    make_directory(os.path.dirname(path), 0o755)
    if not os.path.lexists(config_file):
        replace_file(config_file, b"# The policies are in conf.d.\nversion = 1\n", 0o644)
    replace_file(path, text.lstrip("\n").encode(), 0o644)
    return path
