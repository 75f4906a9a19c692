import re

import click

from sweeper.cli.main import sweeper
from tests.support.world import REPO


def test_the_page_names_every_command_and_option():
    page = "".join((REPO / f"docs/{name}.md").read_text() for name in ("commands", "inspecting"))
    context = click.Context(sweeper)
    commands = [sweeper.get_command(context, name) for name in sweeper.list_commands(context)]
    shown = [command for command in commands if not command.hidden]
    assert [each.name for each in shown if not re.search(rf"\| `sweeper \[?{each.name}\b", page)] == []
    options = {name for each in shown for option in each.params for name in option.opts if name.startswith("--")}
    assert options - set(re.findall(r"--[a-z-]+", page)) == set()
