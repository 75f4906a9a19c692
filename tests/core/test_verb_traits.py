"""Code asks a verb what it needs to know, and never which one it is."""

import ast
import re

import pytest

from sweeper.core.verbs import Verb
from tests.support.world import REPO

SOURCE = REPO / "sweeper"
WORDS = {word for verb in Verb for word in (verb.name, verb.word, verb.present, verb.past) if word}
SUBJECT = re.compile(r"verb|action|word|key\[0\]")
"""What a word must be compared with to be a verb's: "trash" is a key too."""
OTHER_VERBS = ("importing/", "stores/sql/sqlite/", "stores/sql/postgres/")
"""Their words are those of other tools, and of SQL."""


def branches(tree, actions, words=WORDS):
    """Yields the line of each comparison with a particular verb, its word or the class of an action."""
    assignments = (node for node in tree.body if isinstance(node, ast.Assign))
    constants = {ast.unparse(node.targets[0]): node.value for node in assignments}

    def is_particular(node, words):
        match constants.get(node.id, node) if isinstance(node, ast.Name) else node:
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts) | ast.MatchOr(parts):
                return any(is_particular(each, words) for each in parts)
            case ast.Attribute(ast.Name("Verb"), name):
                return name in Verb.__members__
            case ast.Attribute(inner) | ast.MatchValue(inner):
                return is_particular(inner, words)
            case ast.Constant(value):
                return value in words
        return False

    for node in ast.walk(tree):
        match node:
            case ast.Compare(left, _, others):
                operands = [left, *others]
            case ast.Match(subject, cases):
                operands = [subject, *(case.pattern for case in cases)]
            case ast.Call(ast.Name("isinstance" | "issubclass"), [_, classes]):
                if actions.intersection(re.findall(r"\w+", ast.unparse(classes))):
                    yield node.lineno
                continue
            case _:
                continue
        is_about_verbs = any(SUBJECT.search(ast.unparse(each)) for each in operands)
        if any(is_particular(each, words if is_about_verbs else ()) for each in operands):
            yield node.lineno


def actions_in(tree):
    """The classes that name their verb."""
    classes = (node for node in tree.body if isinstance(node, ast.ClassDef))
    return {each.name for each in classes for line in each.body if ast.unparse(line).startswith("verb = Verb.")}


def test_nothing_branches_on_a_particular_action():
    texts = {str(path.relative_to(SOURCE)): path.read_text() for path in SOURCE.rglob("*.py")}
    actions = {name for text in texts.values() if " verb = Verb." in text for name in actions_in(ast.parse(text))}
    assert actions > {"Delete", "Rotate"}
    suspect = re.compile(rf"""Verb\.[A-Z]|"({"|".join(WORDS)})"|\b({"|".join(actions)})\b""")
    found = [
        f"{path}:{line}"
        for path, text in texts.items()
        if suspect.search(text)
        for line in branches(ast.parse(text), actions, () if path.startswith(OTHER_VERBS) else WORDS)
    ]
    assert not found, "\n".join(found)


def test_what_decides_names_a_verb_only_to_make_its_step():
    paths = (path for name in ("core", "guards", "planning", "verify") for path in SOURCE.glob(f"{name}/**/*.py"))
    named = {f"{path.stem} {name}" for path in paths for name in re.findall(r"Verb\.([A-Z]+)", path.read_text())}
    deleting = {"batch DELETE", "plan DELETE", "stages DELETE"}  # the default, and what min_free turns trashing into
    assert named <= {*deleting, "trash EXPIRE", "trash_ties EXPIRE"}


@pytest.mark.parametrize(
    "source",
    [
        "batch.verb is Verb.ROTATE",
        "verb not in (Verb.TRASH, Verb.EXPIRE)",
        "(Verb.EXPIRE.present, target) in steps",
        "policy.action == 'compress'",
        "WHOLE = ('DELETED', 'HELD')\nentries.verb in WHOLE",
        "isinstance(action, Move | None)",
        "match verb:\n case Verb.MOVE | None: pass",
    ],
)
def test_the_search_finds_each_way_to_branch(source):
    assert list(branches(ast.parse(source), {"Move"}))
