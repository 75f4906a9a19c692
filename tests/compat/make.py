"""Makes the fixtures from a checkout of a release: 0.1.0 is commit 8d94c22, 0.2.0 is 4717200, 0.3.0 is 566dc25,
0.4.0 is f3ba5c2, 0.5.0 is 92207ad, and 0.6.0 is 74b8090.

    mkdir ../old && git archive 4717200 | tar -x -C ../old
    python -m tests.compat.make ../old

Fixtures are never made again to pass a test. Their patches name those releases' modules, not today's.
"""

import json
import os
import sys
from pathlib import Path

from sweeper._text import utc_stamp
from tests.compat import stored
from tests.compat.killed_runs import (
    files_logged,
    files_not_logged,
    log_copied,
    log_emptied,
    rows_committed,
    trashed_not_logged,
    tree_half_removed,
    tree_set_aside,
    tree_with_remnant_note,
    worktree_still_registered,
)
from tests.compat.release import (
    ONE_WORKER,
    ROTATED_LINES,
    THEN,
    ReleaseWorld,
    as_installed,
    at_time,
    old_files,
    on_host,
)
from tests.support.databases import EVENTS, Db
from tests.support.receiver import Receiver
from tests.support.world import DAY

UNUSED_KEYS = """
    import os, tomllib
    from sweeper.config.model import Areas, Footprint, Settings
    from sweeper.config.policy import KINDS
    config = tomllib.load(open(os.environ["SWEEPER_CONFIG"], "rb"))
    tables = [config["settings"], config["areas"], config["footprint"], *config["policy"].values()]
    keys = {key for model in (Areas, Footprint, Settings, *KINDS.values()) for key in model.model_fields}
    raise SystemExit(" ".join(keys.difference(*tables)) or 0)
"""


def records(world):
    """A dry run, a real one and an aborted one, an hour apart, and then a measurement."""
    keys = 'keep_last = 1\nschedule = "@daily"\nrequire_file = ".mounted"\n[footprint]\nwarn_size = "1B"'
    world.policy(keys, 'metrics_file = "@/sweeper.prom"')
    for age, name in enumerate(("new", "b", "a", ".mounted")):
        world.file(f"data/{name}", (age + 1) * DAY)
    world.run("--record", patch=at_time(THEN))
    world.run("--execute", patch=at_time(THEN + 3600))
    (world / "data/.mounted").unlink()
    world.run("--execute", patch=at_time(THEN + 7200), code=3)
    world.file("data/.mounted")
    world.run("footprint", patch=at_time(THEN + 10800), code=None)
    status = world.run("status", "--json", "--now", utc_stamp(THEN + 14400)).json()
    return {"status": status}


def daemon_state(world):
    """A daemon that was started once, and stopped before anything fell due."""
    old_files(world)
    world.policy('keep_last = 1\nschedule = "@daily"')
    stop_when_ready = """
import os
from sweeper.daemon import service
real = service.missed_runs
def missed_runs(*arguments):
    os.kill(os.getpid(), 15)
    return real(*arguments)
service.missed_runs = missed_runs
"""
    world.run("daemon", "--execute", patch=at_time(THEN) + stop_when_ready)
    assert json.loads((world.state_dir / "daemon.json").read_text())["since"] == {"p": THEN}


def armed(way):
    def arm(world):
        old_files(world)
        world.policy('keep_last = 1\nschedule = "15 3 * * *"')
        world.file("bin/sweeper", content=b"")
        world.run("arm", way, "--execute", "--destdir", world / "image", patch=as_installed(world))

    return arm


def write_config(world, *files):
    text = "".join(Path(__file__).with_name(name).read_text() for name in files)
    world.file("etc/sweeper.toml", content=text.replace('"@/', f'"{world.path}/').encode())


def every_key(world):
    write_config(world, "every_key.toml")
    if world.release == "0.1.0":
        world.run(patch=UNUSED_KEYS)
    for number in range(1, 9):
        files = (".complete", ".pinned") if number == 3 else (".complete",)
        world.tree(f"srv/builds/b{number}", (17 - 2 * number) * DAY, files)
    world.file("srv/builds/.mounted")
    world.link("srv/current", world / "srv/builds/b4")
    for stamp in ("20241001", "20241102", "20241120", "20241231", "20250110", "20250113", "20250114"):
        for name in (f"shop-{stamp}.sql", f"shop-{stamp}.sql.sha256"):
            world.file(f"srv/dumps/{name}")
    world.file("srv/dumps/wiki-20240101.sql")
    for age, name in enumerate(("a/1.tmp", "a/2.tmp", "b/3.tmp", "c/other")):
        world.file(f"srv/cache/{name}", (age + 1) * DAY)
    for name, age in {"evidence/old": 9, "evidence/new": 1, "external/theirs": 99}.items():
        world.file(f"srv/{name}", age * DAY)
    world.tree("srv/worktrees/old", 9 * DAY)
    world.file("srv/logs/run.log", content=ROTATED_LINES)
    world.file("srv/logs/run.log.20241201T000000Z.gz", 45 * DAY)
    schema = f"PRAGMA page_size = 512; VACUUM; {EVENTS}; CREATE TABLE running (name); INSERT INTO running VALUES ('b5')"
    db = Db(world, schema, "srv/app.db").fill(2, 1)
    db.script("UPDATE t SET note = 'keep' WHERE id = 1")
    ran = world.run("--now", utc_stamp(THEN))
    return {"now": utc_stamp(THEN), "lines": {head: ran.targets(head) for head in ("DRY-RUN", "SKIPPED")}}


def examples(world):
    for example in Path(world.env["PYTHONPATH"], "etc/examples").iterdir():
        world.file(example.name, content=example.read_bytes())


def holds(world):
    """On a file, in a tree, through a link, on an odd name and on a row. One more has ended."""
    db = Db(world, f"PRAGMA page_size = 512; VACUUM; {EVENTS}").fill(2, 1)
    rows = 'kind = "rows"\ndatabase = "@/app/app.db"\ntable = "t"\ntime_column = "at"\ntime_format = "unix"\n'
    rows += "keep_last = 1\nbackup = false"
    world.policy(f"keep_last = 1\n[policy.rows]\n{rows}")
    for age, name in enumerate(("new", "file", "linked", "ended", "free", "caf\udce9")):
        world.file(f"data/{name}", age * DAY)
    world.tree("data/tree", 9 * DAY)
    world.link("way", world / "data")
    for arguments in (
        ("data/file", "data/caf\udce9", "--reason", "case 7"),
        ("data/tree/app.bin", "way/linked", "--until", "2100-01-01"),
        ("data/ended", "--until", "2025-02-01"),
        (f"{db.path}#t/1",),
    ):
        world.run("hold", *arguments, patch=at_time(THEN))
    return {"holds": world.run("hold", "--list", "--json").json()}


def accepted_rules(world):
    """Real runs under nearly every key. `undoable` ran under other rules before."""
    every_key(world)
    write_config(world, "every_key.toml", "keys_since_0.1.0.toml")
    for root in ("reports", "chains", "versions", "packed", "moved"):
        (world / "srv" / root).mkdir()
    world.file("srv/cold/.mounted")
    config = world.config_file.read_text()
    world.config_file.write_text(config.replace('max_age = "30d"\ntrash', 'max_age = "29d"\ntrash'))
    for name, age in {"new": 1, "old": 40}.items():
        world.file(f"srv/reports/{name}", age * DAY)
    world.run("--execute", "--policy", "undoable", patch=at_time(THEN - 3600))
    world.config_file.write_text(config)
    world.run("--execute", patch=at_time(THEN))
    return {"log": world.run("log", "--json", "--since", "2025-01-01").json()}


def trash(world):
    """It has a tree, a file with its companion, and a set."""
    sets = 'root = "@/sets"\nname_format = "%Y%m%d.{part}"\nset_by = "stamp"\nkeep_last = 1\ntrash = "36500d"'
    world.policy(f'keep_last = 1\ntrash = "36500d"\ncompanions = "{{name}}.sum"\n[policy.sets]\n{sets}', ONE_WORKER)
    world.file("data/new")
    world.tree("data/tree", 9 * DAY)
    for name in (
        "data/dump",
        "data/dump.sum",
        "sets/20250101.a",
        "sets/20250101.b",
        "sets/20250114.a",
        "sets/20250114.b",
    ):
        world.file(name, 2 * DAY, name.encode())
    world.run("--execute", patch=at_time(THEN))
    return {"trash": world.run("trash", "--json").json()}


def outbox(world):
    """A run has aborted, and the receiver has refused the message."""
    old_files(world)
    with Receiver() as receiver:
        receiver.status = 500
        world.policy('keep_last = 1\nrequire_file = ".mounted"', f'notify = "{receiver.notify_url}"')
        world.run("--execute", patch=on_host() + at_time(THEN), code=3)
    [state] = world.state_dir.glob("outbox/alerts-*.json")
    [message] = json.loads(state.read_text())["waiting"]
    return {"url": receiver.notify_url, "title": message["title"]}


def saved_plan(world):
    old_files(world)
    world.tree("data/tree", 9 * DAY)
    world.run("scan", "--save", "plan.json", patch=on_host())


def main(checkout):
    journals = (files_not_logged, files_logged, tree_set_aside, tree_half_removed, tree_with_remnant_note)
    journals += (worktree_still_registered, log_copied, log_emptied, rows_committed)
    makers = {each.__name__: each for each in (*journals, records, daemon_state, every_key, examples)}
    makers |= {f"armed_{way}": armed(way) for way in ("timer", "daemon", "cron")}
    if not os.path.exists(f"{checkout}/sweeper/engine"):
        later = (holds, accepted_rules, trash, trashed_not_logged, outbox, saved_plan)
        makers |= {each.__name__: each for each in later}
    os.umask(0o022)
    for name, make in makers.items():
        world = ReleaseWorld(checkout)
        try:
            assert world.run(patch="import sweeper; raise SystemExit(sweeper.__file__)", code=1).err.startswith(
                checkout
            )
            facts = make(world)
            for reserve in world.path.rglob("*reserve*"):  # megabytes of nothing, which a run makes anew
                reserve.unlink()
            stored.save(world, stored.RELEASES / world.release / f"{name}.json", facts)
        finally:
            world.close()


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
