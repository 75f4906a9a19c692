"""What the generated sandbox refuses, and what must still work inside it."""

import json
import re

import pytest

from tests.container.machine import CONFIG, USER, YEARLY, unexpected
from tests.support.world import DAY, targets

PYTHON = "/opt/sweeper/current/bin/python"
KEYS = f'max_age = "1d"\nschedule = "{YEARLY}"\n'


def hold(machine, name, statement):
    ready = "from sweeper.daemon.notify import notify; notify('READY=1')"
    code = f"import os, socket, time; {statement}; {ready}; time.sleep(600)"
    machine.run("systemd-run", f"--unit=holder-{name}", "--service-type=notify", f"--uid={USER}", PYTHON, "-c", code)


def in_sandbox(machine, policy, code):
    """Runs Python in place of the policy's run, and returns what it prints."""
    machine.write("/srv/probe.py", code)
    machine.write(
        "/srv/probe.conf", f"[Service]\nExecStart=\nExecStart={PYTHON} /srv/probe.py\nStandardOutput=file:/srv/out"
    )
    machine.sh(f"install -D -m 644 /srv/probe.conf /run/systemd/system/sweeper@{policy}.service.d/probe.conf")
    machine.sh("systemctl daemon-reload")
    machine.start_run(policy)
    return (machine.disk / "srv/out").read_text()


def exposure(machine, unit):
    score = re.search(r"Overall exposure level .*: ([0-9.]+)", machine.sh(f"systemd-analyze security {unit}").out)[1]
    print(f"{unit}: {score}")  # shown by pytest -s
    return float(score)


@pytest.mark.parametrize(
    ("way", "unit", "most"), [("daemon", "sweeper.service", 1.7), ("timer", "sweeper@builds.service", 1.6)]
)
def test_exposure_is_low(machine, way, unit, most):
    machine.builds(YEARLY)
    machine.sh(f"sweeper arm {way} --execute")
    assert exposure(machine, unit) <= most
    machine.write(CONFIG, f'[policy.builds]\nkind = "worktrees"\nroot = "/srv/builds"\n{KEYS}')
    machine.sh(f"sweeper arm {way} --execute")
    assert "cap_setuid" in machine.show(unit, "CapabilityBoundingSet")
    assert exposure(machine, unit) <= 2.5


def test_a_write_outside_the_roots_is_refused_and_there_is_no_network(machine):
    machine.builds(YEARLY)
    machine.sh("sweeper arm timer --execute")
    inside = ["/srv/builds", "/var/lib/sweeper", "/var/log/sweeper"]
    outside = ["/srv", "/etc/sweeper", "/var/lib", "/tmp", "/home/app", "/root", "/opt/sweeper", "/run"]
    code = f"""
        import errno, json, os, socket

        def attempt(action, *arguments):
            try:
                action(*arguments)
            except OSError as error:
                return errno.errorcode[error.errno]
            return "done"

        results = {{path: attempt(os.mkdir, path + "/probe") for path in {inside + outside}}}
        results["setuid"] = attempt(os.chmod, "/srv/builds/probe", 0o4755)
        print(json.dumps({{**results, "socket": attempt(socket.socket)}}))
    """
    expected = {**dict.fromkeys(inside, "done"), **dict.fromkeys(outside, "EROFS"), "socket": "EAFNOSUPPORT"}
    assert json.loads(in_sandbox(machine, "builds", code)) == {**expected, "setuid": "EPERM"}


def test_landlock_confines_a_worker_inside_the_sandbox(machine):
    """The state directory is writable in the sandbox, so only Landlock can stop the worker there."""
    builds = machine.builds(YEARLY)
    machine.sh("sweeper arm timer --execute; touch /var/lib/sweeper/sentinel")
    code = """
        import os, sys
        from sweeper.cli.main import main
        from sweeper.stores.files.removal import Removal

        def stray(removal, run=Removal.run):
            try:
                os.unlink("/var/lib/sweeper/sentinel")
            except PermissionError:
                print("refused", flush=True)
            return run(removal)

        Removal.run = stray
        sys.argv[1:] = ["--execute", "--quiet"]
        main()
    """
    assert "refused" in in_sandbox(machine, "builds", code)
    assert (machine.disk / "var/lib/sweeper/sentinel").exists()
    assert machine.remaining_builds() == sorted(builds[:62])


@pytest.mark.parametrize("way", ["daemon", "timer"])
def test_what_another_user_holds_is_skipped(machine, way):
    builds = machine.builds(YEARLY)
    opened, listening, working = builds[70], builds[80], builds[90]
    machine.sh("chown -R app: /srv/builds; chmod 700 /srv/builds/*")
    mapped = builds[100]
    mapping = f"mmap.mmap(file := os.open('{mapped}/app.bin', os.O_RDWR), 0); os.closerange(file, file + 9)"
    hold(machine, "map", f"import mmap; mapping = {mapping}")
    hold(machine, "file", f"file = open('{opened}/lib/core.so')")
    hold(machine, "socket", f"server = socket.socket(socket.AF_UNIX); server.bind('{listening}/s'); server.listen()")
    hold(machine, "cwd", f"os.chdir('{working}/lib')")
    machine.disk.age(listening[1:], 30 * DAY)
    machine.write("/var/lib/sweeper/daemon.json", json.dumps({"version": 1, "since": {"builds": 0}}))
    machine.sh(f"sweeper arm {way} --execute")
    if way == "timer":
        machine.start_run("builds")
    machine.wait_for(lambda: "[builds] Done." in machine.audit())
    assert sorted(targets(machine.audit(), "SKIPPED (in-use: pid")) == sorted([opened, listening, working, mapped])
    assert machine.remaining_builds() == sorted([*builds[:62], opened, listening, working, mapped])
    assert not unexpected(machine.audit())


def test_read_only_and_sticky_directories_in_a_home_are_swept(machine):
    machine.disk.tree("home/app/cache/old", 9 * DAY, files=("mod/a/file", "shared/file"))
    machine.disk.tree("home/app/cache/new")
    machine.sh("""
        cd /home/app; chown -R app: .; chmod 700 .; chmod 1777 cache cache/old/shared
        chmod -R a-w cache/old/mod; chmod g+s cache/old/mod
    """)
    machine.write(CONFIG, f'[policy.cache]\nroot = "/home/app/cache"\n{KEYS}')
    machine.sh("sweeper arm timer --execute")
    machine.start_run("cache")
    assert machine.disk.names("home/app/cache") == ["new"]


def test_a_set_group_id_directory_is_trashed_slowly_and_a_mapped_file_stays(machine):
    machine.disk.tree("srv/shared/team/old", 9 * DAY)
    machine.disk.file("srv/shared/team/mapped", 9 * DAY)
    machine.sh("chown -R app: /srv/shared; find /srv/shared -type d -exec chmod 2775 {} +")
    mapping = "ctypes.CDLL(None).mmap(None, 1, 1, 1, f := os.open('/srv/shared/team/mapped', 0), 0)"
    hold(machine, "mapped", f"import ctypes; {mapping}; os.close(f)")
    slowly = 'match = "*/*"\nmin_keep = 0\ntrash = "0.001s"\nmax_rate = "50/s"\ntimeout = "1h"\njitter = "1h"\n'
    machine.write(CONFIG, f'[policy.shared]\nroot = "/srv/shared"\n{KEYS}{slowly}')
    machine.sh("sweeper arm timer --execute")
    assert machine.show("sweeper@shared", "RestrictSUIDSGID") == "yes"
    for _ in range(2):
        machine.start_run("shared")
    assert machine.disk.files("srv/shared/team") == ["mapped"]
    assert not any(name.endswith("app.bin") for name in machine.disk.files("srv/shared"))


def test_the_sandboxes_own_binds_hold_no_item(machine):
    for path in ("srv/data/old/inner/old", "srv/data/new/inner/old"):
        machine.disk.tree(path)
    machine.disk.age("srv/data/old", 9 * DAY)
    inner = f'[policy.inner]\nroot = "/srv/data/old/inner"\nmissing_ok = true\n{KEYS}'
    machine.write(CONFIG, f'[policy.outer]\nroot = "/srv/data"\n{KEYS}{inner}')
    machine.write("/var/lib/sweeper/daemon.json", json.dumps({"version": 1, "since": {"outer": 0}}))
    machine.sh("sweeper arm daemon --execute")
    machine.wait_for(lambda: "[outer] Done." in machine.audit())
    assert machine.disk.names("srv/data") == ["new"]


def test_directories_that_are_missing_when_it_is_armed(machine):
    settings = '[settings]\nstate_dir = "/srv/own/state"\naudit_log = "/srv/own/log/audit.log"\n'
    machine.write(CONFIG, f'{settings}[policy.late]\nroot = "/late/data"\n{KEYS}')
    machine.sh("sweeper arm timer --execute")
    machine.start_run("late", code=1)
    assert "[late] ABORT (root)" in (machine.disk / "srv/own/log/audit.log").read_text()
    machine.disk.file("late/data/old", 9 * DAY)
    machine.disk.file("late/data/new")
    machine.start_run("late")
    assert machine.disk.names("late/data") == ["new"]


ODD = """a b%h%%$HOME${X}'"\\%\\\\n;`touch PWNED`$(touch PWNED)#é\\"""


@pytest.mark.parametrize("way", ["daemon", "timer", "cron"])
def test_odd_names_stay_text(machine, way):
    """In the config's own path, in the roots, and in a variable that the armed run's environment lacks."""
    roots = [f"srv/{ODD}/data", f"srv/variable {ODD}", "srv/lines/a\nb", "home/app/tilde"]
    for root in roots:
        machine.disk.file(f"{root}/old", 9 * DAY)
        machine.disk.file(f"{root}/new")
    config = f"/srv/{ODD}/{ODD}.toml"
    machine.write(
        config,
        f"""
        [settings]
        state_dir = "state"
        [policy.odd-one.x]
        root = ["data", "${{PLACE}}", "/srv/lines/a\\nb", "~/tilde"]
        max_age = "1d"
        schedule = "{"* * * * *" if way == "cron" else YEARLY}"
        """.replace("odd-one.x", '"odd-one.x"'),
    )
    machine.write(f"/srv/{ODD}/state/daemon.json", json.dumps({"version": 1, "since": {"odd-one.x": 0}}))
    env = {"PLACE": "/" + roots[1], "HOME": "/home/app"}
    machine.run("sweeper", "arm", way, "--execute", "--config", config, env=env)
    if way == "timer":
        machine.start_run("odd-one.x")
    machine.wait_for(lambda: "[odd-one.x] Done." in machine.audit())
    assert machine.deleted() == sorted(f"/{root}/old" for root in roots)
    assert [machine.disk.names(root) for root in roots] == [["new"]] * len(roots)
    assert machine.sh("find / -xdev -name PWNED").out == ""
    machine.run("sweeper", "check", "--config", config, env=env)


@pytest.mark.parametrize(
    ("top", "glob"), [("/home", "/home/*"), ("/root", "/root/*"), ("/run/user", "/run/user/*"), ("/run", "/run/us*/*")]
)
def test_a_glob_over_homes_is_swept_and_other_homes_stay_read_only(machine, top, glob):
    cache = glob.replace("us*", "user").replace("*", "someone") + "/.cache/x"
    machine.sh(f"mkdir -p {cache} /run/user; cd {cache}; touch new; touch -d '9 days ago' old")
    machine.write(CONFIG, f'[policy.cache]\nroot = "{glob}/.cache/x"\n{KEYS}')
    machine.sh("sweeper arm timer --execute; sweeper check")
    machine.start_run("cache")
    assert machine.sh(f"ls {cache}; rm -r {cache.removesuffix('/.cache/x')}").out == "new\n"
    code = "import os; print(*(p for p in ('/home', '/root', '/run', '/run/user', '/srv') if os.access(p, os.W_OK)))"
    assert in_sandbox(machine, "cache", code).split() == ([top, "/run/user"] if top == "/run" else [top])


@pytest.mark.parametrize("way", ["daemon", "timer"])
def test_the_journal_gets_every_line_when_it_is_the_audit_log(machine, way):
    paths = [f"/srv/many/{number:05}" for number in range(60_000)]
    for path in paths:
        machine.disk.file(path[1:], 9 * DAY, b"")
    machine.disk.file("srv/many/new")
    machine.write(CONFIG, f'[settings]\naudit_log = "-"\n[policy.many]\nroot = "/srv/many"\n{KEYS}')
    machine.write("/var/lib/sweeper/daemon.json", json.dumps({"version": 1, "since": {"many": 0}}))
    machine.sh(f"sweeper arm {way} --execute")
    if way == "timer":
        machine.start_run("many")
    machine.wait_for(lambda: "[many] Done. deleted=60000 " in machine.sh("journalctl -n 20 --output=cat").out)
    assert sorted(targets(machine.journal(), "DELETED")) == paths
    assert machine.disk.names("srv/many") == ["new"]
