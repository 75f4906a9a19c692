"""Shows what went wrong in planning, in the words of the log."""

from sweeper._text import escape, printable
from sweeper.records.lines import Repeats
from sweeper.terminal.screen import Screen, Style
from sweeper.views.preview import Preview


class Trouble:
    """A warning about the host comes with every policy's plan, but is shown once."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._shown: set[str] = set()

    def show(self, preview: Preview, lead: str = "", indent: str = "  ") -> None:
        messages = [("FAILED", escape(preview.error))] if preview.error else []
        messages += [(f"ABORT ({abort.guard})", escape(abort.message)) for abort in preview.aborts]
        messages += [("WARNING", printable(warning)) for warning in preview.warnings if warning not in self._shown]
        self._shown.update(preview.warnings)
        repeats, places = Repeats(), preview.places
        admitted = [message for message in messages if repeats.admits(*message)]
        for head, text in (*admitted, *repeats.summaries()):
            style = Style.NOTICE if head == "WARNING" else Style.BAD
            self._screen.prose(f"{lead}{head}: {text}", indent, style, places)

    def show_alone(self, preview: Preview) -> None:
        """Shows it with no heading above, as under --quiet."""
        self._shown.update(preview.plan.routine_warnings if preview.plan else ())
        self.show(preview, f"[{preview.name}] ", "")
