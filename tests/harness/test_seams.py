"""Tests reach sweeper's private names through `seams` alone, so that a rename is mended in one place."""

import ast
import re

import pytest

from tests.support import seams
from tests.support.world import REPO

# These are programs for another installation: an earlier release, or the one in a container.
_EXEMPT = ("support/seams/", "support/world.py", "harness/", "container/")
_EXEMPT += ("compat/make.py", "compat/release.py", "compat/killed_runs.py")
_PACKAGES = "|".join(path.name for path in (REPO / "sweeper").iterdir() if (path / "__init__.py").exists())
_PRIVATE = re.compile(rf"(?<![\w/.-])sweeper\.({_PACKAGES})\.\w|from sweeper\.\w+ import")
_NO_PATCH = ("sweeper.installer.", "import 'sweeper.")  # a program's name, and a line of `python -v`
_SOURCES = {str(path.relative_to(REPO / "tests")): path.read_text() for path in (REPO / "tests").rglob("*.py")}


def private_uses(source):
    """Returns the lines that have a private name in a string, or that replace something imported from sweeper."""
    nodes = list(ast.walk(ast.parse(source)))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("sweeper")]
    imported = {each.asname or each.name for node in imports for each in node.names}
    lines = []
    for node in nodes:
        match node:
            case ast.Constant(str(text)) if _PRIVATE.search(text) and not text.startswith(_NO_PATCH):
                lines.append(node.lineno)
            case ast.Call(ast.Name("setattr") | ast.Attribute(attr="setattr" | "object"), [owner, *_]) | ast.Attribute(
                owner, ctx=ast.Store()
            ) if ast.unparse(owner).partition(".")[0] in imported:
                lines.append(node.lineno)
    return lines


def test_no_test_names_a_private_part_to_patch_it():
    suspects = {name: text for name, text in _SOURCES.items() if not name.startswith(_EXEMPT)}
    found = [f"{name}:{line}" for name, text in suspects.items() if "sweeper" in text for line in private_uses(text)]
    assert not found, "name these in tests/support/seams/names.py"


@pytest.mark.parametrize(
    "source",
    [
        'patch = "from sweeper.linux import pool"',
        'kill_at_step(1, ["sweeper.linux.pool.Pool.run"])',
        'from sweeper.linux import pool\nmonkeypatch.setattr(pool, "SIZE", 1)',
        'from sweeper.linux import pool as it\nmock.patch.object(it.Pool, "run", None)',
        "from sweeper.linux import pool\npool.SIZE = 1",
    ],
)
def test_each_way_to_patch_is_noticed(source):
    assert private_uses(source)


def test_every_seam_exists():
    missing = []
    for seam in (each for each in vars(seams).values() if isinstance(each, seams.Seam)):
        try:
            seam.get()
        except (AttributeError, ImportError):
            missing.append(seam.path)
    assert not missing


def test_the_seams_are_those_that_tests_use():
    own = _SOURCES["support/seams/forging.py"]
    used = {name for text in _SOURCES.values() for name in re.findall(r"(?:\b|\\n)seams\.(\w+)", text)}
    assert not used - vars(seams).keys()
    declared = {name for name, each in vars(seams).items() if isinstance(each, seams.Seam)}
    assert not {name for name in declared - used if not re.search(rf"(?<![\w.]){name}\.", own)}
