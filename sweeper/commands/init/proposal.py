"""Turns a layout into a policy, has the planner try it, says what it would take, and adds it to the config."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from sweeper._text import escape, plural, some_of
from sweeper.commands.init import layout
from sweeper.commands.init.layout import Layout, spread
from sweeper.commands.init.originals import why_review
from sweeper.commands.init.series import split_root
from sweeper.config import globs
from sweeper.config.load import load_with
from sweeper.config.model import Config
from sweeper.config.policy import KEEP_RULES, LIMITS, RootedPolicy
from sweeper.errors import UsageError
from sweeper.host.snapshot import Host
from sweeper.importing import render
from sweeper.linux.files import make_directory, replace_file
from sweeper.operations.trash.contents import roots_of
from sweeper.pipeline.runner import Options
from sweeper.terminal.screen import Screen
from sweeper.views.preview import Preview
from sweeper.views.wording import age_in_words

_MOST_PLANNED = 50_000
_SAMPLE = 200
_COMMENT_WIDTH = 79
_REVIEW = (
    "{}. With review = true, no run takes any by itself: "
    "a person confirms what is due, with sweeper purge --all --execute."
)
_PIECES = "These may be RMAN's pieces, which build on each other, and which its DELETE OBSOLETE should remove"
_SETTLING: dict[str, tuple[dict[str, object], str]] = {
    "mixed-series": ({"group_by": "shape"}, "The names come from several producers, so each is counted on its own."),
    "producer-stopped": (
        {"min_keep": 7, "on_min_keep": "trim"},
        "Nothing new has come for a while, so min_keep holds the last seven. Check the job that writes here.",
    ),
}
_SHOWN = 5


@dataclass
class Proposal:
    name: str
    top: str
    found: Layout
    keys: dict[str, object]
    reasons: list[str] = field(default_factory=list)

    @property
    def is_sampled(self) -> bool:
        """Whether there are too many items to plan for them all."""
        return len(self.found.items) * self.found.scale > _MOST_PLANNED

    @property
    def findings(self) -> list[str]:
        found = self.found
        count = f"{len(found.items)}" if found.scale == 1 else f"about {round(len(found.items) * found.scale, -2):.0f}"
        where = f", in {plural(len(found.roots), 'root')}" if len(found.roots) > 1 else ""
        strays = [f"Left out: {some_of(sorted(set(found.strays)), layout.MOST_NAMED)}."] if found.strays else []
        return [f"{self.top} has {found.sort.words}: {count}{where}.", *found.seen, *strays, *self.reasons]

    @property
    def toml(self) -> str:
        comments = [line for text in self.findings for line in render.wrapped("# ", text, _COMMENT_WIDTH)]
        values = (f"{key} = {render.value(_single(each))}" for key, each in self.keys.items())
        return "\n".join(["", *comments, render.header(self.name), *values, ""])


def propose(name: str, top: str, found: Layout, given: Mapping[str, object]) -> Proposal:
    """`given` are the user's keys, which always win."""
    if found.unnamed_increments and "chain_start" not in given:
        raise UsageError(
            f"{top} has incremental backups ({found.unnamed_increments}), but init cannot tell which are full; "
            "give a glob for those, such as --set chain_start='*-full.tar'"
        )
    proposal = Proposal(name, top, found, {"root": _roots(top, found), **found.keys})
    keys, sort = proposal.keys, found.sort
    if given.keys().isdisjoint((*KEEP_RULES, *LIMITS)):
        keys |= sort.rule
        proposal.reasons.append(sort.why)
        if "review" not in given and (why := _PIECES if found.has_pieces else why_review(top, found)):
            keys["review"] = True
            proposal.reasons.append(_REVIEW.format(why))
    if sort in (layout.LOGS, layout.AUDIT_LOGS) and given.keys() - {"max_age"} & {*KEEP_RULES, "max_count"}:
        keys["group_by"] = "shape"
    if "min_free" in given and keys.get("min_keep") == 0:
        keys["min_age"] = "1d"
    if sort.trash and given.keys().isdisjoint(("trash", "action")):
        keys["trash"] = sort.trash
        proposal.reasons.append(f"What goes can be restored for {sort.trash}, and frees its space only then.")
    keys["schedule"] = "@daily"
    for key, value in given.items():
        is_added = key in ("exclude", "companions", "keep_links", "current") and key in keys
        keys[key] = [*_listed(keys[key]), *_listed(value)] if is_added else value
    return proposal


def try_out(proposal: Proposal, config_file: str, options: Options) -> Preview:
    """Plans with the policy as it is printed, and adds the keys that settle what doubts it raises."""
    preview = _plan(proposal, config_file, options)
    for kind, (keys, reason) in _SETTLING.items():
        # Series of their own would tear the sets apart.
        is_free = proposal.keys.keys().isdisjoint(keys) and not ("group_by" in keys and "set_by" in proposal.keys)
        if is_free and not proposal.is_sampled and any(each.kind == kind for each in preview.problems):
            proposal.keys |= keys
            proposal.reasons.append(reason)
            preview = _plan(proposal, config_file, options)
    for abort in preview.aborts:
        if abort.guard == "root":
            raise UsageError(abort.message)
    return preview


def _plan(proposal: Proposal, config_file: str, options: Options) -> Preview:
    document = tomllib.loads(proposal.toml)
    config = load_with(config_file, document)
    if proposal.is_sampled:
        paths = [each.path for each in spread(proposal.found.items, _SAMPLE)]
        if proposal.found.roots != [""]:
            paths = [split_root(path)[1] for path in paths]
        document["policy"][proposal.name]["match"] = [globs.escape(path) for path in paths if path.isprintable()]
        config = load_with(config_file, document)
    return Preview.of(config, proposal.name, options, Host(config))


def _roots(top: str, found: Layout) -> list[str]:
    def written(path: str) -> str:
        return globs.escape(path).replace("$", "$$")

    if found.root_glob:
        parts = (part if part == "*" else written(part) for part in found.root_glob.split("/"))
        return ["/".join([written(top), *parts])]
    return [written(os.path.join(top, root).rstrip("/")) for root in found.roots]


def _single(value: object) -> object:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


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


def troubles_of(proposal: Proposal, preview: Preview) -> list[str]:
    """The gaps in a sample raise doubts that the whole would not, so those are left out."""
    problems = [] if proposal.is_sampled else [each.message for each in preview.problems]
    return list(dict.fromkeys([*preview.gaps(), *(escape(each.message) for each in preview.aborts), *problems]))


def policies_on_same_roots(config: Config, name: str) -> list[str]:
    roots = {key: set(roots_of(policy)) for key, policy in config.policies.items() if isinstance(policy, RootedPolicy)}
    return [key for key in roots if key != name and roots[key] & roots[name]]


def write_policy(config_file: str, name: str, text: str) -> str:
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
