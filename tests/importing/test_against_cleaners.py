"""tmpreaper and systemd-tmpfiles against their policies. Debian has no tmpwatch, so only its keys are checked."""

import os
import time
from functools import partial

import pytest

from sweeper.importing.translate import translate
from tests.importing.trees import compare, files, grow
from tests.support import seams
from tests.support.needs import tool
from tests.support.world import DAY, HOUR

AS_ME = "" if os.geteuid() == 0 else "-f"  # a plain line is taken to run as root


@pytest.mark.parametrize(
    "arguments",
    [
        "5d @",
        "120 @/. --force",
        "-m 7d @",
        "-amf 90m @ -T 120",
        "--mtime-dir --symlinks --showdeleted 604800s @/sub @/keep @/cache",
        "-ms --protect '*/*.log' --protect 'keep' --protect '@/{sub,.hid}/*' 5d @/",
        "--mtime --protect '@/*/*/*.gz' 5d @/*/",
    ],
)
def test_tmpreaper(world, arguments):
    line = f"{tool('tmpreaper')} {AS_ME} {arguments}"
    by_tool, by_policy, _ = compare(world, line, partial(grow, world, arguments, read_only=0.15), settled=True)
    assert by_policy <= by_tool
    assert files(by_policy) != set()
    if "--protect" not in arguments:  # an exclude also matches dot-names
        assert files(by_policy) == files(by_tool)


def test_tmpreaper_by_ctime_spares_a_file_that_just_arrived(world):
    by_tool, by_policy, _ = compare(world, f"{tool('tmpreaper')} --ctime 1d @", partial(grow, world, 1))
    assert by_policy == files(by_tool) == set()


@pytest.mark.parametrize(
    ("arguments", "types", "keys"),
    [
        ("240", ["file"], {"age_from": "atime", "max_age": "10d"}),
        ("-umc 30m", ["file"], {"age_from": ["atime", "ctime", "mtime"], "max_age": "30min"}),
        ("--mtime --nodirs 2d", ["file", "symlink"], {"age_from": None}),
        ("-mdl -U root 2d", ["file"], {"exclude_owner": "root"}),
        ("-M 2d", ["file", "empty_dir"], {"age_from": "atime"}),
        ("-x /srv/t/a* --exclude=/srv/u/b -X '/srv/*/c_*' 1", ["file"], {"exclude": ["./a\\*", "./c_*"]}),
    ],
)
def test_the_options_of_tmpwatch(arguments, types, keys):
    imported = translate(f"/usr/sbin/tmpwatch {arguments} /srv/t").imported
    assert [each.keys["type"] for each in imported] == types
    assert {key: imported[0].keys.get(key) for key in keys} == keys


def compare_tmpfiles(world, text, make):
    own = world.file("own.conf", content=text.replace("@", str(world / "data")).encode())
    return compare(world, text, make, [tool("systemd-tmpfiles"), "--clean", own], settled=True)


@pytest.mark.parametrize(
    "text",
    [
        "d @ 0755 root root mM:5d",
        "e @ - - - aA:1w -",
        "D @/ - - - am:4d24h",
        "q '@' - - - ~mM:7200",
        "e @/[sck]* - - - m:1M",
        "d @ - - - mM:5d\nx @/keep\nx @/*/*.gz\nd @/sub - - - -\nf @/core\nd @/cache - - - mM:30d",
    ],
)
def test_tmpfiles(world, text):
    by_tool, by_policy, _ = compare_tmpfiles(world, text, partial(grow, world, text, sticky=0.15))
    assert by_policy <= by_tool
    assert files(by_policy) == files(by_tool) != set()


def test_tmpfiles_counts_every_time_of_a_file_by_default(world):
    def make():
        grow(world, 1, ages=(-HOUR, DAY, DAY))
        time.sleep(1.1)  # a ctime cannot be set

    by_tool, by_policy, _ = compare_tmpfiles(world, "d @ - - - 1s", make)
    assert files(by_policy) == files(by_tool) != set()
    assert compare_tmpfiles(world, "d @ - - - 1h", partial(grow, world, 1))[:2] == (set(), set())


def test_the_other_files_of_tmpfiles_d_protect_their_paths(world, monkeypatch):
    world.file("tmpfiles.d/a.conf", content=b"# x\nx /srv/t/private-%b-*\nd /srv/t/a\\x20b\nd /srv/t - - - 9d\nx %t/b")
    monkeypatch.setattr(*seams.tmpfiles_directories.place, [world / "tmpfiles.d"])
    (imported,) = translate("d /srv/t - - - 1d").imported
    assert imported.keys["exclude"] == ["./private-*-*", "./a*b"]
    assert "another age" in imported.notes.reviews[0]


def test_a_path_is_protected_by_the_name_of_a_link_to_the_root_too(world):
    world.file("data/keep/a")
    world.link("link", "data")
    for root, named in (("link/", "data"), ("data", "link")):
        (imported,) = translate(f"tmpreaper -f --protect '{world / named}/keep' 1d {world.path}/{root}").imported
        assert imported.keys["exclude"] == "./keep"
