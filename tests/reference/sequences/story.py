"""A story as plain data, how one is drawn, and how a failing one is made smaller."""

import random
import time
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from tests.reference.case import DAY, HOUR

START = 2_530_008_000  # noon on 4 March 2050: ahead of any time that the kernel gives a file
NAME_FORMAT = "%Y%m%d-%H%M-*"
OWN_MARKER = "{name}.keep"
MATCHES = {
    "*": set(),
    "*-a-*": {"a"},
    "*-b-*": {"b"},
    "*.tar*": {"tar"},
    "*-a-*.tar*": {"a", "tar"},
    "*.tar": {"tar", "plain"},
}
"""What each glob asks of a name. One that asks all that another does, and more, is narrower."""
LIMITS = ("max_count", "max_total_size", "min_free")


class Entry(NamedTuple):
    """Its name is unique in the story, and is its content too."""

    name: str
    time: int
    directory: str = "data"
    is_tree: bool = False
    is_marked: bool = False
    """A tree has `.sweeper-keep` in it. A file has `NAME.keep` beside it."""


class Step(NamedTuple):
    verb: str
    policy: str = ""
    options: tuple = ()
    among: str = ""
    """Where to look for the entry that the step names: "live", "trash", "held" or "any"."""
    pick: int = 0
    """Which of those, counted round."""
    kill_at: int = 0
    """The number of the change to the disk before which the command is killed."""


@dataclass(frozen=True)
class Story:
    label: str
    policies: dict[str, dict]
    entries: tuple[Entry, ...]
    steps: tuple[Step, ...]
    disk_blocks: int = 40


class Author:
    def __init__(self, label):
        self.dice = dice = random.Random(label)
        self.now = START
        self.jobs = dice.choice(("a", "a", "ab"))
        self.parts = dice.choice(((".tar",), (".tar",), (".tar", ".sql"), (".tar", ".tar.sum"), (".tar", ".sql")))
        self.has_trees = self.chance(0.2)
        self.directories = ["data"]
        self.has_rivals = self.chance(0.15)
        """The policies delete in one root and have no ties, so that little but their keep rules is at odds."""

    def chance(self, share):
        return self.dice.random() < share

    def pick(self, *values):
        return self.dice.choice(values)

    def days(self):
        return f"{self.pick(1, 2, 3, 5, 8, 30)}d"

    def night(self, noon):
        """Returns what the jobs write in the night before that noon."""
        entries, directory = [], self.pick(*self.directories)
        for hours, job in enumerate(self.jobs):
            moment, level = noon - (9 - hours) * HOUR, "full" if self.chance(0.4) else "inc"
            stem = time.strftime(f"%Y%m%d-%H%M-{job}-{level}", time.gmtime(moment))
            for part in self.parts:
                is_sum = part.endswith(".sum")
                if is_sum or self.chance(0.95):
                    is_tree, is_marked = self.has_trees and not is_sum, not is_sum and self.chance(0.04)
                    entries.append(Entry(stem + part, moment, directory, is_tree, is_marked))
        return entries

    def rules(self, keys):
        """Returns the keys that an edit may change."""
        rules, limits = {}, LIMITS[:1] if self.has_rivals else LIMITS
        for key in self.dice.sample(("max_age", "max_age", "keep_last", "keep_daily", *limits), self.pick(1, 1, 2)):
            counts = {"max_total_size": f"{self.pick(2, 5, 9) * 4}KiB", "min_free": f"{self.pick(20, 30) * 4}KiB"}
            rules[key] = self.days() if key == "max_age" else counts.get(key) or self.pick(1, 2, 3)
        if "chain_start" in keys and self.chance(0.2):
            rules["keep_chains"] = self.pick(1, 2)
        if self.chance(0.15):
            rules["min_age"] = self.days()
        if self.chance(0.08):
            rules["keep_first"] = 1
        if self.chance(0.6):
            rules["min_keep"] = self.pick(0, 0, 0, 1, 2)
            rules["on_min_keep"] = self.pick("trim", "trim", "abort")
        if "action" not in keys and self.chance(0.55):
            rules["trash"] = self.pick("1d", "3d", "7d")
        if "action" in keys and rules.pop("min_free", None):
            rules["max_age"] = self.days()
        if "min_free" in rules and "min_age" not in rules:
            rules["min_age"] = "1d"
        return rules

    def selection(self, is_first):
        """Returns the keys that no edit changes: what the policy selects, its ties and its action."""
        keys = {"root": "@/data"}
        if self.has_rivals:
            return keys | {"match": self.pick(*MATCHES), "on_change": "proceed"}
        if not is_first and self.chance(0.2):
            keys["root"] = self.pick("@/data/sub", "@/archive")
            self.directories.append(keys["root"][2:])
        if self.chance(0.2 if is_first else 0.55):
            keys["match"] = self.pick(*MATCHES)
        if self.chance(0.12):
            keys["exclude"] = self.pick("*-b-*", "*.sql", "*-full.*")
        if keys["root"] == "@/data" and self.chance(0.15 if is_first else 0.5):
            keys |= self.pick({"action": "compress"}, {"action": "move", "move_to": "@/archive"})
        tied = 0.6 if is_first else 0.2
        if self.chance(tied):
            keys["chain_start"] = self.pick("*-full.*", "*-full.*", ["*-full.tar", "*-full.sql"])
        if self.chance(tied * 0.8):
            keys["set_by"] = "stamp"
        if "set_by" in keys or self.chance(0.4):
            keys["name_format"] = NAME_FORMAT
        if ".tar.sum" in self.parts and keys.get("action") != "compress" and self.chance(0.6):
            keys["companions"] = "{name}.sum"
        if self.chance(0.3):
            keys["keep_marker"] = OWN_MARKER
        if self.chance(0.25):
            keys["on_change"] = "proceed"
        return keys

    def step(self, selections):
        policy, pick = self.pick(*selections), self.dice.randrange(1000)
        verb = self.dice.choices(list(_WEIGHTS), list(_WEIGHTS.values()))[0]
        step = Step(verb, policy, pick=pick)
        match verb:
            case "wait":
                nights = range(self.now + DAY, self.now + self.pick(1, 2, 4, 9) * DAY + 1, DAY)
                self.now = nights[-1]
                made = [entry for noon in nights[-self.pick(1, 2) :] for entry in self.night(noon)]
                step = Step(verb, options=(self.now, tuple(made * self.chance(0.7))))
            case "edit":
                step = Step(verb, policy, tuple((selections[policy] | self.rules(selections[policy])).items()))
            case "hold":
                among = self.pick("live", "live", "trash", "trash", "trash", "any", "directory")
                step = step._replace(among=among, options=self.pick((), (), ("--for", "3d")))
            case "release":
                step = step._replace(among="held")
            case "restore" | "empty":
                step = step._replace(among=self.pick("trash", "trash", ""))
            case "adhoc" | "stranger":
                rule = self.pick(("--max-age", self.days()), ("--keep-last", "1"))
                alone = ("--no-config",) if self.chance(0.25) else ()
                match = self.pick("2*", "2*-a-*", "2*.tar", "2*-full.*")
                step = Step(verb, options=(*rule, "--min-keep", "0", "--match", match, *alone))
        if verb in ("run", "restore", "empty", "apply", "purge", "adhoc") and self.chance(0.15):
            step = step._replace(kill_at=self.dice.randint(1, self.pick(10, 25, 50)))
        return step


_WEIGHTS = {"run": 24, "run all": 3, "wait": 14, "hold": 12, "release": 3, "restore": 14, "empty": 12, "save": 5}
_WEIGHTS |= {"apply": 6, "edit": 5, "approve": 3, "adhoc": 5, "stranger": 1, "purge": 3, "make room": 2}


def draw(label):
    author = Author(label)
    selections = {
        name: author.selection(name == "p") for name in "pqr"[: author.pick(1 + author.has_rivals, 2, 2, 2, 3)]
    }
    policies = {name: keys | author.rules(keys) for name, keys in selections.items()}
    ages = sorted(author.dice.sample(range(12), author.pick(3, 4, 5, 6)), reverse=True)
    entries = [entry for age in ages for entry in author.night(START - age * DAY)]
    steps = [Step("run", name) for name, keys in policies.items() if "trash" in keys and author.chance(0.6)]
    steps += [author.step(selections) for _ in range(author.dice.randint(8, 24))]
    return Story(label, policies, tuple(entries), tuple(steps), author.pick(30, 40))


def shrink(story, still_fails):
    """Returns a story that fails in the same way, and from which no single thing can be left out."""
    tried, has_shrunk = 0, False
    while True:
        if (smaller := next(islice(_smaller_stories(story), tried, None), None)) is None:
            if not has_shrunk:
                return story
            tried, has_shrunk = 0, False
        elif still_fails(smaller):
            story, has_shrunk = smaller, True
        else:
            tried += 1


def _smaller_stories(story):
    for field in ("steps", "entries"):
        parts = getattr(story, field)
        for size in dict.fromkeys((len(parts) // 2, len(parts) // 4, 1)):
            for at in reversed(range(0, len(parts), size) if size else ()):
                yield replace(story, **{field: parts[:at] + parts[at + size :]})
    for at, step in enumerate(story.steps):
        simpler = step._replace(options=(step.options[0], ())) if step.verb == "wait" else step._replace(kill_at=0)
        if simpler != step:
            yield replace(story, steps=(*story.steps[:at], simpler, *story.steps[at + 1 :]))
    for name, keys in story.policies.items():
        if len(story.policies) > 1:
            others = {other: its for other, its in story.policies.items() if other != name}
            yield replace(story, policies=others, steps=tuple(step for step in story.steps if step.policy != name))
        for key in [] if any(step[:2] == ("edit", name) for step in story.steps) else keys:
            fewer = {other: value for other, value in keys.items() if other != key}
            yield replace(story, policies=story.policies | {name: fewer})
