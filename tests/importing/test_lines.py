"""Cron and shell syntax, refusals, and the command itself."""

import contextlib
import os
import pwd
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeper.errors import UsageError
from sweeper.importing import render
from sweeper.importing.translate import translate
from tests.support.world import DAY, REPO

OLD = "-type f -mtime +7 -delete"
FIND = f"find /srv/app/logs {OLD}"


def only(text):
    (imported,) = translate(text).imported
    return imported


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        (FIND, "max_age", "8d"),
        (FIND, "min_keep", 0),
        (FIND, "schedule", None),
        ("find /srv/x -type f -mmin +90 -delete", "max_age", "90min"),
        ("find /srv/x -type f -atime +1 -cmin +5 -delete", "age_from", ["atime", "ctime"]),
        ("find /srv/x -type f -mtime +30 -mmin +5 -delete", "max_age", "31d"),
        (f"*/15\t3  * * mon-fri /usr/bin/{FIND} # nightly", "schedule", "*/15 3 * * mon-fri"),
        (f"@weekly root {FIND} >> /var/log/x-$(date +\\%F).log 2>&1", "schedule", "@weekly"),
        (f"@daily root flock -n /run/x.lock -c '{FIND}'", "root", "/srv/app/logs"),
        (f"@daily ionice -c3 nice {FIND} -print 2>&1 | logger -t tidy", "root", "/srv/app/logs"),
        (f"@daily find /srv/100\\% {OLD}", "root", "/srv/100%"),
        (f"find /srv/100% {OLD}", "root", "/srv/100%"),
        (f"find '/srv/$a *' /srv/b\\ c/ {OLD}", "root", ["/srv/$$a \\*", "/srv/b c"]),
        (f"find /srv/*/tmp {OLD}", "root", "/srv/*/tmp"),
        (f"cd /srv; cd app && find logs {OLD}", "root", "/srv/app/logs"),
        (f"@daily root find ~/tmp {OLD}", "root", f"{pwd.getpwnam('root').pw_dir}/tmp"),
        (f"HOME=/srv/me\n@daily find tmp {OLD}", "root", "/srv/me/tmp"),
        ('DIR = "/srv/a b"\nDAYS=3\n@daily find "$DIR" -type f -mtime +$DAYS -delete', "max_age", "4d"),
        (f"find /srv/x \\\n  {OLD}\r\n", "root", "/srv/x"),
        (f"[ -d /srv/app/logs ] && {FIND}", "missing_ok", True),
        (f"\ufeffcd /srv/x\r\nfind . {OLD}\r\n", "root", "/srv/x"),
        (f"# old\rcd /srv/x\rfind . {OLD}\r", "root", "/srv/x"),
        (f"cd /srv/link/../x && find . {OLD}", "root", "/srv/x"),
        ("[ -x /usr/sbin/tmpreaper ] && tmpreaper -f 7d /srv/x", "review", None),
        ("find /srv/x -type f -mtime +7 -exec unlink {} \\;", "review", None),
        ("C /srv/x - - - 1d /usr", "review", None),
        (f"@daily sleep 60; {FIND} && echo done || logger failed", "root", "/srv/app/logs"),
        ("find /srv/x -type f -name '*.tmp' -delete", "max_age", "1h"),
        ("d /srv/x 1777 root root 10d", "schedule", "@daily"),
    ],
)
def test_the_line_is_read_as_cron_and_the_shell_read_it(text, key, value):
    assert only(text).keys.get(key) == value


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"0 3 * * * daemon {FIND}", "ran as daemon"),
        (f"sudo -u no-such-user {FIND}", "no such user"),
        (f"@daily no-such-user /opt/job; {FIND}", "no such user"),
        (f"@daily daemon find /srv/x -user root {OLD}", "other users' files"),
        ("find /srv/x -type f -mtime +7", "only lists"),
        ("@daily find /srv/x -type f -mtime +7 -ls | mail -s old root", "only lists"),
        ("find '/srv/a b' -type f -mtime +7 | xargs rm", "garbles the path"),
        (f"find /srv/x -name *.log {OLD}", "put it in quotes"),
        (f"find logs {OLD}", os.getcwd()),
        (f"D=$HOME/tmp\nfind $D {OLD}", "home directory"),
        (f"flock /run/backup.lock {FIND}", "flock"),
        (f"test -e /srv/mounted && {FIND}", "tests /srv/mounted"),
        (f"test -x /srv/app/logs/run && {FIND}", "tests /srv/app/logs/run"),
        (f"[ -f /usr ] && find /usr/local/x/y {OLD}", "is false"),
        (f"cd /no/such && cd / && {FIND}", "cd to /no/such fails"),
        (f"@daily backup.sh && {FIND}", "only if `backup.sh`"),
        (f"@daily root mountpoint -q /backup && {FIND}", "only if `mountpoint`"),
        (f"GLOBIGNORE=keep; find /srv/x/* {OLD}", "GLOBIGNORE"),
        (f"set -f; find /srv/x/* {OLD}", "`set`"),
        ("find /srv/x -type d -empty -exec rmdir {} +", "a run for each level"),
        ("tmpwatch 1d /srv/x", "read-only"),
        ("d /srv/x - no-such-user - 1d", "does not know"),
    ],
)
def test_what_could_delete_more_is_under_review(text, said):
    imported = only(text)
    assert imported.keys["review"] is True
    assert any(said in reason for reason in imported.notes.reviews)


@pytest.mark.parametrize(("text", "said"), [(f"find /var {OLD}", "root guard"), (f"{FIND}; /opt/job", "also runs job")])
def test_what_cannot_run_or_is_left_out_is_a_warning(text, said):
    assert said in only(text).notes.warnings[0]
    assert "review" not in only(text).keys


def test_a_report_among_other_lines_is_passed_over():
    imported, refused, (report,) = translate(f"@weekly find /srv/app/logs -mtime +3\n@daily {FIND}")
    assert ([each.keys["max_age"] for each in imported], refused, report.reason) == (["8d"], [], "it deletes nothing")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        *((f"find /srv/x {test} {OLD}", test.split()[0]) for test in ("-size 1T", "-uid +1", "-newer b")),
        (f"find /srv/x -regex '.*a' {OLD}", "-regex"),
        (f"find /srv/x -path '*/a/*' {OLD}", "-path"),
        (f"find /srv/x ! -path '/srv/x/a*b' {OLD}", "! -path"),
        (f"find /srv/x -name 'a*' -name '*b' {OLD}", "-name a* together with"),
        (f"find /srv/x \\( -name a -daystart \\) {OLD}", "-daystart in parentheses"),
        (f"find -L /srv/x {OLD}", "-L"),
        (f"find -H /srv/x/* {OLD}", "-H"),
        (f"find /srv/x -maxdepth 0 {OLD}", "depths"),
        (f"find /srv/x -name a -prune -o {OLD}", "-prune with -delete"),
        ("find /srv/x -name x -prune -o -mtime +7 -exec rm {} +", "prune /srv/x itself"),
        ("find /srv/x -type d -name x -prune -mtime +7 -exec rm -r {} +", "prune /srv/x itself"),
        ("find /srv/x -type d -prune -mtime +7 -exec rm -r {} +", "-prune"),
        ("find /srv/x -type d -size +1M -delete", "-size"),
        ("find /srv/x ! -size 2k -delete", "one range"),
        ("find /srv/x -size +2k -size -2k -delete", "nothing can pass"),
        ("find /srv/x -user no-such-user -delete", "not a user"),
        ("find /srv/x -type d -exec rmdir -p {} +", "rmdir -p"),
        ("find /srv/x -type d -mtime +7 -exec rm -f {} +", "no -r"),
        ("find /srv/x -type s -mtime +7 -delete", "-type s"),
        ("find /srv/x -atime +7 -exec rm -r {} +", "-atime"),
        ("find /srv/x -mtime 7 -delete", "-mtime 7"),
        ("find /srv/x -mtime -7 -delete", "-mtime -7"),
        ("find /srv/x ! -mtime +7 -delete", "! -mtime +7"),
        ("find /srv/x -mtime +999999 -delete", "max_age"),
        ("find /srv/x -delete -mtime +7", "no age test"),
        ("find /srv/x -mtime +7 -name a -o -name b -delete", "-mtime"),
        ("find /srv/x -mtime +7 -exec xz {} +", "xz"),
        ("find /srv/x -mtime +7 -exec gzip -k {} +", "gzip -k: a policy can only replace a file"),
        ("find /srv/x -mtime +9 -delete -o -mtime +7 -exec gzip {} +", "a mix"),
        ("find /srv/x -mtime +7 -exec gzip {} \\; -exec rm {}.gz \\;", "after gzip"),
        ("ls -t /srv/x/* | tail -n +3 | xargs gzip", "gzip"),
        ("find /srv/x -mtime +7 -exec test -s {} \\; -delete", "test"),
        ("find /srv/x -mtime +7 -exec rm -i {} +", "rm -i"),
        ("find /srv/x -mtime +7 -exec rm {}.bak \\;", "{}.bak"),
        ("find /srv/x -mtime +7 -exec rm {} ;", "must end with"),
        ("find /srv/x -mtime +7 | head | xargs rm", "| head"),
        ("find /srv/x -mtime +7 -print0 | xargs rm", "-print0"),
        ("find /srv/x -mtime +7 | xargs -p rm", "xargs -p"),
        ("find /srv/x -mtime +7 >list | xargs rm", "redirection"),
        (f"@daily root docker exec app {FIND}", "docker"),
        ("find /srv/x -mtime +7 -exec unlink {} +", "only one"),
        ("find /srv/x -mtime +7 -print0 | xargs -0 unlink", "only one"),
        ("C /srv/x - - - 1d /no/such", "source is missing"),
        ("C /srv/x - - - 1d", "source is missing"),
        ("d /srv/x rwx - - 1d", "mode"),
        (f"[ -d /srv/x ] || {FIND}", "||"),
        (f"[ -d /srv/x ] && exit; {FIND}", "exit"),
        (f"[ ! -d /srv/y ] && {FIND}", "||"),
        (f"[ -n /srv/x ] && {FIND}", "no conditions"),
        (f"if [ -d /srv/y ]; then :; else {FIND}; fi", "else"),
        ("find /srv/x -type f", "deletes nothing"),
        *(
            (f"find /srv/x {test} -delete", "7 days ago")
            for test in ("-newermt '-1 day'", "! -newermt '1 day'", "! -newermt '-1 day ago'", "! -newermt 2026-01-01")
        ),
        ("ls /srv/x/* | tail -n +3 | xargs rm", "without -t"),
        ("find /x -mtime +1 -printf '%T@ %p\\n' | sort -rn | sed 1,2d | cut -d' ' -f2- | xargs rm", "with a count"),
        ("find /x -printf '%T@ %p\\n' | sort -n | sed 1,2d | cut -d' ' -f2- | xargs rm", "keep the newest"),
        (f"*/$N * * * * {FIND}", "schedule"),
        ("ls -lt /srv/x/* | tail -n +3 | xargs rm", "ls -lt"),
        ("ls -tr /srv/x/* | tail -n +3 | xargs rm", "keep the newest"),
        ("ls -t /srv/x/* | tail -n 3 | xargs rm", "keep the newest"),
        ("ls -t /srv/x/* | grep -v keep | tail -n +3 | xargs rm", "grep -v keep"),
        ("ls -tp /srv/x/* | grep -v / | tail -n +3 | xargs rm", "drops every name"),
        ("ls -t /srv/x/* | tail -n +3", "xargs rm"),
        ("ls -t /srv/x | tail -n +3 | xargs rm", "rm looks for them"),
        ("ls -t /srv/x | tail -n +3 | xargs -I{} rm /srv/y/{}", "rm looks for them"),
        ("ls -t /srv/x/* | tail -n +3 > list | xargs rm", "redirection"),
        (f"@reboot {FIND}", "@reboot"),
        (f"61 * * * * {FIND}", "schedule"),
        (f"@daily find /srv/x -name '5%' {OLD}", "%"),
        (f"find $NOT_SET/ {OLD}", "$NOT_SET"),
        (f"find $PATH {OLD}", "$PATH"),
        (f'find "/srv/$(date "+%F")" {OLD}', "$(date"),
        (f"find /srv/{{a,b}} {OLD}", "braces"),
        (f"find '/srv/x {OLD}", "quote"),
        (f"find /srv/\udcff {OLD}", "UTF-8"),
        ("tmpreaper --test 7d /srv/x", "deletes nothing"),
        ("tmpreaper 1w /srv/x", "needs an age"),
        ("tmpreaper -cm 1d /srv/x", "--ctime"),
        ("tmpreaper --protect '../x/a' 1d /srv/x", ".."),
        ("tmpwatch --shred 1d /srv/x", "--shred"),
        ("R /srv/x", "at boot"),
        ("D! /srv/x - - - 1d", "without !"),
        ("d %h/x - - - 1d", "specifier"),
        ("d /srv/x - - - 1fortnight", "the age"),
        ("d /srv/x - - - -\nd /srv/x/ - - - 1d", "second line"),
    ],
)
def test_what_cannot_be_translated_is_refused_by_name(text, named):
    imported, (refused,), _ = translate(text)
    assert imported == []
    assert named in refused.reason


@pytest.mark.parametrize("text", ["", "# find", "MAILTO=ops\n@daily run", "d /run/a 0755 root root -"])
def test_input_without_a_cleanup_line_is_an_error(text):
    with pytest.raises(UsageError, match="no find command"):
        translate(text)


PIECES = [
    *"()!|;&'\"\\$`%*[]{}#=~/.\n\t\x7f\u2028é ",
    "find",
    "/srv/x",
    "-name",
    "-path",
    "-o",
    "-exec",
    "xargs",
    "sudo",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), st.integers(0, 7))
def test_any_text_is_refused_or_gives_toml_that_says_what_was_meant(junk, place):
    lines = (f"{junk} {FIND}", f"{FIND} {junk}", f"find /srv/x{junk} {OLD}", f"find /srv/x -name '{junk}' {OLD}")
    lines += (f"ls -t {junk} | tail -n +2 | xargs rm", f"tmpreaper -f --protect '{junk}' 1 /srv/x{junk}")
    lines += (f"e /srv/x{junk} - - - 1d\nx /srv/x/{junk}", f"{junk}\n{junk}\n{FIND}")
    with contextlib.suppress(UsageError):
        for name, each in render.named(translate(lines[place])[0], None, ()).items():
            assert tomllib.loads(render.toml(name, each)) == {"policy": {name: each.keys}}


def test_the_output_can_be_appended_to_the_starter_config_again_and_again(world):
    world.file("etc/sweeper.toml", content=(REPO / "etc/sweeper.toml").read_bytes().rstrip())
    old = world.file("app/logs/old.log", 8.1 * DAY)
    world.file("app/logs/young.log", 7.9 * DAY)
    for options in ([], [], ["--name", "web.logs"]):
        with open(world.config_file, "ab") as config:
            ran = world.run("import", f"15 3 * * * find {old.parent} {OLD}", *options, stdout=config)
        assert "8 days or more" in ran.err
    policies = world.run("--json").json()["policies"]
    assert list(policies) == ["logs", "logs-2", "web.logs"]
    assert [item["path"] for item in policies["logs"]["items"]] == [str(old)]
    assert "already has" in world.run("import", FIND, "--name", "logs", code=2).err


def test_the_line_is_never_run(world):
    world.file("data/old", 30 * DAY)
    before = world.snapshot()
    world.run("import", f"find {world / 'data'} {OLD} > {world / 'out'}")
    world.run("import", "--", "find", world / "data", "-mtime", "+7", "-exec", "rm", "{}", ";")
    assert world.run("import", f"find $(touch {world / 'ran'}) {OLD}", code=2).out == ""
    assert world.snapshot() == before


def test_a_policy_under_review_says_why_exits_2_and_deletes_nothing(world):
    world.file("data/old", 30 * DAY)
    ran = world.run("import", "--quiet", f"find {world / 'data'} -type f -mtime +7", code=2)
    assert "\n# REVIEW: The line only lists" in ran.out
    assert ran.err.startswith("sweeper: data has review = true") and ran.err.count("\n") == 1
    world.config(ran.out)
    world.run("--execute")
    assert world.names() == ["old"]


def test_the_user_of_a_crontab_can_be_given(world):
    ran = world.run("import", "-", "--user", "root", "--json", answer=f"@daily find ~/tmp/x {OLD}")
    assert ran.json()["policies"]["x"]["keys"]["root"] == f"{pwd.getpwnam('root').pw_dir}/tmp/x"


SECRETS = [
    f"0 2 * * * mysqldump -uroot -phunter2 app > /srv/app/logs/a.sql && {FIND}",
    f"0 2 * * * root TOKEN=hunter2 nice {FIND} 2>&1 | mail -s hunter2 ops # hunter2",
    f"0 2 * * * {FIND} && curl https://example.org/ping/hunter2",
    f"0 2 * * * job --key hunter2 || {FIND}",
    f"0 2 mysqldump -u -phunter2 && {FIND}",
    f"@daily env KEY=hunter2 sh -c 'job hunter2; {FIND}'",
    f"@daily job --key 'hunter2; {FIND}",
    f'@daily [ "$(job hunter2)" = hunter2 ] && {FIND}',
    "@daily find /srv/x -mtime +7 -exec gpg --passphrase hunter2 {} \\; -delete",
    "@daily find /srv/x -mtime +7 | xargs curl -u me:hunter2 -T",
    "@daily ls -t /srv/x/* | job hunter2 | xargs rm",
    f"@daily find $(job --key hunter2) {OLD}",
    f"@daily find sftp://me:hunter2@127.0.0.1/x {OLD}",
    f"@daily ssh -o Key=hunter2 host {FIND}",
    f"PGPASSWORD=hunter2 psql\nKEY=$(job hunter2)\nif mysql -phunter2; then\n{FIND}\nfi\nexec job hunter2\n{FIND}",
    "d /srv/x - - - 1d hunter2\nf /srv/key - - - - hunter2\nr /srv/y - - - - hunter2",
]


@pytest.mark.parametrize("text", SECRETS)
def test_only_the_cleanup_command_is_repeated(text):
    assert "hunter2" not in repr(translate(text))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"/var/log/a/*.log\n{{\n  weekly\n  rotate 4\n  postrotate\n    {FIND}\n  endscript\n}}", "logrotate"),
        ("/var/log/a.log /var/log/b.log { size 1M rotate 7 }", "logrotate"),
        (f"---\n- name: Tidy\n  ansible.builtin.cron:\n    job: {FIND}", "Ansible"),
    ],
)
def test_a_file_of_another_tool_is_named(text, named):
    with pytest.raises(UsageError, match=f"this is an? {named} file"):
        translate(text)


def test_a_line_that_cannot_be_translated_becomes_a_comment_and_stops_no_other(world):
    crontab = f"# m h\nMAILTO=ops\n@hourly /opt/find-orphans.sh\n@daily {FIND}\n@weekly find /srv/tmp {OLD}\n"
    ran = world.run("import", "-", "--json", answer=crontab)
    schedules = {name: each["keys"]["schedule"] for name, each in ran.json()["policies"].items()}
    assert (ran.json()["schema"], schedules) == (1, {"logs": "@daily", "tmp": "@weekly"})
    assert "passed over, as it has no find: @hourly /opt/find-orphans.sh" in ran.err
    bad = "@daily find /srv/y -perm 600 -name '\x1b' -delete"
    ran = world.run("import", "-", answer=f"{bad}\n{crontab}", code=2)
    assert list(tomllib.loads(ran.out)["policy"]) == ["logs", "tmp"]
    assert "\n# NOT IMPORTED: @daily find /srv/y" in ran.out
    assert "in: @daily find /srv/y" in ran.err
    (left,) = world.run("import", "-", "--json", answer=f"{crontab}{bad}", code=2).json()["not_imported"]
    assert "-perm" in left["reason"]


@pytest.mark.parametrize(
    "text",
    [
        f'DIR=/srv/data\nDIR=/srv/data/old stuff\n@daily find "$DIR" {OLD}',
        f"HOME=/srv/my home\n@daily find tmp {OLD}",
        f"DIR=/srv/data\nDIR=/srv/data/a; find $DIR {OLD}\nfind $DIR {OLD}",
    ],
)
def test_a_variable_that_was_set_again_does_not_keep_its_old_value(text):
    assert translate(text).refused[-1].reason.startswith("cannot translate")
    assert not any(each.keys["root"] == "/srv/data" for each in translate(text).imported)


def test_a_missing_directory_is_not_taken_to_have_no_spared_files(world):
    said = world.run("import", f"tmpreaper 7d {world / 'missing'}", code=2).err
    assert "cannot be searched" in said
