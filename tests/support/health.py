"""Reads a policy's health as its monitoring would."""

import re
import shlex
import subprocess

METRICS = 'metrics_file = "@/metrics/sweeper.prom"'


def problems(world):
    """Returns the kinds of problem of the policy `p`, on which `status --check` and the metrics must agree."""
    ran = world.run("status", "--check", "--json", code=None)
    status = ran.json()["policies"]["p"]
    kinds = {each["kind"] for each in status["open_problems"]}
    assert ran.code == (not status["healthy"]) == bool(kinds or status["last_run"]["exit_code"])
    metrics = (world / "metrics/sweeper.prom").read_text()
    assert set(re.findall(r'^sweeper_problem{policy="p",problem="(.*)"} 1$', metrics, re.M)) == kinds
    return kinds


def follow_advice(world, text):
    """Runs the command that a message ends with."""
    program, *arguments = shlex.split(re.search(r"run: ([^)\n]*)", text)[1])
    if program == "sweeper":
        world.run(*arguments)
    else:
        subprocess.run([program, *arguments], check=True)
