"""`sweeper top` agrees with du and df, and finds what they miss."""

import os
import random
import subprocess

import pytest

from tests.support import seams
from tests.support.patches import setting
from tests.support.terminal import as_seen, on_terminal
from tests.support.world import DAY

KIB, MIB = 1 << 10, 1 << 20
HURRIED = setting(seams.top_task_seconds, 0) + setting(seams.top_chunk, 16)


@pytest.fixture(autouse=True)
def no_config(world):
    del world.env["SWEEPER_CONFIG"]


def top(world, path="data", *arguments, **options):
    return world.run("top", path, "--json", *arguments, **options).json()


def du(path, *arguments):
    return int(subprocess.run(["du", "-xs", *arguments, path], capture_output=True, check=True).stdout.split()[0])


def paths(world, rows):
    return [os.path.relpath(row["path"], world / "data") for row in rows]


@pytest.mark.parametrize("patch", [None, HURRIED], ids=["in one process", "in workers"])
def test_every_size_is_that_of_du(world, patch):
    draw, directories = random.Random(1), ["data"]
    for number in range(60):
        directories.append(directory := f"{draw.choice(directories)}/d{number}")
        for each in range(draw.choice([1, 3, 40])):
            file = world.file(f"{directory}/f{each}", content=b"x" * draw.choice([0, 1, 9000]))
        os.link(file, f"{file}.again")
    world.link("data/elsewhere", "/usr")
    world.file("data/" + "deep/" * 60 + "file", content=b"x" * 90_000)
    os.truncate(world.file("data/sparse"), 1 << 30)
    before = world.snapshot()
    found = top(world, "data", "--limit", 40, patch=patch)
    assert len(found["largest"]) == 40
    for row in (found["total"], *found["largest"], *found["most_inodes"][:5]):
        assert (row["bytes"], row["inodes"]) == (du(row["path"], "-B1"), du(row["path"], "--inodes")), row
    assert world.snapshot() == before


def test_the_largest_lead_to_the_culprit_and_the_oldest_do_not_overlap(world):
    world.file("data/var/log/app/huge.log", content=b"x" * 900 * KIB)
    for name, days, size in (("a/1", 400, 200), ("a/2", 400, 100), ("b/1", 30, 150), ("b/2", 0, 110)):
        world.file(f"data/builds/{name}", days * DAY, b"x" * size * KIB)
    found = top(world, "data", "--limit", 5)
    assert paths(world, found["largest"]) == ["var/log/app/huge.log", "builds", "builds/a", "builds/a/1", "builds/b"]
    assert paths(world, found["oldest"]) == ["builds/a", "builds/b/1"]


def test_the_oldest_of_thousands_of_equal_files_are_shown(world):
    for day in range(1500):
        world.file(f"data/{day}", day * DAY + 60)
    assert paths(world, top(world, "data", "--limit", 2)["oldest"]) == ["1499", "1498"]


def test_a_hard_link_is_shared_among_its_names_and_counts_once(world):
    file = world.file("data/monday/file", content=b"x" * MIB)
    (world / "data/tuesday").mkdir()
    os.link(file, world / "data/tuesday/file")
    found = top(world)
    assert [row["bytes"] for row in found["largest"]] == [file.stat().st_blocks * 256] * 2
    assert top(world, "data/monday")["total"]["bytes"] == du(world / "data/monday", "-B1")


def test_each_row_names_the_policies_that_reach_it(world):
    world.config("""
        [policy.logs]
        root = "@/data/log"
        match = "**/*.log"
        type = "file"
        exclude = "audit/**"
        max_age = "7d"
        [policy.dumps]
        root = "@/data/dumps"
        name_format = "%Y%m%d"
        keep_last = 3
        [policy.rows]
        kind = "rows"
        database = "@/data/app.db"
        table = "t"
        time_column = "at"
        time_format = "unix"
        max_age = "7d"
    """)
    files = {"log/app/a.log": ["logs"], "log/app/core": [], "log/audit/a.log": [], "app.db": ["rows"], "other": []}
    files |= {"dumps/20260101/a": ["dumps"], "dumps/by-hand/a": []}
    for name in files:
        world.file(f"data/{name}", content=b"x" * 100 * KIB)
    found = top(world, "data", "-c", world.config_file, "--limit", 20)
    covering = dict(zip(paths(world, found["largest"]), (row["policies"] for row in found["largest"]), strict=True))
    assert covering == files | {"log": ["logs"], "log/app": ["logs"], "dumps": ["dumps"]}
    assert (found["total"]["policies"], found["total"]["policies_beneath"]) == ([], ["dumps", "logs", "rows"])
    lines = as_seen(on_terminal(world, "top", "data", "-c", world.config_file, columns=160).out)
    assert any(line.split()[-3:] == ["no", "policy", "other"] for line in lines)


@pytest.mark.root
def test_a_deleted_file_that_is_still_open_explains_a_full_disk(world, mounts):
    disk = mounts.ext4("data", "40M")
    kept, log = world.file("data/kept", content=b"x" * MIB), world.file("data/app\n.log", content=b"x" * 20 * MIB)
    mapped, elsewhere = world.file("data/mapped", content=b"x" * 2 * MIB), world.file("elsewhere")
    twice, named = world.file("data/twice"), world.file("data/only named (deleted)")
    os.link(twice, disk / "other name")
    files = list(map(str, (log, log, kept, elsewhere, twice, named)))
    writer = world.hold(f"files = list(map(open, {files}))")
    mapper = world.hold(f"file = open({str(mapped)!r}, 'r+b')\nheld = mmap.mmap(file.fileno(), 0)\nos.closerange(3, 9)")
    for path in (log, mapped, elsewhere, twice):
        path.unlink()
    os.sync()
    found = top(world)
    held = [
        (each["path"], each["bytes"] // MIB, [p["pid"] for p in each["processes"]]) for each in found["deleted_open"]
    ]
    assert held == [(f"{disk}/app\\n.log", 20, [writer.pid]), (str(mapped), 2, [mapper.pid])]
    df = subprocess.run(["df", "-B1", "--output=size,used,avail,pcent,itotal,iused", disk], capture_output=True).stdout
    size, inodes = found["filesystem"]["bytes"], found["filesystem"]["inodes"]
    assert [*size.values(), inodes["total"], inodes["used"]] == [int(each.strip(b"%")) for each in df.split()[6:]]
    assert found["unexplained_bytes"] < MIB
    shown = world.run("top", cwd=disk / "lost+found").out
    assert f"pid {writer.pid} (python" in shown
    assert f"Largest in {disk}\n" in shown


@pytest.mark.root
def test_a_deleted_file_is_found_where_files_report_another_device(world, mounts):
    mounts.overlay(world.tree("lower"), "data")
    log = world.file("data/app.log", content=b"x" * MIB)
    assert log.stat().st_dev != log.parent.stat().st_dev
    world.hold(f"file = open({str(log)!r})")
    log.unlink()
    assert [(each["path"], each["bytes"]) for each in top(world)["deleted_open"]] == [(str(log), MIB)]


@pytest.mark.root
def test_mounts_are_named_and_not_entered_and_what_they_hide_is_noted(world, mounts):
    disk = mounts.tmpfs("data", "size=8m,nr_inodes=100")
    world.file("data/inner/hidden", content=b"x" * MIB)
    world.tree("data/many", files=map(str, range(90)))
    mounts.tmpfs("data/inner")
    mounts.bind(disk / "many", "data/bound")
    world.file("data/inner/large", content=b"x" * 4 * MIB)
    found = top(world)
    assert found["not_entered"] == [f"{disk}/bound", f"{disk}/inner"]
    assert (found["total"]["inodes"], found["unexplained_bytes"]) == (92, MIB)
    shown = world.run("top", "data").out
    assert "1.0 MiB is used, but was not found" in shown
    assert "Most inodes" in shown


@pytest.mark.root
def test_what_cannot_be_read_is_named_and_the_rest_is_shown(world):
    world.tree("data/open")
    world.tree("data/closed").chmod(0o700)
    world.tree("data/listable").chmod(0o744)
    found = top(world, user=65534, code=1)
    assert f"cannot read {world.path}/data/closed (Permission denied)" in found["errors"]
    assert any("data/listable" in error for error in found["errors"])
    assert "open" in paths(world, found["largest"])
    assert not found["all_processes_seen"]


def test_a_broken_config_is_only_a_warning_unless_it_was_named(world):
    world.policy("max_age = 7")
    assert "config does not load" in world.run("top", "data", env={"SWEEPER_CONFIG": str(world.config_file)}).out
    assert "max_age" in world.run("top", "data", "-c", world.config_file, code=2).err


@pytest.mark.parametrize("path", ["", "missing", "file"])
def test_anything_but_a_directory_is_refused(world, path):
    world.file("file")
    assert "name a directory" in world.run("top", path, code=2).err


@pytest.mark.parametrize(
    ("keys", "covered"),
    [
        ('type = "file"\nlarger_than = "150KB"', ["a/large"]),
        ('type = "file"\nowner = 54321', []),
        ('type = "empty_dir"', []),
    ],
)
def test_a_file_that_a_policy_leaves_out_by_size_owner_or_type_is_not_covered(world, keys, covered):
    world.policy(f'match = "**"\nmax_age = "7d"\n{keys}')
    world.file("data/a/small", content=b"x" * 100 * KIB)
    world.file("data/a/large", content=b"x" * 200 * KIB)
    files = [row for row in top(world, "data", "-c", world.config_file)["largest"] if not row["is_directory"]]
    assert len(files) == 2
    assert paths(world, [row for row in files if row["policies"]]) == covered


def test_uncovered_leaves_out_what_a_policy_reaches_before_it_takes_the_limit(world):
    world.config('[policy.p]\nroot = "@/data/srv/logs"\nmax_age = "7d"')
    for name, size in (("srv/logs/a", 900), ("srv/logs/b", 800), ("srv/stray", 300), ("other", 200)):
        world.file(f"data/{name}", 9 * DAY, b"x" * size * KIB)
    found = top(world, "data", "-c", world.config_file, "--uncovered", "--limit", 2)
    assert paths(world, found["largest"]) == paths(world, found["oldest"]) == ["srv/stray", "other"]


@pytest.mark.parametrize("keys", ["", 'trash_dir = "@/data/bin"'])
def test_a_policy_covers_its_trash(world, keys):
    world.config(f'[policy.p]\nroot = "@/data/logs"\nmax_age = "7d"\ntrash = "7d"\n{keys}')
    world.file("data/logs/new"), world.file("data/logs/old", 9 * DAY, b"x" * 900 * KIB)
    world.run("run", "--execute", "-c", world.config_file)
    assert ".sweeper-trash" in world.run("top", "data", "-c", world.config_file).out
    assert top(world, "data", "-c", world.config_file, "--uncovered")["largest"] == []


def test_a_directory_that_grew_or_is_new_stands_out_even_on_a_second_look(world):
    world.policy('max_age = "7d"')
    for name, size in (("still/a", 4000), ("runaway/a", 100)):
        world.file(f"data/{name}", content=b"x" * size * KIB)
    top(world, "data", "-c", world.config_file, "--no-record")
    assert top(world, "data", "-c", world.config_file)["growth_since"] is None
    for name, size in (("runaway/a", 900), ("new", 200)):
        world.file(f"data/{name}", content=b"x" * size * KIB)
    for _ in range(2):
        found = top(world, "data", "-c", world.config_file)
        assert paths(world, found["growing"]) == ["runaway/a", "new"]
        assert (found["growing"][0]["growth"], found["largest"][0]["growth"]) == (800 * KIB, 0)
    assert "+800.0 KiB" in world.run("top", "data", "-c", world.config_file).out


@pytest.mark.parametrize(("match", "growth"), [("*", 100 * KIB), ("[ab]", None)])
def test_growth_counts_from_a_footprint_that_measured_the_whole_directory(world, match, growth):
    world.policy(f'max_age = "7d"\nmatch = "{match}"')
    for name in "abc":
        world.file(f"data/{name}", content=b"x" * 100 * KIB)
    world.run("footprint", "-c", world.config_file)
    world.file("data/d", content=b"x" * 100 * KIB)
    assert top(world, "data", "-c", world.config_file)["total"]["growth"] == growth


def test_the_oldest_are_grouped_by_directory(world):
    for day in range(30):
        world.file(f"data/logs/{day}", day * 10 * DAY + 60, b"x" * 8 * KIB)
    world.file("data/dump", 50 * DAY, b"x" * 8 * KIB)
    rows = world.run("top", "data").out.partition("Oldest")[2].splitlines()[2:4]
    assert [row.partition("no policy  ")[2] for row in rows] == ["logs/ (29 entries)", "dump"]
