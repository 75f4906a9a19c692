"""Measures the daemon's resident memory while it is idle, and over many real runs.

    python benchmarks/daemon_memory.py [--runs 1000]

A hundred policies on temporary directories each run every minute, so a thousand runs take ten minutes.
Exits with 1 if the daemon passes 60 MiB, or grows by more than 1 MiB after its first round.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

MIB = 1024 * 1024
MOST_RESIDENT_MIB = 60
MOST_GROWTH_MIB = 1


def write_config(top: Path, policies: int) -> Path:
    text = '[settings]\naudit_log = "log/audit.log"\nstate_dir = "state"\nmetrics_file = "metrics/sweeper.prom"\n'
    for number in range(policies):
        (top / f"data-{number}").mkdir()
        (top / f"data-{number}" / "new").touch()
        text += f'[policy.p{number}]\nroot = "data-{number}"\nmax_age = "7d"\nschedule = "* * * * *"\n'
    config = top / "sweeper.toml"
    config.write_text(text)
    config.chmod(0o644)
    return config


def add_old_files(top: Path) -> None:
    for root in top.glob("data-*"):
        (root / "old").touch()
        os.utime(root / "old", (0, 0))


def measure(top: Path, runs: int, policies: int) -> list[float]:
    """Resident MiB at start, and after each round of runs."""
    command = [sys.executable, "-m", "sweeper", "daemon", "--execute", "--config", str(write_config(top, policies))]
    samples: list[float] = []
    ended = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as daemon:
        assert daemon.stdout
        process = psutil.Process(daemon.pid)
        try:
            for line in daemon.stdout:
                ended += "] Done. " in line
                if " started with " in line or ("] Done. " in line and (ended % policies == 0 or ended == runs)):
                    samples.append(process.memory_info().rss / MIB)
                    print(f"{ended:5} runs  {samples[-1]:5.1f} MiB  {process.num_fds()} descriptors", flush=True)
                    add_old_files(top)
                if ended == runs:
                    return samples
        finally:
            daemon.terminate()
            daemon.stdout.read()
    sys.exit(f"the daemon ended after {ended} runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--policies", type=int, default=100)
    arguments = parser.parse_args()
    if min(arguments.runs, arguments.policies) < 1:
        parser.error("--runs and --policies must be at least 1")
    with tempfile.TemporaryDirectory(prefix="sweeper-bench-") as top:
        samples = measure(Path(top), arguments.runs, arguments.policies)
    growth = samples[-1] - samples[1]
    print(f"highest: {max(samples):.1f} MiB; growth after the first round: {growth:+.1f} MiB")
    sys.exit(max(samples) > MOST_RESIDENT_MIB or growth > MOST_GROWTH_MIB)


if __name__ == "__main__":
    main()
