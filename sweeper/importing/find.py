"""Translates one `find` command."""

from collections.abc import Iterator
from itertools import product

from sweeper.config import globs
from sweeper.importing import expression, patterns, pipes
from sweeper.importing.expression import PATHS, Find, Test
from sweeper.importing.job import ImportJob, PipeStage
from sweeper.importing.notes import ImportNotes, refuse
from sweeper.importing.patterns import Depths, uncertain_names
from sweeper.importing.pipes import RemovalMode
from sweeper.importing.policy_keys import EMPTY_DIRECTORIES, NO_AGE, PolicyDraft, draft, rule
from sweeper.importing.roots import Start, names_directories, read_start
from sweeper.importing.selection import FindSelection, selections

_DIRECTORY_TYPES = ("any", "dir", "empty_dir")
_SORTS = ([PipeStage("sort", [])], [PipeStage("sort", ["-r"])])


def policies(job: ImportJob) -> Iterator[PolicyDraft]:
    shared = ImportNotes()
    job.keep = pipes.take_count_from_find(job)
    find = expression.parse(job.arguments, shared)
    if job.keep and find.has_age:
        refuse("an age together with a count", "the line counts only old items, and keep_last all; drop one of them")
    clauses = expression.clauses(find.chains, _xargs(job), shared)
    slashed = find.mindepth == 0 and any(map(names_directories, find.starts))
    chosen = selections(clauses, find.maxdepth is None or slashed, find.has_age, shared)
    if job.keep:
        shared.differences = [each for each in shared.differences if each != NO_AGE]
        shared.differences += [f"The newest {job.keep} stay in each root of each policy.", pipes.TIES]
    # Such starts are items for all the line's policies or for none, since one policy's root is safe from the others.
    as_items = slashed and any(selection.type in _DIRECTORY_TYPES for selection in chosen)
    starts = [read_start(word, job, find.follows_starts, shared, as_items) for word in find.starts]
    if any(clause.outermost_only for clause in clauses):
        _check_outermost_is_selected(chosen, [] if find.mindepth else starts)
    job.compresses = any(clause.remover is RemovalMode.COMPRESS for clause in clauses)
    job.garbled = next((clause.garbled for clause in clauses if clause.garbled), ())
    for selection, names in chosen.items():
        yield from _drafts(job, find, starts, selection, names, shared)


def _xargs(job: ImportJob) -> list[str] | None:
    """Returns the arguments of the `xargs` that find is piped to."""
    stages = job.stages[job.stages[:1] in _SORTS and len(job.stages) > 1 :]
    for number, stage in enumerate(stages):
        if number or stage.name != "xargs":
            refuse(f"| {stage.name}", "only | xargs rm is known; for the newest N items, write keep_last yourself")
    return stages[0].arguments if stages else None


def _drafts(
    job: ImportJob,
    find: Find,
    starts: list[Start],
    selection: FindSelection,
    names: list[Test | None],
    shared: ImportNotes,
) -> Iterator[PolicyDraft]:
    groups: dict[tuple[str | None, Depths, tuple[str, ...]], list[str]] = {}
    for start in starts:
        inside_only = start.entry and start.typed.endswith("/") and selection.type not in _DIRECTORY_TYPES
        depths = Depths(1 if inside_only else find.mindepth, find.maxdepth)
        if not (inside_only and find.maxdepth == 0):
            groups.setdefault((start.entry, depths, tuple(_excludes(selection, start, depths))), []).append(start.root)
    for (entry, depths, excludes), roots in groups.items():
        own = _notes(selection, takes_start=find.mindepth == 0 and not entry)
        whole = selection.type in ("any", "dir")
        match = [each for name in names for each in patterns.matches(name, entry, depths, whole, own)]
        if not match:
            refuse("these depths", "they leave nothing inside the directory, and a policy never deletes its root")
        inner = list(_inner_directories(find, names, entry, own)) if selection.type == "empty_dir" else []
        yield draft(
            job,
            roots,
            shared + own,
            _uncertain_names(selection, names, entry),
            match=match,
            exclude=[*excludes, *inner],
            type=None if selection.type == "any" else selection.type,
            **selection.filters._asdict(),
            age_from=None if selection.clocks == ("mtime",) else selection.clocks,
            action="compress" if job.compresses else None,
            **rule(job.keep, selection.seconds, selection.type in _DIRECTORY_TYPES),
        )


def _uncertain_names(selection: FindSelection, names: list[Test | None], entry: str | None) -> Iterator[str]:
    yield from uncertain_names(entry or "", selects=True)
    for test in filter(None, names):
        yield from uncertain_names("".join(patterns.tokens_of(test)), selects=True)
    for test in (*selection.unwanted, *selection.pruned):
        if test.name not in PATHS:
            yield from uncertain_names("".join(patterns.tokens_of(test, spares=True)), selects=False)


def _inner_directories(find: Find, names: list[Test | None], entry: str | None, notes: ImportNotes) -> Iterator[str]:
    """Yields excludes for the empty directories that find leaves. A policy would take them with the one around them."""
    if find.maxdepth is not None:
        yield "*/" * (min(find.maxdepth, patterns.MAX_DEPTH) + (entry is not None)) + "*"
    if None not in names:
        notes.differences.append("A directory stays while it has another inside it.")
        for name in filter(None, names):
            yield from (f"{each}/*" for each in patterns.name_excludes(name, Depths(0, None)))
    elif not (find.depth_first and find.acts_at_once) and find.maxdepth != max(find.mindepth, entry is None):
        notes.reviews.append(
            "Nested empty directories go at once, where the line needs a run for each level; use -delete."
        )


def _excludes(selection: FindSelection, start: Start, depths: Depths) -> Iterator[str]:
    shift = start.entry is not None
    from_root = Depths(depths.least + shift, None if depths.most is None else depths.most + shift)
    for test in (*selection.unwanted, *selection.pruned):
        if test.name in PATHS:
            yield patterns.path_exclude(test, start.typed)
        elif test.holds:
            _check_start_is_not_pruned(test, start)
            yield from patterns.name_excludes(test, Depths(0, None))
        else:
            yield from patterns.name_excludes(test, from_root)


def _check_outermost_is_selected(chosen: dict[FindSelection, list[Test | None]], starts: list[Start]) -> None:
    """Refuses a -prune if the policy would look inside a directory that find does not."""
    names = [name for each in chosen.values() for name in each]
    if len(chosen) > 1 or None in names or any(start.entry for start in starts):
        refuse("this -prune", "write -mindepth and -maxdepth instead")
    for name, start in product(filter(None, names), starts):
        _check_start_is_not_pruned(name, start)


def _check_start_is_not_pruned(test: Test, start: Start) -> None:
    name = globs.literal(start.typed.rstrip("/").rpartition("/")[2])
    pattern = "".join(patterns.tokens_of(test, spares=True))
    if not start.entry and (name is None or globs.Matcher.for_trees([(pattern,)]).test(name)):
        refuse(f"{test} -prune", f"it can prune {start.typed} itself; correct it")


def _notes(selection: FindSelection, takes_start: bool) -> ImportNotes:
    notes = ImportNotes()
    if selection.type in ("any", "dir"):
        notes.differences.append("A directory goes whole, and only once everything in it is old too.")
        if selection.filters.owner or selection.filters.exclude_owner:
            notes.differences.append("A directory stays while anything in it has an owner that is not selected.")
    if selection.type == "empty_dir":
        notes.differences.append(EMPTY_DIRECTORIES)
    if selection.type in _DIRECTORY_TYPES and takes_start:
        notes.differences.append("The root itself always stays.")
    if selection.unwanted or selection.pruned:
        notes.differences.append("An exclude also keeps all that is inside a directory, and any directory around it.")
    return notes
