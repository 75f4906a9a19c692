"""Plays a story, and checks the properties after each command."""

import json
import math
import os
import time
from collections import Counter

import sweeper
from tests.reference.case import DAY, basename, within
from tests.reference.sequences import properties
from tests.reference.sequences.stage import staged
from tests.reference.sequences.story import Step, shrink


class Violation(AssertionError):
    def __init__(self, name, message, stage):
        super().__init__(f"{name}: {message}\nin story {stage.story.label}\n{stage}")
        self.name = name


class _Player:
    def __init__(self, stage, totals):
        self.stage, self.totals = stage, totals
        self.holds = {}
        """From each held path to the end of its hold."""
        self.places = {}
        self.saved = None
        self.unfinished = {}
        """From each policy that a kill has interrupted to a command that recovers it."""
        self.has_edits = False

    def play(self):
        for step in self.stage.story.steps:
            getattr(self, step.verb.replace(" ", "_"))(step)
        self._recover()
        if any(name.startswith(".sweeper-") and name != ".sweeper-trash" for name in self._names_in_data()):
            # A hold keeps the rest of a half-deleted tree too, whose line comes only once that has gone.
            while any(end > self.stage.now for end in self.holds.values()):
                self.release(Step("release"))
            self._recover()
        self.unfinished.clear()
        self._check_audit_log()

    def _recover(self):
        for policy, arguments in list(self.unfinished.items()) * 2:  # a half-deleted tree may take two runs
            self._command("recover", arguments, actor=policy if policy in self.stage.policies else "")

    def _names_in_data(self):
        return (name for _, directories, _ in os.walk(self.stage.real("data")) for name in directories)

    def wait(self, step):
        self.stage.now, entries = step.options
        self.stage.transcript.append(f"# it is {time.strftime('%F %R', time.gmtime(self.stage.now))}")
        self.stage.add(entries)

    def edit(self, step):
        self.stage.policies[step.policy], self.has_edits = dict(step.options), True
        self.stage.write_config()

    def approve(self, step):
        if self.has_edits:
            self._command(step.verb, ("approve", step.policy, "--yes"))

    def run(self, step):
        self._act(step, "run", "-p", step.policy, actor=step.policy)

    def run_all(self, step):
        if any("action" in keys for keys in self.stage.policies.values()):
            for name in self.stage.policies:  # or one command could change an entry twice
                self.run(step._replace(verb="run", policy=name))
        else:
            self._act(step, "run")

    def purge(self, step):
        self._act(step, "purge", "--yes", "-p", step.policy, actor=step.policy)

    def make_room(self, step):
        self._act(step, "purge", self.stage.real("data"), "--yes", "--free", f"{self.stage.story.disk_blocks * 4}KB")

    def adhoc(self, step):
        own = ("--state-dir", self.stage.real("state"), "--audit-log", self.stage.real("audit.log"))
        self._act(step, "run", "--root", self.stage.real("data"), *step.options, *own)

    def stranger(self, step):
        if os.geteuid() == 0:
            own = ("--state-dir", self.stage.real("home/state"), "--audit-log", self.stage.real("home/audit.log"))
            self._act(step, "run", "--root", self.stage.real("data"), *step.options, *own)

    def hold(self, step):
        name = self._choose(step)
        if not (path := "data" if step.among == "directory" else name and self.stage.spots[name].path):
            return
        arguments = ("hold", self.stage.real(path), "--reason", properties.HOLD_REASON, *step.options)
        ran = self._command(step.verb, arguments)
        if ran.code == 0 and name and self.stage.spots[name].state == "gone":
            raise Violation("holds_keep", f"hold exits 0, but {name} is gone", self.stage)
        if ran.code == 0 or "is partly deleted" in ran.err:  # then the hold keeps the rest
            self._note_hold(path, 3 * DAY if step.options else math.inf)

    def release(self, step):
        if paths := sorted(path for path, end in self.holds.items() if end > self.stage.now):
            del self.holds[path := paths[step.pick % len(paths)]]
            self._command(step.verb, ("release", self.stage.real(path)))

    def restore(self, step):
        if name := self._choose(step._replace(among="trash")):
            which = [self.stage.real(self.stage.spots[name].path)] if step.among else ["-p", step.policy, "--run=last"]
            before = self.stage.spots
            self._act(step, "restore", *which)
            for name, spot in self.stage.spots.items():
                if (before[name].state, spot.state) == ("trash", "live"):
                    self._note_hold(spot.path, 7 * DAY)

    def empty(self, step):
        if (name := self._choose(step._replace(among="trash"))) and step.among:
            self._act(step, "trash", "--empty", self.stage.real(self.stage.spots[name].path), named={name})
        elif name:
            self._act(step, "trash", "--empty", "-p", step.policy)

    def save(self, step):
        """A reviewer strikes one line from every other plan."""
        self._command(step.verb, ("scan", "-p", step.policy, "--save", path := self.stage.real("plan.json")))
        with open(path) as file:
            document = json.load(file)
        plan = document["policies"].get(step.policy, {})
        lines = [(part, line) for part in ("delete", "steps") for line in plan.get(part, ())]
        if in_trash := [line["path"] for _, line in lines if ".sweeper-trash" in line["path"]]:
            raise Violation("saved_plans_name_former_paths", in_trash, self.stage)
        if lines and step.pick % 2:
            part, line = lines.pop(step.pick // 2 % len(lines))
            plan[part].remove(line)
            self.stage.transcript.append(f"# struck from the plan: {self.stage.short(line['path'])}")
            with open(path, "w") as file:
                json.dump(document, file)
        self.saved = step.policy, {basename(line["path"]).removesuffix(".gz") for _, line in lines}

    def apply(self, step):
        if not self.saved:
            self.save(step)
        (policy, named), self.saved = self.saved, None
        self._act(step, "apply", self.stage.real("plan.json"), actor=policy, named=named)

    def _choose(self, step):
        names = [name for name, spot in self.stage.spots.items() if step.among in ("any", spot.state)]
        return names[step.pick % len(names)] if names else None

    def _note_hold(self, path, seconds):
        self.holds[path] = max(self.holds.get(path, 0), self.stage.now + seconds)

    def _act(self, step, *arguments, **facts):
        arguments = (*arguments, "--execute")
        if self._command(step.verb, arguments, step.kill_at, **facts).code < 0:
            self.totals["kills"] += 1
            if step.verb == "adhoc":
                self.unfinished[arguments] = arguments
            else:
                names = [facts["actor"]] if "actor" in facts else self.stage.policies
                self.unfinished |= {name: ("run", "-p", name, "--execute") for name in names}

    def _command(self, verb, arguments, kill_at=0, **facts):
        stage = self.stage
        in_force = [path for path, end in self.holds.items() if end > stage.now + 1]
        held = {name for name, spot in stage.spots.items() if any(within(spot.path, path) for path in in_force)}
        markers = {f"{stage.spots[name].path}.keep" for name, entry in stage.entries.items() if entry.is_marked}
        markers = {path for path in markers if os.path.exists(stage.real(path))}
        ran = stage.run(*arguments, kill_at=kill_at, as_stranger=verb == "stranger")
        facts |= {"options": arguments, "is_unsettled": bool(self.unfinished), "has_edits": self.has_edits}
        change = properties.Change(stage, verb, ran, stage.look(), held, markers, **facts)
        self.places |= {stage.spots[name].place: name for name in change.changed if stage.spots[name].place}
        self._count(change)
        for check in (*properties.ALWAYS, *(properties.ON_CHANGE if change.changed else ())):
            self._require(check, change)
        if change.changed and not self.unfinished and not change.was_killed:
            self._check_audit_log()
        return ran

    def _count(self, change):
        self.totals.update(("cases", f"{change.verb} commands"))
        for name in change.changed:
            how = "compressed" if name in change.compressed else change.after[name].state
            how = "moved" if how == change.before[name].state else how
            self.totals[f"entries from {change.before[name].state} to {how}"] += 1

    def _check_audit_log(self):
        self._require(properties.each_change_has_one_line, self.stage, self.places)

    def _require(self, check, *arguments):
        for message in check(*arguments):
            raise Violation(check.__name__, message, self.stage)


def play(story, totals=None):
    """Raises a `Violation` at the first command that breaks a property."""
    with staged(story) as stage:
        sweeper.load_config()  # or every command would be refused, and nothing be checked
        _Player(stage, Counter() if totals is None else totals).play()


def smallest_violation(story, violation):
    """Returns the same violation from the smallest story that has it."""
    found = [violation]

    def still_fails(smaller):
        try:
            play(smaller)
        except Violation as again:
            if again.name == violation.name:
                found.append(again)
                return True
        except sweeper.ConfigError:
            pass
        return False

    shrink(story, still_fails)
    return found[-1]
