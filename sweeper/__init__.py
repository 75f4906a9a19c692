"""sweeper: guarded, audited deletion by policy. The names in `__all__` are the public API; all else may change."""

from sweeper._version import __version__

__all__ = [
    "Abort",
    "AbortError",
    "Config",
    "ConfigError",
    "Event",
    "Hold",
    "Plan",
    "Problem",
    "Report",
    "Restoration",
    "Result",
    "Session",
    "SweeperError",
    "UsageError",
    "Verdict",
    "__version__",
    "hold",
    "holds",
    "load_config",
    "plan",
    "release",
    "restore",
    "run",
    "session",
]

TYPE_CHECKING = False  # every start of the command passes through here, so not even `typing` is imported
if TYPE_CHECKING:
    from sweeper._api.config import Config, load_config
    from sweeper._api.holding import Hold, Restoration, hold, holds, release, restore
    from sweeper._api.results import Abort, Event, Plan, Problem, Report, Result, Verdict
    from sweeper._api.running import Session, plan, run, session
    from sweeper.errors import AbortError, ConfigError, SweeperError, UsageError
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'sweeper' has no attribute {name!r}")
        import importlib

        return getattr(importlib.import_module("sweeper._api"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
