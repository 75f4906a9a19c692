"""A command accepts every option that its --help lists."""

import re

import pytest

from sweeper.cli.main import sweeper

VALUES = {
    "NAME=VALUE": "A=b",
    "N": "1",
    "DURATION": "7d",
    "TYPE": "file",
    "FORMAT": "%Y",
    "GLOB": "*",
}
VALUES |= {"DATE": "2990-01-01", "TIME": "2h", "KEY=VALUE": "min_age=1h", "SIZE": "1KB", "USER": "root"}
ARGUMENTS = {
    "apply": ["plan.json"],
    "approve": ["p"],
    "arm": ["timer", "--destdir", "image"],
    "disarm": ["--destdir", "image"],
    "explain": ["data"],
    "release": ["data"],
    "session": ["p"],
    "top": ["data"],
    "init": ["data"],
    "import": ["find /srv/x -type f -mtime +3 -delete"],
}
NEEDS = {"--free": ["data"], "--yes": ["--execute"], "--discard-on-success": ["--", "true"]}


@pytest.mark.parametrize("command", sweeper.list_commands(None))
def test_no_listed_option_is_refused(world, command):
    """With no config, a command that accepts its options gets as far as missing one, and so never starts work."""
    (world / "data").mkdir()
    listed = re.findall(r"^  (?:-\w, )?(--[\w-]+)(?: ([A-Z=-]+))?\s+(.*)", world.run(command, "--help").out, re.M)
    assert len(listed) > 2
    for option, value, text in listed:
        words = [option, VALUES.get(value, "data" if value == "DIR" else "x")] if value else [option]
        if option == "--root" or text.startswith("With --root"):
            words = ["--root", "data", *["--keep-last", "1"] * (option != "--free"), *words]
        if command == "hold" and option != "--list":
            words += ["--list"] if option == "--now" else ["data"]
        needs = () if command == "approve" else NEEDS.get(option, ())
        ran = world.run(command, *ARGUMENTS.get(command, ()), *words, *needs, code=None)
        assert ran.code != 2 or re.search("no such config file|cannot be read", ran.err), (option, ran.err)


def test_no_summary_is_cut_short(world):
    assert not re.findall(r"^  \w+  .*\.\.\.$", world.run("--help", env={"COLUMNS": "80"}).out, re.M)


def test_the_commands_are_grouped_with_the_everyday_ones_first(world):
    text = world.run("--help").out
    assert re.findall(r"^  ([a-z]+)  +[A-Z]", text, re.M) == sweeper.list_commands(None)
    assert text.index("Every day:") < text.index("  status  ") < text.index("Set up:") < text.index("  arm  ")


def test_each_summary_is_the_first_sentence_of_its_command(world):
    listed = re.findall(r"^  ([a-z]+)  +([A-Z].*)", world.run("--help", env={"COLUMNS": "80"}).out, re.M)
    commands = ((name, sweeper.get_command(None, name)) for name in sweeper.list_commands(None))
    assert listed == [(name, command.get_short_help_str(100)) for name, command in commands]
