import os
import pty
import re
import subprocess
import sys

import click
import pytest

from sweeper.cli.main import sweeper
from tests.support.needs import tool

COMMANDS = {name: sweeper.get_command(None, name) for name in sweeper.list_commands(None)}
VISIBLE = {name: command for name, command in COMMANDS.items() if not command.hidden}
BASH = "share/bash-completion/completions/sweeper"


def generate(prefix, **options):
    command = [sys.executable, "-m", "sweeper.installer.manual", prefix]
    return subprocess.run(command, capture_output=True, text=True, **options)


def flags(command):
    return {flag for each in command.params if isinstance(each, click.Option) and not each.hidden for flag in each.opts}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix")
    done = generate(path, umask=0o077)
    assert done.returncode == 0, done.stderr
    return path


def offered(prefix, *words):
    script = '. "$1"; shift; COMP_WORDS=(sweeper "$@"); COMP_CWORD=$#; _sweeper; echo "${COMPREPLY[@]}"'
    return set(subprocess.check_output(["bash", "-uc", script, "-", prefix / BASH, *words], text=True).split())


def typed(prefix, directory, keys):
    """The arguments that an interactive bash ends up with."""
    setup = f'. {prefix / BASH}; sweeper() {{ printf "%s\\n" "$@" > {directory}/got; exit; }}'
    (directory / "rc").write_text(setup)
    keyboard, terminal = pty.openpty()
    env = {"PATH": os.environ["PATH"], "TERM": "dumb", "HOME": str(directory), "INPUTRC": os.devnull}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = ["bash", "--rcfile", directory / "rc", "-i"]
    with subprocess.Popen(command, env=env, cwd=directory, start_new_session=True, **streams):
        os.write(keyboard, f"sweeper {keys}\n".encode())
    os.close(keyboard)
    os.close(terminal)
    return (directory / "got").read_text().splitlines()


def test_everything_lands_where_man_and_the_shells_look_and_all_can_read_it(prefix):
    files = {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()}
    others = "share/zsh/site-functions/_sweeper", "share/fish/vendor_completions.d/sweeper.fish"
    assert files == {"share/man/man1/sweeper.1", BASH, *others}
    assert {path.stat().st_mode & 0o777 for path in prefix.rglob("*")} == {0o644, 0o755}


def test_the_man_page_renders_without_a_warning_and_has_every_command_and_option(prefix):
    command = [tool("groff"), "-man", "-ww", "-Tutf8", "-P-cbou", prefix / "share/man/man1/sweeper.1"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    sections = dict(re.findall(r"^   sweeper (\S+)(.*?)(?=^ {0,3}\S)", done.stdout, re.M | re.S))
    assert set(sections) == set(VISIBLE)
    for name, each in VISIBLE.items():
        assert flags(each) <= set(re.findall(r"-[-\w]+", sections[name]))
    assert "--match '**/*.log'" in sections["run"]


def test_bash_offers_every_command_and_each_ones_options(prefix):
    assert offered(prefix, "") == offered(prefix, "-c", "file", "") == set(VISIBLE)
    for name, command in VISIBLE.items():
        assert offered(prefix, name, "-") == flags(command) | {"-h", "--help"}
    assert offered(prefix, "--ver") == {"--version"}
    assert offered(prefix, "--max-age", "") == set()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("ru\t--exe\t", ["run", "--execute"]),
        ("--exe\t--max-a\t7d", ["--execute", "--max-age", "7d"]),
        ("-c my\tru\t", ["-c", "my config.toml", "run"]),
        ("run --config=my\t", ["run", "--config=my config.toml"]),
        ("run --policy my\t", ["run", "--policy", "my"]),
    ],
)
def test_the_tab_key_completes_in_a_real_bash(prefix, tmp_path, keys, expected):
    (tmp_path / "my config.toml").touch()
    assert typed(prefix, tmp_path, keys) == expected


def test_a_prefix_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = generate(tmp_path / "file")
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: cannot write {tmp_path}/file/share/man")


@pytest.mark.parametrize("name", ["sweeper", *VISIBLE])
def test_help_fits_80_columns(name):
    command = VISIBLE.get(name, sweeper)
    assert max(map(len, command.get_help(click.Context(command, info_name=name, terminal_width=78)).split("\n"))) <= 80
