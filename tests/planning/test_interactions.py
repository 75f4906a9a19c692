"""Keys that are each right alone, and must stay right together."""

import os
import time
from datetime import datetime

import pytest

from tests.support.databases import Db
from tests.support.kills import kill_at_step
from tests.support.world import DAY

RULES = 'max_age = "7d"\nmin_keep = 0\n'


def test_keep_first_does_not_stand_in_for_the_newest_item(world):
    world.policy('max_age = "7d"\nkeep_first = 1')
    for name, days in (("first", 30), ("middle", 20), ("newest", 10)):
        world.file(f"data/{name}", days * DAY)
    assert "spares the newest" in world.sweep().out
    assert world.names() == ["first", "newest"]


@pytest.mark.parametrize("selection", ["", 'match = "**/*.log"\ntype = "file"\nprune_empty_dirs = true'])
def test_an_aborted_root_is_not_swept_through_the_root_around_it(world, selection):
    world.policy(f'root = ["@/data", "@/data/inner"]\nrequire_file = ".mounted"\n{selection}\n{RULES}')
    world.file("data/.mounted")
    world.file("data/old.log", 30 * DAY)
    world.tree("data/inner", 30 * DAY, files=["old.log"])
    assert "inner lacks its require_file" in world.sweep(code=3).out
    assert world.files() == [".mounted", "inner/old.log"]


@pytest.mark.parametrize("required", ["MOUNTED", "meta/ok"])
def test_a_policy_keeps_its_require_file(world, required):
    world.policy(f'require_file = "{required}"\n{RULES}')
    world.file(f"data/{required}")
    world.file("data/old")
    world.age("data", 30 * DAY)
    assert "SKIPPED (self: the policy's require_file)" in world.sweep().out
    assert world.files() == [required]


def test_a_require_file_that_is_a_directory_does_not_hold_its_contents(world):
    world.policy(f'require_file = "spool"\nmatch = "spool/*"\nprune_empty_dirs = true\n{RULES}')
    world.file("data/spool/old", 30 * DAY)
    world.sweep()
    assert (world.names(), world.files()) == (["spool"], [])


def test_a_policy_keeps_the_database_of_its_active_query(world):
    Db(world, relative="data/state.db")
    world.policy(f'active = {{ database = "@/data/state.db", query = "SELECT note FROM t" }}\n{RULES}')
    world.file("data/old")
    world.age("data", 30 * DAY)
    world.sweep()
    assert world.names() == ["state.db"]


@pytest.mark.parametrize(
    "rule", ["keep_last = 2", "max_count = 2", 'max_age = "1d"\nmin_keep = 2\non_min_keep = "trim"']
)
def test_the_log_and_state_that_a_run_makes_in_its_root_fill_no_slot(world, rule):
    world.policy(rule, settings='audit_log = "@/data/audit.log"\nstate_dir = "@/data/state"')
    for days in (10, 20, 30):
        world.file(f"data/dump-{days}", days * DAY)
    assert world.run().names("DRY-RUN would delete") == world.run("--execute").names("DELETED") == ["dump-30"]
    assert world.names() == ["audit.log", "dump-10", "dump-20", "state"]


def test_an_ad_hoc_run_keeps_the_configured_log_state_and_metrics(world):
    world.config("", 'audit_log = "@/data/audit.log"\nstate_dir = "@/data/state"\nmetrics_file = "@/data/m.prom"')
    for name in ("audit.log", "state/lock", "m.prom", "old"):
        world.file(f"data/{name}")
    world.age("data", 30 * DAY)
    elsewhere = ("--audit-log", world.audit_log, "--state-dir", world.state_dir)
    world.sweep("--root", "data", "--max-age", "7d", "--min-keep", 0, *elsewhere)
    assert world.names() == ["audit.log", "m.prom", "state"]


def test_an_ad_hoc_root_that_exists_is_not_read_as_a_home(world):
    world.config("")
    world.file("~/cache/old", 30 * DAY)
    world.file("home/cache/old", 30 * DAY)
    world.sweep("--root", "~/cache", "--max-age", "7d", "--min-keep", 0, env={"HOME": str(world / "home")})
    assert (world.files("~"), world.files("home")) == ([], ["cache/old"])


def test_a_link_in_an_open_area_does_not_open_what_it_leads_to(world):
    areas = '[areas]\nevidence_keep = "@/data/reports"\nscratch = "@/data/tmp/*"'
    world.policy(f'match = "**/*.log"\ntype = "file"\n{RULES}{areas}')
    world.file("data/reports/run/old.log", 30 * DAY)
    world.file("data/tmp/run/old.log", 30 * DAY)
    world.link("data/tmp/latest", "../reports/run")
    world.sweep()
    assert world.files() == ["reports/run/old.log", "tmp/latest"]


def test_a_link_to_an_open_area_has_the_tier_of_the_place_it_is_in(world):
    areas = '[areas]\nevidence_keep = "@/data/reports"\nscratch = "@/data/reports/tmp"'
    world.policy(f'match = "*/*"\n{RULES}{areas}')
    world.file("data/elsewhere/old", 30 * DAY)
    world.link("data/reports/tmp", "../elsewhere", 30 * DAY)
    world.sweep()
    assert world.files() == ["reports/tmp"]


@pytest.mark.root
def test_a_presets_floor_of_zero_is_not_the_explicit_one_that_min_free_needs(world, mounts):
    mounts.tmpfs("data")
    world.policy('preset = "logs"\nmin_free = "100%"')
    world.file("data/new.log")
    assert "set min_keep or min_age" in world.run("--execute", code=2).err
    assert world.names() == ["new.log"]
    world.policy('preset = "logs"\nmin_free = "100%"\nmin_age = "1h"')
    world.file("data/older.log", DAY)
    world.sweep()
    assert world.names() == ["new.log"]


@pytest.mark.parametrize("pattern", ["~/keep", "${KEEP}", "sub/${KEEP:-keep}"])
def test_an_exclude_that_expects_expansion_is_refused(world, pattern):
    world.policy(f'exclude = "{pattern}"\n{RULES}')
    world.file("data/keep", 30 * DAY)
    env = {"KEEP": "keep", "HOME": str(world / "data")}
    assert "policy.p.exclude" in world.run("--execute", code=2, env=env).err
    assert world.names() == ["keep"]


@pytest.mark.parametrize(
    ("name_format", "written"),
    [("*%s", "dump{:%s}"), ("*%Y%m%d*", "db-{:%Y%m%d}-19990101"), ("*%Y%m%d*", "db-19990101-{:%Y%m%d}-20000101")],
)
def test_a_name_with_several_readings_ages_from_the_newest(world, name_format, written):
    world.policy(f'name_format = "{name_format}"\n{RULES}')
    new, old = (written.format(datetime.fromtimestamp(world.now - days * DAY)) for days in (2, 30))
    world.file(f"data/{new}")
    world.file(f"data/{old}")
    world.sweep()
    assert world.names() == [new]


def test_a_companion_that_two_items_claim_is_left_alone(world):
    world.policy(f'companions = ["{{name}}.sig", "{{name}}.tar.sig"]\n{RULES}')
    world.file("data/dump", 30 * DAY)
    for name in ("dump.sig", "dump.tar", "dump.tar.sig"):
        world.file(f"data/{name}")
    world.sweep()
    assert world.names() == ["dump.tar", "dump.tar.sig"]


def test_a_session_named_by_epoch_has_the_present_time_in_any_zone(world):
    world.policy('name_format = "run-%s"\ntimezone = "America/Los_Angeles"\nmax_age = "1h"\nmin_keep = 0')
    name = os.path.basename(world.run("session", "p").out.strip())
    world.sweep()
    assert world.names() == [name]
    assert abs(int(name.removeprefix("run-")) - time.time()) < 100


def test_a_link_that_a_root_glob_matches_does_not_turn_an_item_into_a_root(world):
    world.policy(f'root = "@/data/*"\ncurrent = "@/data/current"\n{RULES}')
    for name in ("data/releases/live", "data/releases/old", "moved/old"):
        world.tree(name, 30 * DAY, files=["app"])
    world.link("data/current", "releases/live")
    world.link("data/moved", "../moved")
    ran = world.sweep()
    assert (world.files("data/releases"), world.names("moved")) == (["live/app"], [])
    assert "WARNING: not taken as a root" in ran.out


def test_max_delete_does_not_judge_the_one_directory_that_a_session_discards(world):
    world.policy('name_format = "run-%s"\nkeep_last = 3\nmax_delete = "10%"')
    world.tree("data/run-1700000000")
    assert "ABORT" not in world.run("session", "p", "--execute", "--discard-on-success", "--", "true").err
    assert world.names() == ["run-1700000000"]


@pytest.mark.parametrize("target", ["dump-2", "dump-2/lib", "../data/dump-2", ".unselected"])
@pytest.mark.parametrize("rule", ["keep_last = 1", "keep_daily = 1", "max_count = 1"])
def test_a_link_to_an_item_does_not_take_its_slot(world, rule, target):
    world.policy(rule)
    world.tree("data/dump-1", 9 * DAY)
    world.tree("data/dump-2", 8 * DAY)
    world.file("data/.unselected")
    world.link("data/latest", target)
    world.sweep()
    assert world.names() == [".unselected", "dump-2", "latest"]


def test_a_link_to_an_item_does_not_satisfy_the_floor(world):
    world.policy('max_age = "7d"\nmin_keep = 1')
    world.file("data/dump", 9 * DAY)
    world.link("data/latest", "dump")
    assert world.sweep(code=3).targets("ABORT (min-keep)")
    assert world.names() == ["dump", "latest"]


def test_links_fill_slots_where_they_are_the_only_items(world):
    world.policy("keep_last = 2")
    for number in (1, 2, 3):
        world.link(f"data/generation-{number}", world.file(f"data/.store/{number}"), (9 - number) * DAY)
    world.sweep()
    assert world.files() == [".store/1", ".store/2", ".store/3", "generation-2", "generation-3"]


def test_an_old_link_to_no_item_goes_by_its_own_age(world):
    world.policy(RULES)
    world.file("data/dump")
    world.link("data/old-name", world.file("elsewhere"), 9 * DAY)
    assert world.sweep().names("DELETED") == ["old-name"] and world.names() == ["dump"]


def test_a_dry_run_after_a_kill_says_that_its_list_is_incomplete(world):
    world.policy(RULES)
    world.tree("data/old", 9 * DAY)
    world.run("--execute", patch=kill_at_step(2, ["os.unlink"]), code=-9)
    assert "was interrupted" in world.run().out
    assert world.run("--execute").names("DELETED") == ["old"] and not world.names()
    assert "was interrupted" not in world.run().out


@pytest.mark.parametrize("exclude", ["old", "old/lib/core.so"])
def test_an_exclude_knows_a_remnant_by_its_former_name(world, exclude):
    world.policy(RULES)
    world.tree("data/old", 9 * DAY)
    world.run("--execute", patch=kill_at_step(2, ["os.unlink"]), code=-9)
    world.policy(f'{RULES}exclude = "{exclude}"')
    assert world.run("--execute").names("SKIPPED (excluded") == ["old"]
    assert world.files() == [f"{world.names()[0]}/lib/core.so"]


@pytest.mark.parametrize("rule", ["keep_last = 1", "keep_daily = 1", "max_count = 1", 'max_age = "7d"'])
def test_a_link_whose_item_has_gone_does_not_take_the_last_slot(world, rule):
    world.policy(rule)
    world.file("data/dump-1", 9 * DAY)
    world.file("data/dump-2", 8 * DAY)
    world.link("data/stable", "dump-1")
    assert world.sweep().names("DELETED") == ["dump-1"]
    assert not world.sweep().names("DELETED") and world.names() == ["dump-2", "stable"]


@pytest.mark.parametrize("rule", ['max_total_size = "1KB"', 'max_age = "1d"'])
def test_a_link_stays_where_a_floor_would_have_held_it(world, rule):
    world.policy(rule)
    world.file("data/dump-1", 9 * DAY)
    world.file("data/dump-2", 8 * DAY)
    world.link("data/latest", "dump-2", 7 * DAY)
    assert world.sweep().names("DELETED") == ["dump-1"] and world.names() == ["dump-2", "latest"]


def test_max_count_takes_the_links_that_it_has_passed(world):
    world.policy("max_count = 1")
    world.link("data/day-1", "day-0", 9 * DAY)
    world.file("data/day-2", 8 * DAY)
    world.file("data/day-3", 7 * DAY)
    world.link("data/day-4", "day-3", 6 * DAY)
    assert world.sweep().names("DELETED") == ["day-1", "day-2"] and world.names() == ["day-3", "day-4"]


@pytest.mark.parametrize("setting", ["audit_log", "state_dir", "metrics_file"])
def test_a_dry_run_keeps_the_directory_in_which_the_real_run_will_write(world, setting):
    world.policy(RULES, f'{setting} = "@/data/var/sweeper.prom"')
    world.tree("data/var", 9 * DAY)
    world.tree("data/old", 9 * DAY)
    assert world.run().names("DRY-RUN would delete") == world.run("--execute").names("DELETED") == ["old"]
    assert world.names() == ["var"]


@pytest.mark.root
def test_a_root_that_is_bound_from_a_protected_area_aborts(world, mounts):
    world.policy(f'{RULES}[areas]\nevidence_keep = "@/evidence"')
    world.file("evidence/some runs/old", 9 * DAY)
    mounts.bind(world / "evidence/some runs", "data")
    assert world.sweep(code=3).targets("ABORT (tier)") and world.names() == ["old"]


@pytest.mark.root
def test_a_root_that_is_bound_from_an_open_part_of_an_area_is_swept(world, mounts):
    world.policy(f'{RULES}[areas]\nevidence_keep = "@/evidence"\nscratch = "@/evidence/tmp"')
    world.file("evidence/tmp/runs/old", 9 * DAY)
    mounts.bind(world / "evidence/tmp/runs", "data")
    assert world.sweep().names("DELETED") == ["old"] and not world.names()


@pytest.mark.root
def test_an_item_that_is_bound_into_a_protected_area_stays(world, mounts):
    world.policy(f'{RULES}[areas]\nevidence_keep = "@/evidence"')
    world.tree("data/shown", 9 * DAY)
    world.tree("data/old", 9 * DAY)
    mounts.bind(world / "data/shown/lib", "evidence/case")
    assert world.sweep().names("SKIPPED (tier") == ["shown"]
    assert world.files() == ["shown/app.bin", "shown/lib/core.so"]


@pytest.mark.parametrize("target", ["2026", "2026/05", "."])
def test_a_link_to_a_directory_of_items_does_not_take_their_slot(world, target):
    world.policy('keep_last = 1\nmatch = ["*/*/*", "latest"]')
    world.file("data/2025/12/dump", 9 * DAY)
    world.file("data/2026/05/dump", 8 * DAY)
    world.link("data/latest", target)
    world.sweep()
    assert world.files() == ["2026/05/dump", "latest"]


def test_an_outer_root_that_aborts_still_protects_the_rank_of_its_items(world):
    world.policy('root = ["@/data", "@/data/inner"]\nrequire_file = ".mounted"\nage_from = "ctime"\nkeep_last = 1')
    world.tree("data/inner", files=[".mounted", "a", "b"])
    assert world.sweep(code=3).names("SKIPPED (policy") == ["a"]
    assert world.names("data/inner") == [".mounted", "a", "b"]


def test_a_root_in_the_target_of_current_is_cleaned(world):
    world.policy('root = "@/current/logs"\ncurrent = "@/current"\nkeep_last = 1')
    world.file("data/logs/old", 2 * DAY)
    world.file("data/logs/new")
    world.link("current", "data")
    world.sweep()
    assert world.names("data/logs") == ["new"]


def test_a_release_that_a_matched_link_leads_to_still_fills_its_slot(world):
    world.policy('root = "@/data/*"\nkeep_last = 2')
    for age, name in enumerate(("c", "b", "a")):
        world.tree(f"data/app/{name}", (age + 1) * DAY)
    world.link("data/latest", "app/c")
    world.run("--execute")
    assert world.names("data/app") == ["b", "c"]
