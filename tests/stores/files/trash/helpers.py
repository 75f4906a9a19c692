"""What the tests of the trash share: a policy's keys, a later clock, and a look inside."""

from sweeper.linux.cursor import opened
from sweeper.records import trash_format
from tests.support.world import DAY

KEYS = 'max_age = "1d"\nmin_keep = 0\ntrash = "7d"\n'
TRASH = "data/.sweeper-trash"


def later(days):
    """A patch that moves the clock by which a run plans."""
    return f"import time, types\nseams.run_clock.set(types.SimpleNamespace(time=lambda: time.time() + {days * DAY}))"


def in_trash(world, trash=TRASH):
    """Maps the former path of each entry to where it is now."""
    found = {}
    for batch in (world / trash).iterdir() if (world / trash).exists() else ():
        with opened(str(batch)) as descriptor:
            paths = trash_format.read_entries(descriptor).paths
            found |= {paths[number]: batch / str(number) for number in trash_format.entry_numbers(descriptor)}
    return found
