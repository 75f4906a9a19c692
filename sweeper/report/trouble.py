"""Shows what went wrong in planning, in the words of the log."""

from sweeper._text import escape
from sweeper.report.preview import Preview
from sweeper.report.screen import Screen, Style


class Trouble:
    """A warning about the host comes with every policy's plan, but is shown once."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._shown: set[str] = set()

    def show(self, preview: Preview, lead: str = "", indent: str = "  ") -> None:
        if preview.error:
            self._screen.prose(f"{lead}FAILED: {escape(preview.error)}", indent, Style.BAD)
        for abort in preview.aborts:
            self._screen.prose(f"{lead}ABORT ({abort.guard}): {escape(abort.message)}", indent, Style.BAD)
        for warning in preview.warnings:
            if warning not in self._shown:
                self._shown.add(warning)
                text = warning if warning.isprintable() else escape(warning)
                self._screen.prose(f"{lead}WARNING: {text}", indent, Style.NOTICE)

    def show_alone(self, preview: Preview) -> None:
        """With no heading above it, as under --quiet."""
        self.show(preview, f"[{preview.name}] ", "")
