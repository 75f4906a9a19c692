"""Writes the manual's tables of keys, options and recipes, between the `generated` marks of each page."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from sweeper.config.model import SECTIONS
from sweeper.config.policy import KINDS, PRESETS
from sweeper.installer.manual import outline

REPO = Path(__file__).resolve().parent.parent
REFERENCE, RECIPES = REPO / "docs" / "reference", REPO / "etc" / "recipes"
PAGES = (REFERENCE / "keys.md", REFERENCE / "commands.md", REFERENCE / "recipes.md")
_MARKED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.S)
_ADHOC = "With --root: "
_FEWEST_TO_SHARE = 3


class Entry(NamedTuple):
    """A row of the manual's reference."""

    name: str
    value: str
    default: str
    description: str


def reference(model):
    """Yields the keys of a kind or a section, in words. A key with no default has an empty one."""
    for name, each in model.model_fields.items():
        spelt = f"`{str(each.default).lower()}`" if isinstance(each.default, int | str) else ""
        default = "required" if each.default is ... else each.unset or spelt
        yield Entry(name, each.value.words, default, each.description)


def table(head, rows):
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (head, *rows))
    return f"| {next(lines)} |\n{'|---' * len(head)}|\n" + "".join(f"| {line} |\n" for line in lines)


def key_table(entries):
    return table(("Key", "Value", "Meaning"), [(f"`{each.name}`", *value_and_meaning(each)) for each in entries])


def value_and_meaning(entry):
    if entry.value == "`true` or `false`":
        return "boolean", entry.description + (" On by default." if entry.default == "`true`" else "")
    if entry.default.startswith("required"):
        return entry.value, f"{entry.description} R{entry.default[1:]}."
    return entry.value, f"{entry.description} Default: {entry.default}." if entry.default else entry.description


def keys():
    """Returns each key once, under the kinds that have it."""
    kinds_of = defaultdict(list)
    for kind, model in KINDS.items():
        for entry in reference(model):
            kinds_of[entry].append(f"`{kind}`")
    groups = defaultdict(list)
    for entry, kinds in sorted(kinds_of.items(), key=lambda pair: -len(pair[1])):
        groups["Every kind" if len(kinds) == len(KINDS) else ", ".join(kinds)].append(entry)
    groups |= {f"`[{name}]`": reference(model) for name, model in SECTIONS.items()}
    return "\n".join(f"## {heading}\n\n{key_table(entries)}" for heading, entries in groups.items())


def presets():
    spelt = {name: [f"`{key} = {json.dumps(value)}`" for key, value in each.items()] for name, each in PRESETS.items()}
    return table(("Preset", "Defaults"), [(name, ", ".join(pairs)) for name, pairs in spelt.items()])


def options_by_command():
    """Returns pairs of a command's name and an option's row."""
    return [
        (command.name, (f"`{' '.join(filter(None, (', '.join(each.flags), each.value)))}`", each.help))
        for command in outline()[1]
        for each in command.options
        if "--help" not in each.flags
    ]


def common_options():
    counts = Counter(row for _, row in options_by_command())
    return [row for row, count in counts.items() if count >= _FEWEST_TO_SHARE]


def is_adhoc(row):
    return row[1].startswith(_ADHOC) or row[0].startswith("`--root ")


def commands():
    rows = [(f"`{each.usage.replace(' [OPTIONS]', '')}`", f"{each.summary}.") for each in outline()[1]]
    return table(("Command", "Job"), rows)


def shared():
    return table(("Option", "Meaning"), [row for row in common_options() if not is_adhoc(row)])


def adhoc():
    rows = [(flags, text.removeprefix(_ADHOC)) for flags, text in filter(is_adhoc, common_options())]
    return table(("Option", "Meaning"), [(flags, text[0].upper() + text[1:]) for flags, text in rows])


def own():
    common, commands_of = common_options(), defaultdict(list)
    for name, row in options_by_command():
        if row not in common:
            commands_of[row].append(name)
    return table(("Command", "Option", "Meaning"), [(", ".join(names), *row) for row, names in commands_of.items()])


def recipe():
    return f"```toml\n{(RECIPES / 'cache.toml').read_text()}```\n"


def recipes():
    titles = {path.name: path.read_text().partition("\n")[0].removeprefix("# ") for path in RECIPES.glob("*.toml")}
    return "".join(f"- [{title}](../../etc/recipes/{name})\n" for name, title in sorted(titles.items()))


_TABLES = {each.__name__: each for each in (keys, presets, commands, shared, adhoc, own, recipe, recipes)}


def up_to_date(page):
    """Returns the page's text with fresh tables."""
    return _MARKED.sub(lambda found: found[1] + _TABLES[found[2]]() + found[3], page.read_text())


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(up_to_date(each))
