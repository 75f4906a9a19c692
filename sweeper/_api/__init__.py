"""The public API. Its types are its own, so that the engine's can change."""

# ruff: noqa: F401
# `sweeper.__all__` lists these names.
from sweeper._api.config import Config, load_config
from sweeper._api.holding import Hold, Restoration, hold, holds, release, restore
from sweeper._api.results import Abort, Event, Plan, Problem, Report, Result, Verdict
from sweeper._api.running import Session, plan, run, session
from sweeper.errors import AbortError, ConfigError, SweeperError, UsageError
