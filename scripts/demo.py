"""Builds behind a `current` link, swept by the real command in a temporary directory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HOUR = 3600
EXAMPLE = Path(__file__).resolve().parent.parent / "etc" / "examples" / "builds.toml"


def make_builds(home, ages):
    names = []
    for age in ages:
        made = time.time() - age
        build = home / "srv" / "builds" / time.strftime("%Y%m%d-%H%M%S", time.gmtime(made))
        build.mkdir(parents=True)
        (build / "app.bin").write_bytes(bytes(64 * 1024))
        for path in (build / "app.bin", build):
            os.utime(path, (made, made))
        names.append(build.name)
    return names


def point_current_at(home, name):
    link = home / "srv" / "current"
    link.unlink(missing_ok=True)
    link.symlink_to(f"builds/{name}")


def explain(text):
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else f"\n{text}")


def show(command, lines):
    print(f"$ {command}")
    if len(lines) > 10:
        lines = [*lines[:5], f"... {len(lines) - 8} more lines ...", *lines[-3:]]
    print(*lines, sep="\n")


def sweeper(home, *arguments):
    environment = {**os.environ, "SWEEPER_CONFIG": str(home / "sweeper.toml")}
    command = [sys.executable, "-m", "sweeper", *arguments]
    ran = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    show(" ".join(["sweeper", *arguments]), ran.stdout.splitlines())
    print(f"({len(os.listdir(home / 'srv' / 'builds'))} builds are on disk)")


def main(home):
    ages = [n * 2.7 * HOUR for n in range(62)] + [(171 + 3 * n) * HOUR for n in range(79)]
    point_current_at(home, make_builds(home, ages)[0])
    policy = EXAMPLE.read_text().replace('"/srv/', '"srv/')
    (home / "sweeper.toml").write_text(f'[settings]\naudit_log = "audit.log"\nstate_dir = "state"\n\n{policy}')
    (home / "sweeper.toml").chmod(0o644)

    explain("There are 141 builds, 79 of them over a week old, and this policy:")
    print(*(line for line in policy.splitlines() if line and not line.startswith("#")), sep="\n")
    explain("1. Without --execute, sweeper only says what it would do.")
    sweeper(home)
    explain("2. With --execute it does just that.")
    sweeper(home, "--execute")
    explain("3. Two month-old builds are restored, and `current` is rolled back to one. A guard keeps it.")
    point_current_at(home, make_builds(home, [720 * HOUR, 723 * HOUR])[0])
    sweeper(home, "--execute")
    explain("4. The audit log has a line for every deletion.")
    show("tail -n 4 audit.log", (home / "audit.log").read_text().splitlines()[-4:])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="demo-") as directory:
        main(Path(directory).resolve())
