"""The manual says what the code does."""

import re
import tomllib

import pytest

from sweeper.config.load import load_config
from sweeper.config.model import Areas, Footprint, Settings
from sweeper.config.policy import KINDS
from sweeper.config.policy.presets import PRESETS
from tests.support.world import REPO

PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", *sorted((REPO / "docs").glob("*.md"))]
KEY_PAGES = ("configuration", "retention", "backups", "selection", "actions", "several-policies", "kinds")
REFERENCE = "".join((REPO / f"docs/{page}.md").read_text() for page in KEY_PAGES)
CONFIGS = [
    pytest.param(block, id=f"{page.name}-{number}")
    for page in PAGES
    for number, block in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.S))
] + [pytest.param(path.read_text(), id=path.name) for path in sorted((REPO / "etc/examples").iterdir())]


def test_the_reference_lists_exactly_the_keys_of_the_models():
    cells = re.findall(r"^\| (`.*?) \|", REFERENCE, re.M)
    documented = {key for cell in cells for key in re.findall(r"`(\w+)`", cell)}
    assert documented == {key for model in (Settings, Areas, Footprint, *KINDS.values()) for key in model.model_fields}


def test_the_reference_gives_each_presets_values():
    rows = dict(re.findall(r"^\| ([a-z]+) \| (`.*`) \|$", REFERENCE, re.M))
    assert {name: tomllib.loads("\n".join(re.findall("`(.*?)`", row))) for name, row in rows.items()} == PRESETS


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
