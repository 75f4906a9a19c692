"""Looks through `nice`, `sudo` and other commands that only run the rest of their words."""

import os
import re

from sweeper.importing.job import Job
from sweeper.importing.notes import refuse
from sweeper.importing.shell import ASSIGNMENT

# For each, the options that take a value, and how many operands come before the command.
WRAPPERS = {
    "nice": (("-n",), 0),
    "ionice": (("-c", "-n"), 0),
    "nohup": ((), 0),
    "time": ((), 0),
    "chronic": ((), 0),
    "exec": ((), 0),
    "env": ((), 0),
    "sudo": (("-u",), 0),
    "timeout": (("-k", "-s"), 1),
    "flock": (("-w", "-E"), 1),
}
_SWITCH = re.compile(r"-[cn]?-?[0-9]+|-[ntxe]+|--nonblock|--(?:adjustment|class|classdata|timeout)=\S+")


def unwrap(typed: list[str], job: Job) -> tuple[str, list[str]]:
    """Returns the name of the command that does the work, and its arguments as typed."""
    while typed and (assigned := ASSIGNMENT.match(typed[0])):
        job.exported -= {assigned[1]}
        typed = typed[1:]
    name = os.path.basename(job.expand(typed[:1])[0].text) if typed else "an empty command"
    if name not in WRAPPERS:
        return name, typed[1:]
    (valued, operands), typed = WRAPPERS[name], typed[1:]
    if name == "sudo":
        job.exported &= {"HOME"}
    while typed and typed[0].startswith("-"):
        if (name, typed[0]) == ("sudo", "-u") and typed[1:]:
            job.variables.setdefault("HOME", "")  # the caller's, while the user is now another
            job.user = job.expand(typed[1:2])[0].text
        elif typed[0] not in valued and not _SWITCH.fullmatch(typed[0]):
            option = typed[0].partition("=")[0] if typed[0].startswith("--") else typed[0][:2]
            refuse(f"{name} {option}", "import the command behind it alone")
        typed = typed[1 + (typed[0] in valued) :]
    if name == "flock":
        job.notes.reviews.append(
            "The policy does not wait for flock's lock; if only this line takes it, leave flock out."
        )
    else:
        job.notes.differences.append(f"{name} is dropped.")
    typed = typed[operands:]
    return unwrap(["sh", *typed] if name == "flock" and typed[:1] == ["-c"] else typed, job)
