"""A script that stats paths until a deadline. It imports nothing of sweeper's, so that it starts quickly."""

import marshal
import os
import stat
import sys
import threading
import time

_STUCK_SECONDS = 0.01


def main(patience: float) -> None:
    """Reads a list of paths, and writes the answers by their index in it."""
    paths = marshal.loads(sys.stdin.buffer.read())
    waiting = list(enumerate(paths))
    answers: dict[int, tuple[tuple[int, int], bool] | None] = {}
    finished = threading.Event()

    def work() -> None:
        while True:
            try:
                number, path = waiting.pop()
            except IndexError:
                break
            answers[number] = _stat(path)
        if len(answers) == len(paths):
            finished.set()

    # More threads join while paths wait, so that a stalled path does not hold up the rest.
    deadline = time.monotonic() + patience
    while not finished.is_set() and time.monotonic() < deadline:
        if waiting:
            threading.Thread(target=work, daemon=True).start()
            deadline = time.monotonic() + patience
        finished.wait(_STUCK_SECONDS)
    with open(1, "wb") as output:  # closed here, because a stuck thread would keep it open past the exit
        output.write(marshal.dumps(answers.copy()))
    os._exit(0)


def _stat(path: str) -> tuple[tuple[int, int], bool] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino), status.st_nlink > 1 and stat.S_ISREG(status.st_mode)


if __name__ == "__main__":
    main(float(sys.argv[1]))
