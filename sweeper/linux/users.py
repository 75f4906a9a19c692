"""Who is running sweeper."""

import os
import pwd


def acting_user() -> str:
    """Returns the user's name, and under sudo the person's too: "alice as root"."""
    try:
        name = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        name = f"uid {os.geteuid()}"
    person = os.environ.get("SUDO_USER")
    return f"{person} as {name}" if person and person != name else name
