import os
import re
import subprocess
import time

import pytest

from sweeper.config.load import load_config
from sweeper.pipeline.runner import Options, sweep
from sweeper.records.history import Run, record_run
from sweeper.records.metrics import update_metrics
from tests.support import seams
from tests.support.needs import tool
from tests.support.world import DAY, HOUR, REPO

SETTING = 'metrics_file = "@/metrics/sweeper.prom"'
RULES = REPO / "packaging" / "prometheus"


@pytest.fixture
def promtool():
    path = tool("promtool")

    def run(*arguments, **options):
        done = subprocess.run([path, *arguments], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def configure(world, names="ab", schedule="@hourly", settings=SETTING):
    keys = f'max_age = "1d"\nmin_keep = 0\nschedule = "{schedule}"\n'
    world.config("".join(f'[policy.{name}]\nroot = "@/{name}"\n{keys}' for name in names), settings)
    for name in names:
        world.file(f"{name}/old", 2 * DAY)
    return load_config(str(world.config_file))


def text(world):
    return (world / "metrics/sweeper.prom").read_text()


def metrics(world, policy=None):
    labels = rf'{{policy="{policy}".*}}' if policy else ""
    return {name: float(value) for name, value in re.findall(rf"^sweeper_(\w+){labels} (.*)$", text(world), re.M)}


def backdate(world, seconds):
    """As if the schedules had been seen first that long ago."""
    moved = re.sub(r"(?m)^(sweeper_scheduled_since.*) \d+$", rf"\1 {int(time.time() - seconds)}", text(world))
    (world / "metrics/sweeper.prom").write_text(moved)


def test_a_real_run_is_reported_and_promtool_accepts_it(world, promtool):
    configure(world)
    world.tree("a/held", 2 * DAY, files=[".sweeper-keep"])
    freed = (world / "a/old").stat().st_blocks * 512
    world.run("--execute", "-p", "a")
    found = metrics(world, "a")
    assert (found["last_deleted_items"], found["last_skipped_items"], found["last_freed_bytes"]) == (1, 1, freed)
    assert (found["last_exit_code"], found["execute_mode"], metrics(world)["config_ok"]) == (0, 1, 1)
    assert world.now <= found["last_success_timestamp_seconds"] < found["next_run_timestamp_seconds"]
    assert found["next_run_timestamp_seconds"] % HOUR == 0
    assert metrics(world, "b")["last_success_timestamp_seconds"] == 0
    promtool("check", "metrics", input=text(world))


def test_the_alert_rules_fire_when_they_should_and_only_then(promtool):
    promtool("check", "rules", "--lint-fatal", RULES / "sweeper.rules.yml")
    promtool("test", "rules", RULES / "sweeper.rules.test.yml")


def test_the_alert_rules_use_only_metrics_that_are_written(world):
    configure(world, settings=f'{SETTING}\n[defaults]\ntimeout = "1h"')
    world.run("--execute")
    used = set(re.findall(r"\bsweeper_(\w+)", (RULES / "sweeper.rules.yml").read_text()))
    assert used
    assert used <= {*metrics(world), *metrics(world, "a")}


def test_the_collector_can_read_it_whatever_the_umask(world):
    configure(world)
    world.run("--execute", umask=0o077)
    assert (world / "metrics").stat().st_mode & 0o777 == 0o755
    assert (world / "metrics/sweeper.prom").stat().st_mode & 0o777 == 0o644
    assert world.names("metrics") == ["sweeper.prom"]


def test_a_reader_keeps_the_whole_old_file_while_it_is_replaced(world):
    config = configure(world)
    update_metrics(config)
    before = text(world)
    with open(world / "metrics/sweeper.prom") as reader:
        update_metrics(config, False)
        assert reader.read() == before != text(world)


def test_only_a_recorded_dry_run_writes_and_it_claims_no_deletion(world):
    configure(world)
    world.run()
    assert not (world / "metrics").exists()
    world.run("--record")
    found = metrics(world, "a")
    assert (found["execute_mode"], found["last_deleted_items"], found["last_freed_bytes"]) == (0, 0, 0)


def test_without_metrics_file_nothing_is_written(world):
    config = configure(world, settings="")
    before = world.snapshot()
    assert update_metrics(config) == []
    assert world.snapshot() == before


def test_check_refuses_a_name_that_the_collector_would_not_read(world):
    configure(world)
    assert ".prom files" not in world.run("check", code=None).out
    configure(world, settings=SETTING.replace(".prom", ".txt"))
    assert "reads only *.prom files" in world.run("check", code=1).out


@pytest.mark.root
@pytest.mark.parametrize(
    ("directory", "mode", "group", "warns"),
    [("metrics", 0o750, 0, True), ("metrics", 0o711, 0, True), ("metrics", 0o750, 4001, False), ("", 0o700, 0, True)],
)
def test_check_warns_of_a_directory_that_the_collector_cannot_read(world, directory, mode, group, warns):
    configure(world)
    (world / "metrics").mkdir(0o755)
    os.chown(world / directory, 0, group), os.chmod(world / directory, mode)
    assert ("node_exporter cannot read" in world.run("check").out) == warns


def test_concurrent_runs_keep_each_others_metrics(world):
    configure(world, "abcdef")
    for process in [world.start("--execute", "-p", name) for name in "abcdef"]:
        assert world.finish(process).code == 0
    assert [metrics(world, name)["last_deleted_items"] for name in "abcdef"] == [1] * 6


def test_an_ad_hoc_run_leaves_the_metrics_alone(world):
    configure(world)
    world.run("--execute")
    before = text(world)
    world.run("--root", world / "a", "--max-age", "1d", "--state-dir", world / "other", "--execute")
    assert text(world) == before


def test_an_abort_moves_the_exit_code_but_not_the_last_success(world):
    configure(world)
    world.run("--execute")
    success = metrics(world, "a")["last_success_timestamp_seconds"]
    (world / "a").rmdir()
    world.run("--execute", code=3)
    assert metrics(world, "a")["last_exit_code"] == 3
    assert metrics(world, "a")["last_success_timestamp_seconds"] == success


@pytest.mark.parametrize("has_run", [False, True])
def test_runs_of_another_policy_do_not_hide_that_one_is_overdue(world, has_run):
    update_metrics(configure(world))
    backdate(world, 9 * HOUR)
    if has_run:
        record_run(str(world.state_dir), "b", Run(world.now - 5 * HOUR, 1, True, 0))
    world.run("--execute", "-p", "a")
    late = (world.now - metrics(world, "b")["next_run_timestamp_seconds"]) / HOUR
    assert late == pytest.approx(4.5 if has_run else 8.5, abs=0.51)
    assert metrics(world, "a")["next_run_timestamp_seconds"] > world.now


def test_a_new_schedule_is_not_overdue_and_manual_or_removed_policies_are_never_due(world):
    update_metrics(configure(world))
    backdate(world, 9 * HOUR)
    update_metrics(configure(world, schedule="*/5 * * * *"))
    assert metrics(world, "a")["next_run_timestamp_seconds"] > world.now
    update_metrics(configure(world, "a", schedule="manual"))
    assert metrics(world, "a") == {"last_success_timestamp_seconds": 0, "problem": 0}
    assert metrics(world, "b") == {}


@pytest.mark.parametrize("path", ["precious", "precious/sweeper.prom", "fifo.prom", "link.prom", "b"])
def test_a_bad_metrics_file_only_warns_and_replaces_nothing(world, path):
    configure(world, settings=f'metrics_file = "@/{path}"')
    world.file("precious", content=b"data")
    world.link("link.prom", "precious")
    os.mkfifo(world / "fifo.prom")
    assert "WARNING: the metrics are not updated" in world.run("--execute", "-p", "a").out
    assert (world.names("a"), world.names("b"), (world / "precious").read_text()) == ([], ["old"], "data")
    assert (world / "fifo.prom").is_fifo()
    assert (world / "link.prom").is_symlink()


@pytest.mark.parametrize("mode", ["--execute", "--record"])
@pytest.mark.parametrize("slip", ['max_agee = "1d"', "[policy.oops"])
def test_a_broken_config_is_reported_until_it_is_mended(world, slip, mode):
    configure(world)
    world.run(mode)
    before = text(world)
    world.config_file.write_text(world.config_file.read_text() + slip)
    world.run(code=2)
    assert text(world) == before
    world.run(mode, code=2)
    assert text(world) == before.replace("\nsweeper_config_ok 1", "\nsweeper_config_ok 0") != before
    configure(world)
    world.run(mode)
    assert metrics(world)["config_ok"] == 1


def test_a_config_that_never_loaded_is_reported_from_a_drop_in(world, promtool):
    world.config("[policy.oops")
    world.file("etc/conf.d/metrics.toml", content=b"[settings]\nmetrics_file = '../../metrics/sweeper.prom' # here")
    (world / "etc/conf.d/metrics.toml").chmod(0o644)
    world.run("--execute", code=2)
    assert metrics(world) == {"config_ok": 0}
    promtool("check", "metrics", input=text(world))


def test_a_run_on_a_config_loaded_earlier_does_not_call_the_file_sound(world):
    config = configure(world)
    update_metrics(config, False)
    sweep(config, ["a"], Options(record=True))
    assert (metrics(world)["config_ok"], metrics(world, "a")["last_exit_code"]) == (0, 0)


@pytest.mark.root
def test_a_config_that_others_can_write_makes_root_create_nothing(world):
    config = configure(world)
    world.config_file.chmod(0o666)
    before = world.snapshot()
    assert "WARNING: this run is not recorded" in world.run("--record").out
    world.run("--execute", code=2)
    assert world.snapshot() == before
    update_metrics(config)
    world.run("--execute", code=2)
    assert metrics(world)["config_ok"] == 0


@pytest.mark.parametrize(("stop_after", "updates"), [(None, 12), (4, 2)])
def test_many_policies_share_updates_and_the_last_has_every_run(world, monkeypatch, stop_after, updates):
    config = configure(world, names := [f"p{number}" for number in range(34)])
    written, done, options = [], [], Options(record=True)
    monkeypatch.setattr(*seams.updating_metrics.place, lambda *given: written.append(1) or update_metrics(*given))

    def record(*given):
        done.append(given[1])
        if len(done) == stop_after:
            options.stop.request()
        return record_run(*given)

    monkeypatch.setattr(*seams.recording_run.place, record)
    sweep(config, names, options)
    assert (len(written), done) == (updates, names[:stop_after])
    assert re.findall(r'^sweeper_last_exit_code{policy="(\w+)"} 0$', text(world), re.M) == done
