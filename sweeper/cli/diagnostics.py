"""Messages for standard error. The audit log never goes through here: loguru can lose lines."""

import sys
from functools import cache
from typing import TYPE_CHECKING

from sweeper._text import printable

if TYPE_CHECKING:
    from loguru import Logger


@cache
def logger() -> "Logger":
    """Returns the logger. It is imported late, since loguru takes longer to load than a small sweep to run."""
    from loguru import logger

    logger.remove()
    if sys.stderr:
        logger.add(
            sys.stderr, format="sweeper: <level>{message}</level>", level="INFO", diagnose=False, backtrace=False
        )
    return logger


def complain(*messages: str) -> None:
    for message in messages:
        logger().error("{}", printable(message))


def warn(*warnings: str) -> None:
    for warning in warnings:
        logger().warning("WARNING: {}", printable(warning))


def remark(*messages: str) -> None:
    for message in messages:
        logger().info("{}", printable(message))
