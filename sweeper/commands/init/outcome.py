"""Says what a proposed policy would take, and adds it to the config."""

import os
from itertools import islice

from sweeper._text import escape, plural
from sweeper.commands.init.proposal import Proposal
from sweeper.config.model import Config
from sweeper.config.policy import RootedPolicy
from sweeper.errors import UsageError
from sweeper.linux.expand import expand
from sweeper.linux.files import make_directory, replace_file
from sweeper.terminal.screen import Screen
from sweeper.views.preview import Preview
from sweeper.views.wording import age_in_words

_SHOWN = 5


def show_preview(screen: Screen, proposal: Proposal, preview: Preview, now: float) -> None:
    whole = f"a sample of {preview.total}" if proposal.is_sampled else plural(preview.total, "item")
    if not preview.going:
        screen.line(f"Of {whole}, none would go now.")
        return
    screen.prose(f"Of {whole}, {'a review' if preview.policy.review else 'a run'} would {preview.confirmation_text}:")
    for item in islice(preview.leaving(), _SHOWN):
        screen.line(f"  {escape(item.target)} ({age_in_words(item.time, now)})")
    if preview.going > _SHOWN:
        screen.line(f"  and {preview.going - _SHOWN} more")


def troubles(proposal: Proposal, preview: Preview) -> list[str]:
    """The gaps in a sample raise doubts that the whole would not, so those are left out."""
    problems = [] if proposal.is_sampled else [each.message for each in preview.problems]
    return list(dict.fromkeys([*preview.gaps(), *(escape(each.message) for each in preview.aborts), *problems]))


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
