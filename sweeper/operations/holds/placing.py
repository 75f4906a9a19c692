"""Places the holds that can be trusted to keep what was meant, and says why another cannot."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence

from sweeper._text import escape, is_url, plural, with_parents
from sweeper.config.model import Config
from sweeper.core.holds import NO_TABLE, Hold, Holds, Target, Terms
from sweeper.linux.stopping import StoppedError
from sweeper.linux.trace import is_within
from sweeper.linux.tree import TRASH_NAME
from sweeper.operations.holds.begun import Begun, begun_items
from sweeper.operations.holds.names import is_branch, targets_of
from sweeper.operations.holds.reach import Reach, reaches_of
from sweeper.operations.trash.selection import touching
from sweeper.pipeline.job import check_may_execute
from sweeper.pipeline.runner import Options
from sweeper.records.holds.changes import Change, note_tables, place_holds, release_holds
from sweeper.records.holds.store import active_holds
from sweeper.records.lines import MOST_ALIKE

_MOST_EXAMINED = 200  # each costs a look at every policy's roots, and so many come from a glob or a script


def hold_paths(
    config: Config, names: Sequence[str], options: Options, *, until: float | None, reason: str, force: bool, how: str
) -> Change:
    """Places the holds. The change has an error for each name that is not safe. `how` is the way to ask for `force`."""
    check_may_execute(config)
    targets, missing = _targets_to_hold(names, config, force, how)
    were_held = {hold.target.path for hold in active_holds(config, time.time())}
    present = _places_of(targets, config)
    change = place_holds(config.settings, targets, until=until, reason=reason, stop=options.stop)
    try:
        _identify_tables(config, change, were_held, options)
        change.errors += [*missing, *_late_holds(config, change, present, options), *_half_deleted(targets, config)]
        if not force:
            _withdraw_mistyped(config, change, were_held, options, how)
    except StoppedError:
        change.errors.append("the hold is placed, but the look for what a run took meanwhile was interrupted")
    return change


def _targets_to_hold(names: Sequence[str], config: Config, force: bool, how: str) -> tuple[list[Target], list[str]]:
    """Returns what to hold, and an error for each path that does not exist. `how` is the way to force a hold."""
    targets, errors, named = [], [], [targets_of(name, config) for name in names]
    missing = {found[0].path for found in named if not force and _is_missing(found[0])}
    aside = {it.place: it.path for it in begun_items(config) if it.place != it.path and os.path.lexists(it.place)}
    elsewhere = _in_the_trash(config, missing) | aside
    missing.difference_update(above for path in elsewhere.values() for above in with_parents(path))
    for found in named:
        if (path := found[0].path) not in missing or _lies_in(path, elsewhere):
            # The run that finishes a tree knows it by its former name.
            places = aside.keys() & with_parents(path)
            targets += [*found, *(Target(aside[place] + path[len(place) :], via=path) for place in places)]
        else:
            fix = f"check the name, or {how} to hold whatever gets it"
            errors.append(f"{escape(path)} does not exist, so it is not held; {fix}")
    return targets, errors


def _places_of(targets: Sequence[Target], config: Config) -> dict[str, str]:
    """Returns the files that some targets would keep, in the trash too: each one's place, and its path in the root."""
    paths = {target.path for target in targets if not _is_no_file(target)}
    found = {path: path for path in paths if os.path.lexists(path)} | _in_the_trash(config, paths)
    # What a run takes from a held directory counts too. Last, as a run soon moves on to other batches.
    return found | {each.place: each.path for each in _begun_near(paths, config)}


def _begun_near(paths: set[str], config: Config) -> Iterator[Begun]:
    """Yields what is still there of the items that runs have begun to take, if they are, contain or lie in a path."""
    held = Holds(dict.fromkeys(paths, Terms("", 0)))
    return (each for each in begun_items(config) if held.on(each.path) and os.path.lexists(each.place))


def _half_deleted(targets: Sequence[Target], config: Config) -> Iterator[str]:
    begun = set(_begun_near({target.path for target in targets}, config))
    for path, place in sorted({(each.path, each.place) for each in begun if each.is_partly_deleted()}):
        yield f"{escape(path)} is partly deleted already; the hold keeps only the rest, which is in {escape(place)}"


def _in_the_trash(config: Config, paths: set[str]) -> dict[str, str]:
    """Returns the place and the former path of each entry that is, contains or lies in one of some paths."""
    found = touching(config, paths) if paths else []
    return {loaded.location(number): loaded.original(number) for loaded in found for number in loaded.numbers}


def _lies_in(path: str, elsewhere: dict[str, str]) -> bool:
    inside = (place + path[len(former) :] for place, former in elsewhere.items() if is_within(path, former))
    return any(map(os.path.lexists, inside))


def _is_missing(target: Target) -> bool:
    if _is_no_file(target) or is_branch(target.path):
        return False
    try:
        os.lstat(target.path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def idle_holds(config: Config, holds: Sequence[Hold], options: Options) -> Iterator[str]:
    """Yields a warning for each hold that is on nothing, or that no policy would touch. Scans the policies nearby."""
    reaches = reaches_of(config, options)
    links = {hold.target.via for hold in holds}
    for number, hold in enumerate(holds):
        path, database = hold.target.path, hold.target.database
        if TRASH_NAME in path.split("/") or is_branch(path):
            continue
        if not _is_no_file(hold.target) and not os.path.lexists(path):
            keeps = "whatever gets that name, or had it and is in a trash"
            if number >= _MOST_EXAMINED or not _places_of([hold.target], config):
                yield f"{escape(path)} does not exist; the hold will keep {keeps}"
        elif number >= _MOST_EXAMINED or path in links or any(reach.is_bound_by(hold) for reach in reaches):
            continue
        elif database:
            yield f"no policy selects {escape(path)} or would reach it; check the table and the key"
        else:
            yield f"no policy selects {escape(path)} or anything in it, so the hold changes nothing for now"


def _identify_tables(config: Config, change: Change, were_held: set[str], options: Options) -> None:
    """Notes which table each hold on rows is on. Only now, since a hold must not wait for a server."""
    unknown = {hold.target for hold in change.holds if hold.target.database and hold.target.table_id in ("", NO_TABLE)}
    if not unknown:
        return
    found: dict[Target, str] = {}
    for reach in reaches_of(config, options):
        for target, ids in reach.table_ids([each for each in unknown - found.keys() if reach.covers(each)]).items():
            if ids or target.path not in were_held:  # an earlier hold's table may have been renamed since
                found[target] = " ".join(sorted(ids)) or NO_TABLE
    if found:
        note_tables(config.settings, found)
        change.holds = [Hold(it._replace(table_id=found.get(it, it.table_id)), terms) for it, terms in change.holds]


def _late_holds(config: Config, change: Change, present: Mapping[str, str], options: Options) -> Iterator[str]:
    """Yields an error for each target that a run may have taken. `present` is `_places_of` them, from before."""

    def late(path: str, what: str) -> str:
        return f"{escape(path)} {what}; for what took it, run: {config.command('explain', path)}"

    gone = list({path: None for place, path in present.items() if not os.path.lexists(place)})
    yield from (late(path, "went before the hold took effect") for path in gone[:MOST_ALIKE])
    if more := len(gone[MOST_ALIKE:]):
        yield f"so did {plural(more, 'more item')}; to see them, run: {config.command('log')}"
    # Nobody looked for rows and objects beforehand, since the hold must not wait for a scan.
    unseen = [hold for hold in change.holds if _is_no_file(hold.target)]
    if unseen and change.met_a_run:
        reaches = reaches_of(config, options)
        for hold in unseen[:_MOST_EXAMINED]:
            if not any(reach.is_bound_by(hold) for reach in reaches):
                yield late(hold.target.path, "may have gone before the hold took effect, as no policy finds it now")


def _withdraw_mistyped(config: Config, change: Change, were_held: set[str], options: Options, how: str) -> None:
    """Takes back the new holds on rows and objects that do not exist, and adds an error for each to `change`.

    They were placed unseen, since a hold must not wait for a server. `how` is the way to force a hold.
    """
    unseen = [hold for hold in change.holds if _is_no_file(hold.target)]
    if not unseen or change.met_a_run:  # then `_late_holds` reports them
        return
    reaches, mistyped = reaches_of(config, options), set[Target]()
    for target in (hold.target for hold in unseen[:_MOST_EXAMINED] if hold.target.path not in were_held):
        if fault := _fault(target, [reach for reach in reaches if reach.covers(target)]):
            mistyped.add(target)
            fix = f"check the name, or {how} to hold whatever gets it"
            change.errors.append(f"{escape(target.path)} {fault}, so it is not held; {fix}")
    if mistyped:
        released = release_holds(config.settings, lambda holds: (hold for hold in holds if hold.target in mistyped))
        change.lines += released.lines
        change.holds = [hold for hold in change.holds if hold.target not in mistyped]


def _is_no_file(target: Target) -> bool:
    return bool(target.database) or is_url(target.path)


def _fault(target: Target, reaches: Sequence[Reach]) -> str | None:
    if not reaches and is_url(target.path):
        return "is in no policy's database or root"
    return "does not exist" if any(reach.lacks(target) for reach in reaches) else None
