"""Draws cases: a policy with its items, the awkward things that lie among them, and often a second policy."""

import itertools
import os
import random
import time

from tests.reference.adapter import KINDS
from tests.reference.case import DAY, HOUR, Case, Node, basename, parent
from tests.reference.draft import Draft
from tests.reference.keys import KEEP_RULES, KEYS, LIMITS, RETENTION, Draw

_NEW_YEAR = 1_735_689_600  # 2025 begins in the middle of an ISO week
_ENOUGH_FOR_A_POLICY = {*KEEP_RULES, *LIMITS, "keep_chains", "max_size", "preset"} - {"max_delete"}
_REAL_CLOCKS = ("ctime", "btime", "temp")


def drafts(test, second=0.3):
    """Yields a test's cases without end. `draw` gives any one of them again, from its label."""
    return (draw(f"1/{test}/{number}", second) for number in itertools.count())


def draw(label, second=0.3, kind=None, **options):
    """Returns the draft of a case's first policy. `second` is the chance of a second one."""
    dice = random.Random(label)
    case = Case(label, _NEW_YEAR + dice.randrange(5 * 24) * HOUR + 1800)
    case.free, case.only_reads = dice.choice([4096, 12288, 12288, 10**9]), dice.random() < 0.2
    case.settings = {"audit_log": "@/log/audit.log", "state_dir": "@/state"}
    kind = kind or dice.choices(["paths", "worktrees", "logfile", "rows"], [76, 6, 10, 8])[0]
    roots = dice.choices([["@/data/a"], ["@/data/a", "@/data/b"], ["@/data/a", "@/data/a/inner"]], [75, 20, 5])[0]
    draft = Draft(dice, case, kind, ["@/db/app.db"] if kind == "rows" else roots, **options)
    draft.plant()
    case.policies["first"] = _draw_keys(draft)
    if kind != "rows":
        for chance, scene in SCENES:
            if draft.chance(chance):
                scene(draft)
    for chance in (0.25, 0.1):
        if draft.chance(chance):
            add_hold(draft)
    if draft.chance(second):
        case.policies["second"] = (_same_table if kind == "rows" else draft.pick(*SECOND_POLICIES))(draft)
    case.add(case.config_file, Node("file", draft.age()))
    # These clocks cannot be set, so the case must take place after the files were really made.
    if any(c in str([k.get("age_from"), k.get("preset")]) for k in case.policies.values() for c in _REAL_CLOCKS):
        case.now = int(time.time()) + draft.pick(HOUR, 4 * DAY, 35 * DAY)
    return draft


def redraw_retention(draft):
    """Gives the first policy other keep rules, floors and limits."""
    for key in RETENTION:
        draft.keys.pop(key, None)
    _draw_keys(draft, RETENTION)


def _draw_keys(draft, table=KEYS, **fixed):
    draft.keys.update(fixed)
    known = KINDS[draft.kind].model_fields
    for key, entry in table.items():
        is_drawn = key in known and key not in fixed and isinstance(entry, Draw)
        is_drawn = is_drawn and draft.chance(0.8 if key in draft.likely else entry.chance)
        if is_drawn and (value := entry.value(draft)) is not None:
            draft.keys[key] = value
    complete(draft)
    return draft.keys


def complete(draft):
    """Gives the policy a keep rule if it has no rule or limit."""
    if not _ENOUGH_FOR_A_POLICY & set(draft.keys):
        draft.keys["max_age"] = KEYS["max_age"].value(draft)


def add_link(draft):
    """Adds a symlink beside the items, and returns its path, or None if the name is taken."""
    links = [path for path, node in draft.case.nodes.items() if node.type == "link"]
    inside = [f"{directory}/{name}" for directory in draft.directories() for name in ("logs", "app.bin")]
    draft.case.add("@/outside/file", Node("file"))
    elsewhere = ["@/outside", "@/outside/file", "@/nothing"]
    target = draft.pick(*(draft.pick(draft.items, draft.items, inside, links, elsewhere) or elsewhere))
    path = f"{draft.place()}/{draft.pick('latest', 'last', draft.name(), draft.name())}"
    return path if draft.link(path, draft.pick(target, os.path.relpath(target, parent(path)))) else None


def add_link_beside_a_root(draft):
    targets = [*draft.items, *(f"{each}/logs" for each in draft.directories()), draft.place()]
    draft.link(f"{parent(draft.pick(*draft.roots))}/in-service", draft.pick(*targets))


def add_jenkins_builds(draft):
    place = draft.place()
    for number in ("1", "2"):
        keep = draft.pick(b"true", b"false", b"false")
        if draft.case.add(f"{place}/{number}", Node("dir", age := draft.age())):
            draft.case.add(f"{place}/{number}/build.xml", Node("file", age, b"<keepLog>%b</keepLog>" % keep))
    draft.case.add(f"{place}/permalinks", Node("file", draft.age(), b"lastSuccessfulBuild 2\n"))


def add_marker(draft):
    """Adds the policy's keep marker inside, beside or above an item, and returns its path if it is new."""
    text = draft.keys.get("keep_marker", ".sweeper-keep").replace("*", draft.pick("", "-me"))
    text = draft.pick(text, text, text, ".sweeper-keep", text.swapcase().replace("{NAME}", "{name}"))
    item = draft.pick(*draft.items or [f"{draft.place()}/nothing"])
    if "{name}" in text:
        named = draft.pick(
            item, item, item, f"{item}/app.bin", f"{item}.sha256", parent(item) if draft.nested else item
        )
        path = f"{parent(named)}/{text.replace('{name}', basename(named))}"
    else:
        inside = [each + below for each in draft.directories() for below in ("", "/logs")]
        path = f"{draft.pick(*inside, *inside, parent(item), draft.pick('@/data', *draft.roots))}/{text}"
    can_be_added = parent(path) in draft.case.nodes and parent(path) not in draft.case.work
    return path if can_be_added and draft.file(path) else None


def add_companion(draft):
    """Adds a companion for an item, and returns its path if it is new."""
    if "companions" not in draft.keys or not draft.items:
        return None
    path = f"{draft.pick(*draft.items)}.sha256"
    return path if draft.file(path) else None


def add_own_file(draft):
    """Moves one of sweeper's own files among the items, and returns its path, or None if the name is taken."""
    key = draft.pick("audit_log", "state_dir", "metrics_file", "config")
    path = f"{draft.place()}/{draft.name()}" + draft.pick("", "/own")
    node = Node("dir", draft.age()) if key == "state_dir" else Node("file", draft.age(), b"")
    case = draft.case
    if case.settings.get(key, case.config_file if key == "config" else "").startswith("@/data/"):
        return None  # the old one would stay behind as an ordinary item
    if any(path.startswith(f"{each}/") for each in draft.items) or not case.add(path, node):
        return None
    if key == "config":
        case.config_file = path
    else:
        case.settings[key] = path
    return path


def add_hold(draft):
    """Holds an item, a part of one, or something above or beside it. Returns the path, or None if it has a hold."""
    case = draft.case
    paths = [path for path in case.nodes if path.startswith(("@/data", "@/db")) and "/.git" not in path]
    rows = [f"{database}#events/{row.id}" for database, its_rows in case.rows.items() for row in its_rows]
    tables = [f"{database}#{table}" for database in case.rows for table in ("events", "others")]
    missing = [f"{directory}/to-come" for directory in draft.directories()]
    path = draft.pick(*draft.pick(rows or draft.items, rows or draft.items, paths, paths, tables + missing) or paths)
    if path in case.holds:
        return None
    case.holds[path] = draft.pick(None, None, 3600, 1, 0)
    return path


def _links(draft):
    for _ in range(draft.pick(1, 1, 2, 3) + (0 if draft.items and "type" not in draft.keys else 2)):
        add_link(draft)


def _open_files(draft):
    files = [path for path, node in draft.case.nodes.items() if node.type == "file" and path.startswith("@/data/")]
    draft.case.open_files += draft.some(files, 0.25)


def _strangers(draft):
    draft.file(f"{draft.place()}/{draft.pick('.hidden', 'lost+found', 'notes.txt', '.sweeper-other')}")


SCENES = [
    (0.45, _links),
    (0.25, add_marker),
    (0.08, add_marker),
    (0.08, add_link_beside_a_root),
    (0.04, add_jenkins_builds),
    (0.12, add_own_file),
    (0.15, _open_files),
    (0.1, _strangers),
]


def _beside(draft, kind, roots, plant=False, **fixed):
    other = Draft(draft.dice, draft.case, kind, roots)
    if plant:
        other.plant()
    else:
        other.items, other.nested, other.name_format = draft.items, draft.nested, draft.name_format
    return _draw_keys(other, **fixed)


def _inside_an_item(draft):
    return draft.pick(*draft.directories(), f"{draft.place()}/{draft.name()}-more")


def _can_hold(draft, path):
    return draft.case.add(path, Node("dir", draft.age())) or (path in draft.case.nodes and path in draft.directories())


def _same_root(draft):
    return _beside(draft, draft.kind, draft.roots, **({"review": True} if draft.chance(0.6) else {}))


def _same_table(draft):
    return _beside(draft, "rows", draft.roots, review=draft.chance(0.7))


def _logs_cleaner(draft):
    match = "*/*/logs/*.log" if draft.nested else "*/logs/*.log"
    for directory in draft.directories():
        draft.file(f"{directory}/logs/y.log", draft.case.nodes[directory].age)
    keys = {"root": draft.roots, "match": match, "review": draft.chance(0.15)}
    if draft.chance(0.3):
        return keys | {"kind": "logfile", "max_size": "1KB", "keep_last": 1}
    return keys | {"max_age": KEYS["max_age"].value(draft), "min_keep": 0, "prune_empty_dirs": draft.chance(0.7)}


def _root_in_an_item(draft):
    item = _inside_an_item(draft)
    root = item + draft.pick("", "/cache") if _can_hold(draft, item) else "@/other"
    return _beside(draft, draft.pick("paths", "paths", "logfile"), [root], plant=True)


def _database_in_an_item(draft):
    item = _inside_an_item(draft)
    directory = item if draft.chance(0.7) and _can_hold(draft, item) else draft.roots[0]
    draft.case.add("@/data/a/backups", Node("dir", draft.age()))
    return _beside(draft, "rows", [f"{directory}/app.db"], plant=True)


def _outer_root(draft):
    if draft.keys["root"] == "@/data/*":  # it would also match the links that this policy plants
        draft.keys["root"] = list(draft.roots)
    return _beside(draft, "paths", ["@/data"], match="*", root="@/data")


SECOND_POLICIES = [_same_root, _logs_cleaner, _root_in_an_item, _database_in_an_item, _outer_root]
