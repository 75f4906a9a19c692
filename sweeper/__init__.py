"""sweeper: guarded, audited deletion by policy."""

from sweeper._version import __version__

__all__ = ["__version__"]
