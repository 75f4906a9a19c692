"""Keeps what `top` measured, so that the next look shows growth."""

import os
from dataclasses import replace

from sweeper.commands.footprint.state import read_state, write_state
from sweeper.commands.top.report import Report
from sweeper.config.model import Config
from sweeper.pipeline.runner import others_can_write


def record(config: Config, report: Report) -> list[str]:
    """Returns warnings. A user who may only look records nothing, and nor does an incomplete measurement."""
    state_dir = config.settings.state_dir
    is_denied = os.path.exists(state_dir) and not os.access(state_dir, os.W_OK)
    if is_denied or report.unreadable or any(map(others_can_write, config.files)):
        return []
    earlier = read_state(state_dir)
    figures = earlier.figures.after(report.reading, {report.mount_point: report.bytes.used})
    return [] if figures == earlier.figures else write_state(state_dir, earlier, replace(earlier, figures=figures))
