"""install.sh, offline, as root."""

import re
import zipfile

import pytest

from tests.container.machine import CONFIG, YEARLY
from tests.support.world import DAY, REPO

INSTALL = "/root/install.sh --wheels /root/wheels"
MANUAL = [
    "/usr/local/share/bash-completion/completions/sweeper",
    "/usr/local/share/fish/vendor_completions.d/sweeper.fish",
    "/usr/local/share/man/man1/sweeper.1",
    "/usr/local/share/zsh/site-functions/_sweeper",
]


def other_wheels(machine, module, addition):
    """Wheels of a release in which one module has more code."""
    machine.sh("cp -r /root/wheels /srv/wheels")
    (wheel,) = (machine.disk / "srv/wheels").glob("sweeper_daemon-*.whl")
    with zipfile.ZipFile(wheel) as old:
        members = {name: old.read(name) for name in old.namelist()}
    members[module] += addition.encode()
    with zipfile.ZipFile(wheel, "w") as new:
        for name, content in members.items():
            new.writestr(name, content)
    return "/root/install.sh --wheels /srv/wheels"


def installation(machine):
    return machine.sh("readlink /opt/sweeper/current; ls /opt/sweeper/releases; sweeper --version").out


def test_a_fresh_install_is_tight_and_arms_nothing(machine):
    machine.sh("/root/install.sh --uninstall; rm -rf /etc/sweeper /var/log/sweeper /var/lib/sweeper")
    assert "sweeper arm timer --execute" in machine.sh(f"umask 000; {INSTALL}").out
    places = "/opt/sweeper /etc/sweeper /var/log/sweeper /var/lib/sweeper"
    assert machine.sh(f"find {places} {' '.join(MANUAL)} ! -type l \\( ! -user root -o -perm /022 \\)").out == ""
    assert machine.sh("stat -c %a /var/log/sweeper /var/lib/sweeper").out == "750\n750\n"
    assert machine.sh("find /etc -name 'sweeper*'").out.split() == ["/etc/sweeper", CONFIG]
    assert machine.sh("sweeper check --json").json()["policies"] == {}
    assert machine.sh("runuser -u app -- sweeper --version").out.startswith("sweeper ")


def test_an_upgrade_keeps_the_extras(machine):
    machine.sh("/root/install.sh --uninstall")
    assert "there is no extra notfy" in machine.sh(f"{INSTALL} --extras notfy", code=2).err
    machine.sh(f"{INSTALL} --extras Notify")
    machine.sh(other_wheels(machine, "sweeper/_version.py", '__version__ = "99.0"\n'))
    machine.sh("/opt/sweeper/current/bin/python -c 'import apprise, sweeper; assert sweeper.__version__ == \"99.0\"'")


def test_the_readmes_commands_work_on_a_bare_machine(machine):
    commands = re.search(r"```sh\n(.*?)```", (REPO / "README.md").read_text(), re.S)[1]
    machine.sh("/root/install.sh --uninstall; rm -rf /etc/sweeper /srv/builds")
    machine.sh(f"bash -e <<'END'\n{commands.replace('sudo ', '').replace('./install.sh', INSTALL)}END")
    machine.start_run("builds")
    assert [name for name in machine.disk.names("srv/builds") if name[0] != "."] == ["build-2", "build-3"]
    machine.sh("sweeper status --check")


def test_the_manual_turns_a_cron_line_into_an_armed_and_monitored_policy(machine):
    commands = re.search(r"```sh\n(.*?)```", (REPO / "docs/reference/import.md").read_text(), re.S)[1]
    machine.sh("/root/install.sh --uninstall; rm -rf /etc/sweeper; mkdir -p /var/lib/prometheus/node-exporter")
    for days in (1, 7.5, 8.5):
        machine.disk.tree(f"srv/builds/{days}", days * DAY)
    ran = machine.sh(commands.replace("sudo ", "").replace("./install.sh", INSTALL))
    assert ran.targets("DRY-RUN would delete") == ["/srv/builds/8.5"] and len(commands.splitlines()) == 5
    assert machine.show("sweeper@builds.timer", "ActiveState") == "active"
    machine.start_run("builds")
    assert machine.disk.names("srv/builds") == ["1", "7.5"] and machine.deleted() == ["/srv/builds/8.5"]
    metrics = machine.sh("cat /var/lib/prometheus/node-exporter/sweeper.prom").out
    assert 'sweeper_last_deleted_items{policy="builds"} 1\n' in metrics
    machine.sh("sweeper status --check; rm -r /var/lib/prometheus")


def test_installing_again_changes_nothing(machine):
    machine.builds(YEARLY)
    machine.sh("mkdir -p /etc/sweeper/conf.d; sweeper arm daemon")
    before = (installation(machine), machine.disk.snapshot("etc/sweeper"), machine.show("sweeper", "MainPID"))
    assert "already installed" in machine.sh(INSTALL).out
    assert (installation(machine), machine.disk.snapshot("etc/sweeper"), machine.show("sweeper", "MainPID")) == before


def test_an_upgrade_restarts_the_daemon_and_needs_no_arming(machine):
    machine.builds(YEARLY)
    machine.sh("sweeper arm daemon")
    machine.sh(other_wheels(machine, "sweeper/_version.py", '__version__ = "99.0"\n'))
    assert machine.sh("sweeper --version").out == "sweeper 99.0\n"
    machine.wait_for(lambda: "daemon 99.0 started" in machine.journal())
    machine.sh("sweeper check")
    machine.sh(INSTALL)
    assert len(machine.disk.names("opt/sweeper/releases")) == 2


@pytest.mark.parametrize(
    ("module", "addition", "complaint"),
    [
        (None, None, "pip failed"),
        ("sweeper/cli/main.py", "raise ImportError\n", "does not start"),
        ("sweeper/config/limits.py", "POLICIES = 0\n", "which the old one accepts"),
        ("sweeper/daemon/service.py", "import sys\nassert 'daemon' not in sys.argv\n", "the old one is back"),
    ],
)
def test_a_failed_upgrade_leaves_the_old_version_working(machine, module, addition, complaint):
    machine.builds(YEARLY)
    machine.sh("sweeper arm daemon")
    before = installation(machine)
    upgrade = other_wheels(machine, module or "sweeper/_version.py", addition or "")
    if module is None:
        machine.sh("rm /srv/wheels/pydantic_core-*")
    assert complaint in machine.sh(upgrade, code=1).err
    assert installation(machine) == before
    assert machine.show("sweeper", "ActiveState") == "active"
    assert machine.sh("sweeper").footer == "Done. deleted=79 skipped=0 mode=--dry-run"


@pytest.mark.parametrize(("way", "first"), [("daemon", "true"), ("timer", "sweeper disarm"), ("cron", "true")])
def test_uninstalling_leaves_only_config_logs_and_state(machine, way, first):
    machine.builds(YEARLY)
    machine.sh(f"sweeper arm {way} --execute; sweeper --execute; {first}; /root/install.sh --uninstall")
    left = machine.sh("find /etc /opt /usr /var -name '*sweeper*' -prune").out.split()
    assert sorted(left) == ["/etc/sweeper", "/var/lib/sweeper", "/var/log/sweeper"]
    assert machine.sh("systemctl list-units --all --no-legend 'sweeper*'").out == ""
    assert len(machine.deleted()) == 79
    assert "[policy.builds]" in machine.sh(f"cat {CONFIG}").out
    assert "not installed" in machine.sh("/root/install.sh --uninstall").out


def test_an_ordinary_user_is_told_to_use_sudo(machine):
    machine.builds(YEARLY)
    machine.sh("cp /root/install.sh /srv")
    for command in ("/srv/install.sh", f"sweeper arm timer -c {CONFIG}"):
        assert "sudo" in machine.sh(f"runuser -u app -- {command}", code=1).err


@pytest.mark.parametrize("link", ["ln -s", "ln"])
def test_busybox_crond_is_refused_because_it_never_reads_cron_d(machine, link):
    machine.builds(YEARLY)
    machine.sh("sweeper arm cron; sweeper check")
    machine.sh(f"mv /usr/sbin/cron /srv/cron; {link} $(command -v busybox) /usr/sbin/crond")
    try:
        assert "never reads /etc/cron.d" in machine.sh("sweeper check", code=1).out
        machine.sh("sweeper disarm")
        assert "never reads /etc/cron.d" in machine.sh("sweeper arm cron", code=1).err
        assert not (machine.disk / "etc/cron.d/sweeper").exists()
    finally:
        machine.sh("mv /srv/cron /usr/sbin/cron; rm /usr/sbin/crond")
