"""Notices that recorded dry runs have taken the place of real ones."""

from sweeper.config.model import Config
from sweeper.core.problem import Problem


def left_in_dry_run(config: Config, name: str) -> Problem:
    fix = f"pass --execute again, or if dry runs are meant, run: {config.command('approve', name)}"
    return Problem("left-in-dry-run", f"earlier runs were real, but this is a dry run, so nothing is cleaned; {fix}")
