"""The Ansible role, run by ansible-playbook against the booted container."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.container.machine import CONFIG, YEARLY
from tests.packaging.hosts import add_builds, armed_files, fire_timer
from tests.packaging.tools import run, tool_set
from tests.support.world import REPO

BUILDS = {"root": "/srv/builds", "max_age": "7d", "min_keep": 1, "schedule": YEARLY}
ODD = {"root": ["/srv/odd"], "max_age": "1d", "missing_ok": True, "exclude": ['a "b" \\[ü\\] 🧹', "#'x = 1"]}


@pytest.fixture
def ansible(tmp_path):
    """Runs one of Ansible's programs in a copy of packaging/ansible, which lies as in a checkout."""
    programs = tool_set("ansible") / "bin"
    directory = shutil.copytree(REPO / "packaging/ansible", tmp_path / "packaging/ansible")
    env = {
        "PATH": f"{programs}:/usr/bin:/bin",
        "HOME": str(tmp_path),
        "LANG": "C.UTF-8",
        "ANSIBLE_CONNECTION_PLUGINS": str(Path(__file__).with_name("connection_plugins")),
        "ANSIBLE_PIPELINING": "true",
    }
    return lambda program, *arguments, **options: run(programs / program, *arguments, env=env, cwd=directory, **options)


@pytest.fixture
def play(ansible, machine, deb, tmp_path):
    """Runs the shipped playbook, and returns the tasks that changed something, and the output."""
    shutil.copytree(tool_set("debian") / "for-container", machine.disk / "srv/debs")
    machine.sh("dpkg --install /srv/debs/*.deb")
    (tmp_path / "dist").mkdir()
    shutil.copy(deb, tmp_path / "dist")
    host = {"ansible_host": str(machine.pid), "ansible_connection": "nsenter", "ansible_become_method": "su"}
    host |= {"ansible_python_interpreter": "/usr/bin/python3", "ansible_user": "root"}

    def play(*options, code=0, **variables):
        own = {f"sweeper_{name}": value for name, value in variables.items()}
        inventory = tmp_path / "hosts.json"
        inventory.write_text(json.dumps({"all": {"hosts": {"web1": host | own}}}, ensure_ascii=False))
        out = ansible("ansible-playbook", "--inventory", inventory, "playbook.yml", *options, code=code).out
        tasks = [task for task in out.split("TASK [sweeper : ")[1:] if re.search("^changed: ", task, re.M)]
        return [task.partition("]")[0] for task in tasks], out

    return play


def test_ansible_lint_passes(ansible):
    linted = ansible("ansible-lint", "--offline", "--strict", "--profile=production", "--nocolor", ".")
    assert re.search(r"Passed: 0 failure\(s\), 0 warning\(s\) in ([6-9]|\d\d) files", linted.err), linted.err


@pytest.mark.root
def test_the_role_installs_configures_and_arms(play, machine, tmp_path):
    add_builds(machine, 1, 9)
    policies = {"builds": BUILDS, "odd": ODD}
    wanted = {"policies": policies, "footprint": {"paths": {"all builds": "/srv/builds"}}}
    wanted |= {"secrets": {"notify": "json://127.0.0.1:9/hush"}, "settings": {"notify": {"file": "notify.secret"}}}
    would_arm = "Tell whether the arming would change"

    assert play("--check", **wanted)[0] == ["Copy the package", "Write the secrets", "Write the config", would_arm]
    assert machine.sh("find /etc /usr/bin /var/cache -name '*sweeper*'").out == ""

    changed, out = play("--diff", "-v", **wanted)
    assert len(changed) == 5 and "hush" not in out
    assert machine.sh("cd /etc/sweeper; stat -c %a *.secret; cat *.secret").out == "600\njson://127.0.0.1:9/hush"
    written = tomllib.loads(machine.sh(f"cat {CONFIG}").out)
    assert written == {
        "version": 1,
        "settings": wanted["settings"],
        "defaults": {"on_change": "confirm"},
        "footprint": wanted["footprint"],
        "policy": policies,
    }
    fire_timer(machine)
    assert "mode=--dry-run" in machine.journal() and machine.disk.names("srv/builds") == ["1d", "9d"]

    before = armed_files(machine), machine.disk.snapshot("etc/sweeper")
    assert play(**wanted)[0] == []
    assert play("--check", **wanted, execute="no")[0] == []
    assert play("--check", **wanted, execute=True)[0] == [would_arm]
    assert (armed_files(machine), machine.disk.snapshot("etc/sweeper")) == before

    assert play(**wanted, execute=True)[0] == ["Arm or disarm"]
    fire_timer(machine)
    assert machine.disk.names("srv/builds") == ["1d"] and machine.deleted() == ["/srv/builds/9d"]

    before = armed_files(machine), machine.sh(f"cat {CONFIG}").out
    changed, out = play(policies={"builds": {**BUILDS, "max_age": 7}}, execute=True, code=2)
    assert changed == [] and "policy.builds.max_age" in out
    machine.write("/etc/sweeper/conf.d/own.toml", '[policy.logs]\nroot = "/srv/logs"\nmax_age = "1d"\n')
    changed, out = play(policies={"logs": BUILDS}, execute=True, code=2)
    assert changed == ["Write the config", "Put the earlier config back"] and "own.toml" in out
    assert (armed_files(machine), machine.sh(f"cat {CONFIG}").out) == before

    shown = re.search(r"```yaml\n(sweeper_.*?)```", (REPO / "docs/guides/fleet.md").read_text(), re.S)[1]
    (tmp_path / "shown.yml").write_text(shown)
    assert "armed runs no longer delete" in play(f"--extra-vars=@{tmp_path}/shown.yml")[1]

    # With no package file, apt is asked for the name.
    assert play("--extra-vars=sweeper_deb=", way="none")[0] == ["Write the config", "Arm or disarm"]
    assert armed_files(machine) == ""


@pytest.mark.root
def test_a_url_in_the_config_is_neither_shown_nor_readable_by_others(play, machine):
    add_builds(machine, 1)
    in_policy = {"policies": {"builds": {**BUILDS, "ping_url": "http://127.0.0.1:9/hush"}}}
    in_settings = {"policies": {"builds": BUILDS}, "settings": {"notify": ["json://127.0.0.1:9/hush"]}}
    for wanted, mode in ((in_policy, "600"), (in_settings, "600"), ({"policies": {"builds": BUILDS}}, "644")):
        assert "hush" not in play("--diff", "-v", way="none", **wanted)[1]
        assert machine.sh(f"stat -c %a {CONFIG}").out == f"{mode}\n"
        assert machine.sh("find /etc/sweeper -type f -perm /044 -exec grep -l hush {} ';'").out == ""
    assert '+max_age = "9d"' in play("--diff", way="none", policies={"builds": {**BUILDS, "max_age": "9d"}})[1]
