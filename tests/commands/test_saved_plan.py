import json
import os

import pytest

from tests.support.databases import Db
from tests.support.world import DAY

LOGS = 'kind = "logfile"\nmatch = "*.log"\nmax_size = "1KB"\nkeep_last = 1'
ARCHIVE = "a.log.20200101T000000Z.gz"


@pytest.fixture
def saved(world):
    world.file("data/new")
    world.file("data/old", 9 * DAY)
    world.tree("data/tree", 9 * DAY)
    world.policy('max_age = "7d"')
    world.run("scan", "--save", "plan.json")
    return world


def rewrite(world, change):
    document = json.loads((world / "plan.json").read_text())
    change(document)
    (world / "plan.json").write_text(json.dumps(document))


def test_apply_takes_what_was_saved_and_nothing_that_came_later(saved):
    saved.file("data/later", 9 * DAY)
    ran = saved.sweep("apply", "plan.json")
    assert (ran.names("DELETED"), saved.names()) == (["old", "tree"], ["later", "new"])
    assert ran.names("SKIPPED (plan: not in the saved plan)") == ["later"]
    again = saved.sweep("apply", "plan.json")
    assert again.names("SKIPPED (plan: gone") == ["old", "tree"]
    assert again.footer == "Done. deleted=0 skipped=3 mode=--execute"


@pytest.mark.parametrize("layout", [{"separators": ",:"}, {"indent": "\t", "sort_keys": True}])
def test_a_plan_may_be_laid_out_anew(saved, layout):
    (saved / "plan.json").write_text(json.dumps(json.loads((saved / "plan.json").read_text()), **layout))
    assert saved.sweep("apply", "plan.json").names("DELETED") == ["old", "tree"]


def test_a_plan_may_have_its_keys_in_any_order(saved):
    document = json.loads((saved / "plan.json").read_text(), object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    (saved / "plan.json").write_text(json.dumps(document, indent=1), "utf-8-sig", newline="\r\n")
    assert (saved.sweep("apply", "plan.json").names("DELETED"), saved.names()) == (["old", "tree"], ["new"])


def replace_with_a_twin(world):
    os.replace(world.file("twin", 9 * DAY), world / "data/old")


def change_inside(world):
    world.file("data/tree/lib/core.so", content=b"longer")
    world.age("data/tree", 9 * DAY)


@pytest.mark.parametrize(
    ("change", "name", "why"),
    [
        (replace_with_a_twin, "old", "changed: since the plan was saved"),
        (lambda world: world.file("data/old", 9 * DAY, b"longer"), "old", "changed: since the plan was saved"),
        (lambda world: world.age("data/old", 8 * DAY), "old", "changed: since the plan was saved"),
        (change_inside, "tree", "changed: since the plan was saved"),
        (lambda world: world.age("data/old", 0), "old", "plan: no longer due"),
    ],
)
def test_an_item_that_is_not_as_reviewed_stays(saved, change, name, why):
    change(saved)
    assert saved.sweep("apply", "plan.json").names(f"SKIPPED ({why})") == [name]
    assert saved.names() == ["new", name]


def test_purge_keeps_an_item_that_was_replaced_while_it_asked(saved):
    process = saved.start("purge", "--execute", stdin=-1)
    assert process.stderr.read(2) == b"p:"
    replace_with_a_twin(saved)
    assert saved.finish(process, b"y\n").names("SKIPPED (changed: since it was shown)") == ["old"]
    assert saved.names() == ["new", "old"]


def test_the_file_can_narrow_a_plan_but_never_widen_it(saved):
    saved.file("outside", 9 * DAY)

    def entry(name):
        s = (saved / name).stat()
        return {"path": str(saved / name), "fingerprint": f"{s.st_mtime}:{s.st_ino}:{s.st_size}:{s.st_mode}"}

    rewrite(saved, lambda plan: plan["policies"]["p"].update(delete=[*map(entry, ["data/old", "data/new", "outside"])]))
    assert saved.sweep("apply", "plan.json").names("SKIPPED") == ["new", "outside", "tree"]
    assert (saved.names(), (saved / "outside").exists()) == (["new", "tree"], True)


def test_odd_names_take_one_line_each_and_come_back_exactly(world):
    names = ["a\nb", "\udcff", 'q"\\x41', "é\u202e"]
    for name in names:
        world.file(f"data/{name}", 9 * DAY)
    world.policy('max_age = "7d"\nmin_keep = 0')
    world.run("scan", "--save", "plan.json", "-q")
    assert sum('"path"' in line for line in (world / "plan.json").read_text("ascii").splitlines()) == len(names)
    assert (world.sweep("apply", "plan.json").names("DELETED"), world.names()) == (sorted(names), [])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plan: plan.update(host="elsewhere"), "another host, elsewhere"),
        (lambda plan: plan.update(machine="0"), "another host"),
        (lambda plan: plan.update(config="/x.toml"), "another config, /x.toml"),
        (lambda plan: plan["policies"].update(q=plan["policies"]["p"]), "had the policy q"),
        (lambda plan: plan.update(version=2), "newer sweeper"),
        (lambda plan: plan.pop("format"), "is not a saved plan"),
        (lambda plan: plan.update(policies=[]), "is damaged"),
        (lambda plan: plan["policies"]["p"]["delete"].append("/etc"), "is damaged"),
        (lambda plan: plan["policies"]["p"]["delete"][0].pop("fingerprint"), "is damaged"),
        (lambda plan: plan["policies"]["p"]["delete"][0].update(path="/a\0b"), "is damaged"),
        (lambda plan: plan["policies"]["p"].pop("steps"), 'ends without "steps"'),
        (lambda plan: plan.pop("host"), 'ends without "host"'),
    ],
)
def test_a_foreign_or_damaged_plan_is_refused(saved, change, message):
    rewrite(saved, change)
    assert message in saved.run("apply", "plan.json", "--execute", code=2).err
    assert saved.names() == ["new", "old", "tree"]


@pytest.mark.parametrize(
    ("file", "message"), [("cut", "is damaged"), ("data", "not a saved"), ("no", "cannot be read")]
)
def test_something_else_than_a_plan_is_refused(saved, file, message):
    saved.file("cut", content=(saved / "plan.json").read_bytes()[:-20])
    assert message in saved.run("apply", file, "--execute", code=2).err


def test_edited_rules_void_a_plan_but_a_new_schedule_does_not(saved):
    saved.policy('max_age = "1d"')
    assert "policy p differs in max_age" in saved.run("apply", "plan.json", "--execute", code=2).err
    saved.policy('max_age = "7d"\nschedule = "@daily"\n[policy.q]\nroot = "@/data"\nmax_age = "1s"\nmin_keep = 0')
    assert "has no q" in saved.run("apply", "plan.json", "-p", "q", code=2).err
    saved.sweep("apply", "plan.json")
    assert saved.names() == ["new"]


@pytest.mark.parametrize(
    "file",
    ["etc/sweeper.toml", "etc/conf.d/x.toml", "log/audit.log", "state/x", "data/old", "data", "link", "no/x", ""],
)
def test_save_replaces_nothing_but_an_earlier_plan(saved, file):
    for directory in ("log", "state", "etc/conf.d"):
        (saved / directory).mkdir()
    saved.link("link", "plan.json")
    before = saved.snapshot()
    assert "name another file" in saved.run("scan", "--save", file, code=2).err
    assert saved.snapshot() == before


def test_saving_again_replaces_the_plan(saved):
    saved.file("data/later", 9 * DAY)
    saved.run("scan", "--save", "plan.json", "--json").json()
    assert saved.sweep("apply", "plan.json").names("DELETED") == ["later", "old", "tree"]


def test_a_saved_plan_is_no_confirmation_for_a_review_policy(saved):
    saved.policy('max_age = "7d"\nreview = true')
    saved.run("scan", "--save", "plan.json")
    assert "2 items due for review" in saved.run("apply", "plan.json", "--execute").out
    assert saved.names() == ["new", "old", "tree"]


def test_a_saved_plan_is_no_approval_of_an_edit(saved):
    saved.policy('max_age = "7d"')
    saved.run("scan", "--save", "plan.json")
    saved.policy('max_age = "70d"\non_change = "confirm"')
    saved.run("--execute")
    saved.policy('max_age = "7d"\non_change = "confirm"')
    assert saved.sweep("apply", "plan.json").names("SKIPPED (rule-change)") == ["old", "tree"]


@pytest.fixture
def logs(world):
    world.file("data/a.log", content=b"x" * 2000)
    world.file(f"data/{ARCHIVE}")
    world.policy(LOGS)
    world.run("scan", "--save", "plan.json")
    return world


def test_a_log_that_has_grown_is_still_rotated(logs):
    logs.file("data/a.log", content=b"x" * 3000)
    ran = logs.sweep("apply", "plan.json")
    assert (ran.names("ROTATED"), ran.names("DELETED")) == (["a.log"], [ARCHIVE])


def test_no_archive_makes_way_for_a_rotation_that_is_skipped(logs):
    os.replace(logs.file("twin", content=b"x" * 2000), logs / "data/a.log")
    assert logs.sweep("apply", "plan.json").names("SKIPPED (changed") == logs.names() == ["a.log", ARCHIVE]


def test_a_row_whose_time_has_changed_stays(world):
    database = Db(world)
    database.fill(old=3, new=1)
    database.policy()
    world.run("scan", "--save", "plan.json")
    first, *_, last = database.column()
    database.script(f"UPDATE t SET at = at - 1 WHERE id = {first}")
    assert world.run("apply", "plan.json", "--execute").names("SKIPPED (changed") == [str(first)]
    assert (database.column(), len(database.backups())) == ([first, last], 1)


def test_no_row_goes_if_the_backup_is_struck_from_the_plan(world):
    database = Db(world)
    database.fill(old=3, new=1)
    database.policy()
    world.run("scan", "--save", "plan.json")
    rewrite(world, lambda plan: plan["policies"]["p"].update(steps=[]))
    assert len(world.run("apply", "plan.json", "--execute").names("SKIPPED (plan: its backup")) == 3
    assert len(database.column()) == 4


@pytest.mark.parametrize("wrong", [b"fingerprint", b'"fingerprint\xff"', b'"print"'])
def test_a_damaged_plan_gives_the_line(saved, wrong):
    before, _, after = (saved / "plan.json").read_bytes().rpartition(b'"fingerprint"')
    saved.file("plan.json", content=before + wrong + after)
    assert f"near line {len(before.splitlines())}," in saved.run("apply", "plan.json", code=2).err


@pytest.mark.parametrize("key", [b'"host": ', b'"rules": '])
def test_a_value_of_the_wrong_type_gives_its_own_line(saved, key):
    before, _, after = (saved / "plan.json").read_bytes().partition(key)
    saved.file("plan.json", content=before + key + b'1, "was": ' + after)
    assert f"near line {len(before.splitlines())}," in saved.run("apply", "plan.json", "--execute", code=2).err
    assert saved.names() == ["new", "old", "tree"]
