"""`sweeper init`: turns a layout into a policy, has the planner try it, and adds it to the config."""

import os
import shlex
import sys
import time
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

import click

from sweeper._text import escape, plural, printable, some_of
from sweeper.cli import diagnostics
from sweeper.commands.init.layout import AUDIT_LOGS, LOGS, MOST_NAMED, Layout, spread
from sweeper.commands.init.originals import why_review
from sweeper.commands.init.recognition import recognise
from sweeper.commands.init.series import split_root
from sweeper.config import globs
from sweeper.config.assignments import combine, parse_assignment
from sweeper.config.load import config_path, load_with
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

_EXAMPLES = """\b
Examples:
  sweeper init /srv/backups
  sweeper init /srv/app/releases --keep-last 5 --write
  sweeper init /var/log/app --max-age 30d --set schedule=@weekly
"""
_PATH_KEYS = ("current", "keep_links", "trash_dir", "move_to")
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


@click.command(epilog=_EXAMPLES)
@click.argument("directory", metavar="DIR")
@click.option("--max-age", metavar="DURATION", help="Keep items younger than this, like 30d.")
@click.option("--keep-last", metavar="N", type=int, help="Keep the newest N items of each series.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Set any other key of the policy, like keep_weekly=8. Repeatable.",
)
@click.option("--name", metavar="NAME", help="The policy's name. Default: that of its directory.")
@click.option("--write", is_flag=True, help="Add the policy to the config, as a file in conf.d.")
@click.option(
    "-c", "--config", metavar="FILE", help="Check the policy against this config, and with --write add it there."
)
def init(
    directory: str,
    max_age: str | None,
    keep_last: int | None,
    settings: tuple[str, ...],
    name: str | None,
    write: bool,
    config: str | None,
) -> int:
    """Look at a directory, and print a policy for it.

    Knows releases, dumps, backups in sets and chains, dated names and trees, versions, rotated logs and hashed caches.
    Without a rule it proposes a cautious one, under which what may be an original goes only after review. It refuses
    what its own program must clean, such as a database or a backup repository.

    Standard error says what was seen, and what the policy would take. Nothing is deleted, and only --write changes the
    config.
    """
    given = _given(max_age, keep_last, settings)
    top, config_file, now = _resolved(directory), config_path(config), time.time()
    found = recognise(top)
    taken = load_with(config_file, {}).policies
    render.check_name(name, taken)
    proposal = propose(name or render.unused_name(top, None, taken), top, found, given)
    preview = try_out(proposal, config_file, Options(now=now))
    troubles = troubles_of(proposal, preview)
    if others := policies_on_same_roots(preview.config, proposal.name):
        clash = f"the policy {others[0]} already cleans this directory"
        if write:
            raise UsageError(f"{clash}; edit that one, or leave out --write and add this one by hand")
        troubles.append(clash)
    click.echo(proposal.toml.encode(), nl=False)
    screen = Screen(sys.stderr)
    if screen.is_terminal and sys.stdout.isatty():  # the policy's comments have just shown the findings
        screen.line()
    else:
        for finding in proposal.findings:
            screen.prose(printable(finding), whole=[top])
    show_preview(screen, proposal, preview, now)
    screen.flush()
    diagnostics.warn(*troubles)
    if preview.aborts or preview.error:
        diagnostics.complain("a run of this policy would fail, so it was not added to the config")
        return 1
    if write:
        path = write_policy(config_file, proposal.name, proposal.toml)
        options = shlex.join([*(("-c", config) if config else ()), "-p", proposal.name])
        click.echo(f"Wrote {escape(path)}. Next, see all that would go: sweeper scan {printable(options)}", err=True)
    elif others:
        click.echo(f"Nothing was changed. To use these keys, edit the policy {others[0]}.", err=True)
    else:
        click.echo("Nothing was changed. To add the policy to the config, repeat this with --write.", err=True)
    return 0


def _resolved(directory: str) -> str:
    top = os.path.realpath(directory)
    if not directory or not os.path.isdir(top):
        what = "is not a directory" if directory and os.path.exists(top) else "does not exist"
        raise UsageError(f"{directory!r} {what}; name the directory that holds the items")
    if printable(top) != top:
        raise UsageError(f"{top!r} has a character that a config cannot hold; rename the directory")
    return top


def _given(max_age: str | None, keep_last: int | None, settings: tuple[str, ...]) -> dict[str, object]:
    values: dict[str, list[object]] = {}
    for key, value in (("max_age", max_age), ("keep_last", keep_last), *map(parse_assignment, settings)):
        if key in ("root", "kind"):
            raise UsageError(f"--set {key}: init proposes a paths policy for DIR; leave this out")
        if value is not None:
            values.setdefault(key, []).append(_absolute(value) if key in _PATH_KEYS else value)
    return {key: combine(key, each) for key, each in values.items()}


def _absolute(value: object) -> object:
    """In a config, a relative path would start from the config's directory."""
    if isinstance(value, list):
        return list(map(_absolute, value))
    return os.path.abspath(value) if isinstance(value, str) and value[:1] not in "{~$" else value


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
        strays = [f"Left out: {some_of(sorted(set(found.strays)), MOST_NAMED)}."] if found.strays else []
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
    if sort in (LOGS, AUDIT_LOGS) and given.keys() - {"max_age"} & {*KEEP_RULES, "max_count"}:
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
