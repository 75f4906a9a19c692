"""Variables, directories and conditions that a script or a crontab gives to its cleanup lines."""

from functools import partial

import pytest

from sweeper.importing.translate import translate
from tests.importing.trees import compare, grow

OLD = "-type f -mtime +7 -delete"
FIND = f'find "$D" {OLD}'


def test_a_script_and_its_policies_delete_the_same(world):
    script = """#!/bin/bash
set -u
export BASE="@"   # it's here
readonly LOGS=$BASE/sub
WEEKS=1
STAMP=$(date +%F)
log() {
    echo "$STAMP $*"
}
cat <<EOF
LOGS=$BASE
find $BASE -delete
EOF
log "find the old ones, LOGS=$LOGS, and
rm them"
if [ -d "$LOGS" ]; then
    find "$LOGS" -type f \\
        -mtime +$((WEEKS * 7)) -print0 |
        xargs -0 rm
fi
[ -d "$BASE/absent" ] && find "$BASE/absent" -type f -mtime +1 -delete
cd "$BASE/keep" || exit 1
COUNT=$(find . -type f ! -newermt '5 days ago' -delete -print | wc -l)
LEFT=$(find "$BASE" -type f -mtime +1 | wc -l)
"""
    by_tool, by_policy, notes = compare(world, script, partial(grow, world, 3))
    assert by_policy == by_tool
    assert {path.split("/")[1] for path in by_policy} == {"sub", "keep"}
    assert notes.reviews == []


@pytest.mark.parametrize(
    "between",
    [
        "D=$(pwd)",
        "D+=/sub",
        "D=/srv/b; run",
        "true && D=/srv/b",
        "read -r D",
        "unset D",
        "for D in a b; do :; done",
        ". /etc/default/app",
        "eval $SETTINGS",
        "if run; then\nD=/srv/b\nfi",
        "if [ -d /srv/b ]; then\nD=/srv/b\nfi",
        "case $1 in\n*) D=/srv/b ;;\nesac",
        "f() {\nD=/srv/b\n}\nD=/srv/c\nf",
        "function f {\nD=/srv/b\n}\nD=/srv/c\nf",
    ],
)
def test_a_variable_that_may_have_changed_is_asked_for(between):
    script = f"D=/srv/a\n{between}\n{FIND}"
    imported, (refused,), _ = translate(script)
    assert (imported, "--var D=VALUE" in refused.reason) == ([], True)
    assert translate(script, {"D": "/srv/given"}).imported[0].keys["root"] == "/srv/given"


@pytest.mark.parametrize(
    ("before", "named"),
    [
        ("if run; then", "inside `if run"),
        ("if [ ! -d /srv/b ]; then", "inside `if ["),
        ("if [ -d /srv/b ]; then\n:\nelse", "inside `else"),
        ("while run\ndo", "inside `while"),
        ("tidy() {", "inside `tidy"),
        ("(", "inside `("),
        ("run ||  # or else\n", "||"),
        ("exit 0", "after `exit"),
        ("cd /srv/a\ncd $(pwd)/b", "changed the directory"),
        ("cd /srv/a\nif run; then cd b; fi", "changed the directory"),
        ("cd /srv/a\nbuiltin cd b", "changed the directory"),
        ("cd /srv/a\npushd b", "changed the directory"),
    ],
)
def test_a_command_that_may_not_run_or_runs_elsewhere_is_refused(before, named):
    imported, (refused,), _ = translate(f"{before}\nfind . {OLD}")
    assert imported == []
    assert named in refused.reason


@pytest.mark.parametrize(
    ("before", "named"),
    [
        ("set -e\nrun", "run"),
        ("#!/bin/sh -e\nrun", "run"),
        ("trap 'exit 1' ERR\nrun", "run"),
        ("run || exit", "run"),
        ("run &&", "run"),
        ("[ ! -d /a ] || exit", "`[`"),
        ("if [ -d /srv ]; then\n[ -d /b ] || exit\nfi", "`[`"),
        ('if [ "$(date +%u)" != 7 ]; then\nexit\nfi', "`[`"),
        ("if [ ! -d /srv/a ]; then :; else exit; fi", "`[`"),
        ("case $1 in\nx) exit ;;\nesac", "case"),
        ("die() {\nexit 1\n}\nmountpoint -q /b || die", "mountpoint"),
        ("check() { grep -q a /b || exit; }\ncheck", "exit"),
        ("set -e\npg_dump a > /srv/a/$(date +%F)\nscp /srv/a/$(date +%F) host:", "scp"),
        ("tar czf /b/a.tgz /srv/a || exit", "tar"),
        ("rsync -a /srv/a/ host:a", "rsync"),
        ("touch /srv/a/keep", "touch"),
        ('touch "$1"', "touch"),
        ("cd /srv/a\ntouch keep", "touch"),
        ("xargs touch < /etc/keep.list", "touch"),
        ("find /srv -name '*.keep' -exec touch {} +", "touch"),
        ("chattr +i /srv/a/keep", "chattr"),
        ("mv /srv/a/*.keep /b", "mv"),
        ("for f in a b; do mv /srv/a/$f /srv/a/keep/; done", "mv"),
        ("chown -R me /srv", "chown"),
        ("GLOBIGNORE=/srv/a/keep", "GLOBIGNORE"),
        ("export GLOBIGNORE=$(run)", "GLOBIGNORE"),
        ("cd /no/such || { echo no; exit; }", "cd"),
        ("N=$(grep -c a /b) || exit", "grep"),
        ("N=$(grep -c a /b) &&", "grep"),
        ("set -e\nls /srv/a | grep -q ok", "grep"),
        ("N=$(touch /srv/a/keep)", "touch"),
        ("set -P", "set"),
        ('A=1\n: "${A:?}" "${CONFIRM:?say yes}"', "${CONFIRM:?}"),
        ("shopt -s failglob", "shopt"),
        ("find() { :; }", "find()"),
        (". /etc/default/app", "`.`"),
    ],
)
def test_a_statement_that_can_stop_the_line_or_change_what_it_takes_puts_it_under_review(before, named):
    (imported,) = translate(f"{before}\nfind /srv/a {OLD}").imported
    assert imported.keys["review"] is True
    assert named in "".join(imported.notes.reviews)


@pytest.mark.parametrize(
    "before",
    [
        "set -euo pipefail\nF=/srv/a/db-$(date +%F).gz\nmkdir -p /srv/a\npg_dump app | gzip > $F\nchmod 600 $F\n",
        "docker exec db mysqldump -p$PW app > /srv/a/$(date +%F).sql && ",
        "D=$(date +%F); tar -C /data -czf /srv/a/$D.tgz . && ",
        "if ! pg_dump -f /srv/a/$(date +%F) app; then\necho failed\nexit 1\nfi\n",
        "mongodump --out /srv/a\nif [ $? -eq 0 ]; then\necho done\nelse\nexit 1\nfi\n",
        "die() { echo $1; exit 1; }\npg_dumpall > /srv/a/$(date +%F) || die failed\n",
        "/opt/backup.sh\n",
        "0 2 * * * pg_dump app > /srv/a/$(date +\\%F).sql\n0 3 * * * ",
    ],
)
def test_after_a_backup_the_floor_is_the_default(before):
    (imported,) = translate(f"{before}find /srv/a {OLD}").imported
    assert not {"min_keep", "review", "exclude"} & {*imported.keys}


def test_statements_that_cannot_matter_change_no_key():
    script = """#!/bin/bash
set -eu -o pipefail
IFS=$'\\n\\t'
shopt -s nullglob
LOG=${LOG:-/var/log/tidy.log}
exec >> /var/log/tidy.log 2>&1
usage() { echo "no arguments"; exit 2; }
log() { echo "$(date) $*"; }
log starting
HERE=$(dirname "$0")
du -sh /srv/a/
if [ ! -d /srv/b ]; then mkdir /srv/b; fi
find /srv/a -name '*.log' -mtime +1 -exec gzip {} +
find /srv/a -type f -mtime +7 -delete
touch /srv/a/done
"""
    assert translate(script).imported[1].keys == translate(f"find /srv/a {OLD}").imported[0].keys


@pytest.mark.parametrize(
    "text",
    [
        "[ -d $D ] && FIND",
        "[[ -d $D ]] && test -e /srv && FIND || true",
        "[ ! -d $D ] || FIND",
        "if [ -d $D ]; then FIND; fi",
        "[ -d $D ] || exit 0; FIND",
        "[ ! -d $D ] && exit\nFIND",
        "if [ ! -d $D ]; then\necho missing >&2\nexit 1\nfi\nFIND",
        "[ -d $D ] || { echo missing; exit 1; }\nFIND",
        "if test -d $D/\nthen\nFIND\nfi",
    ],
)
def test_a_test_of_the_directory_becomes_missing_ok(text):
    (imported,) = translate(text.replace("FIND", FIND), {"D": "/srv/a"}).imported
    assert (imported.keys["missing_ok"], imported.notes.reviews) == (True, [])


def test_a_test_of_a_path_inside_becomes_require_file():
    (imported,) = translate(f"[ -f /srv/a/.mounted ] && find /srv/a {OLD}").imported
    assert (imported.keys["require_file"], imported.notes.reviews) == (".mounted", [])


def test_a_default_is_used_under_review_unless_the_variable_is_given():
    script = 'DAYS="${DAYS:-3}"\nHOST=${HOST:-db}\nfind /srv/a -type f -mtime +$DAYS -delete'
    (default,), (given,) = translate(script).imported, translate(script, {"DAYS": "9"}).imported
    assert (default.keys["max_age"], given.keys["max_age"]) == ("4d", "10d")
    assert ("its default, 3" in default.notes.reviews[0], given.notes.reviews) == (True, [])


def test_an_inner_shell_sees_the_variables_of_a_crontab_only():
    inner = f"sh -c '{FIND}'"
    assert translate(f"D=/srv/a\n@daily {inner}").imported[0].keys["root"] == "/srv/a"
    for text in (f"D=/srv/a\n{inner}", f"D=/srv/a\n@daily D=/srv/b {inner}", f"D=/srv/a\n@daily sudo {inner}"):
        assert translate(text).imported == []


def test_every_missing_variable_is_named_and_can_be_given(world):
    line = '[ -d "$DIR" ] && find $DIR -name "${APP}-*" -type f -mtime +$DAYS -delete > $LOG'
    assert "pass --var DIR=VALUE --var APP=VALUE --var DAYS=VALUE\n" in world.run("import", line, code=2).err
    ran = world.run("import", line, "--var", "DIR=/srv/a", "--var=APP=x=y", "--var", "DAYS=2", "--json")
    keys = ran.json()["policies"]["a"]["keys"]
    assert (keys["root"], keys["match"][0], keys["max_age"]) == ("/srv/a", "**/x=y-*", "3d")
    assert "needs a name and a value" in world.run("import", line, "--var", "DIR=", code=2).err
