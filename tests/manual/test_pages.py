"""The manual names all that the code has, its links lead somewhere, and it can be read in an evening."""

import re
import tomllib
from typing import get_args

import click
import pytest

from scripts import make_picture, make_tables
from sweeper.cli.main import sweeper
from sweeper.config.load import load_config
from sweeper.config.model import Areas, Footprint, Settings
from sweeper.config.policy import KINDS, PRESETS
from sweeper.core.problem import ProblemKind
from sweeper.core.veto import GuardId
from tests.manual.examples import GUIDES
from tests.support.world import REPO

README = REPO / "README.md"
PAGES = [README, REPO / "CHANGELOG.md", *sorted((REPO / "docs").rglob("*.md"))]
CONFIGS = [
    pytest.param(block, id=f"{page.name}-{number}")
    for page in PAGES
    for number, block in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.S))
] + [pytest.param(path.read_text(), id=path.name) for path in sorted(REPO.glob("etc/*/*.toml"))]


def reference(*names):
    return "".join((REPO / f"docs/reference/{name}.md").read_text() for name in names)


def words(*paths):
    return sum(len(path.read_text().split()) for path in paths)


def test_the_manual_stays_short():
    assert words(README) < 600
    assert len(GUIDES) == 8 and words(*GUIDES) < 6_000
    assert words(README, *(REPO / "docs").rglob("*.*")) <= 22_000


@pytest.mark.parametrize("page", make_tables.PAGES, ids=lambda page: page.name)
def test_the_generated_tables_are_fresh(page):
    assert page.read_text() == make_tables.up_to_date(page), "run `make docs`"


def test_the_picture_shows_the_real_output(world):
    drawn, shown = make_picture.svg(make_picture.screen(world)), make_picture.PICTURE.read_text()
    assert "/tmp" not in shown
    assert make_picture.words_of(shown) == make_picture.words_of(drawn), "run `make docs`"


def test_the_reference_lists_exactly_the_keys_of_the_models():
    documented = set(re.findall(r"^\| `(\w+)` \|", reference("keys"), re.M))
    assert documented == {key for model in (Settings, Areas, Footprint, *KINDS.values()) for key in model.model_fields}


def test_the_reference_gives_each_presets_values():
    rows = dict(re.findall(r"^\| ([a-z]+) \| (`.*`) \|$", reference("keys"), re.M))
    assert {name: tomllib.loads("\n".join(re.findall("`(.*?)`", row))) for name, row in rows.items()} == PRESETS


def test_the_reference_names_every_command_and_option():
    page, context = reference("commands"), click.Context(sweeper)
    commands = [sweeper.get_command(context, name) for name in sweeper.list_commands(context)]
    shown = [command for command in commands if not command.hidden]
    assert [each.name for each in shown if not re.search(rf"\| `sweeper {each.name}\b", page)] == []
    options = {name for each in shown for option in each.params for name in option.opts if name.startswith("--")}
    assert options - set(re.findall(r"--[a-z-]+", page)) == set()


def test_the_reference_explains_every_guard_and_problem():
    cells = re.findall(r"^\| (`.*?) \|", reference("guards", "doubts"), re.M)
    explained = {word for cell in cells for word in re.findall("`(.*?)`", cell)}
    guards = {word for literal in get_args(GuardId) for word in get_args(literal)}
    assert explained == guards - {"new"} | set(get_args(ProblemKind))  # "new" is never printed


@pytest.mark.parametrize("text", CONFIGS)
def test_every_config_shown_loads(world, text):
    config = load_config(str(world.file("shown.toml", content=text.encode())))
    assert list(config.policies) == re.findall(r"^\[policy\.(.+?)\]", text, re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    linked = {REPO / path for path in re.findall(r"\]\(([^)#]*)", README.read_text())}
    assert set(PAGES) - linked == {README}
