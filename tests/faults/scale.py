"""How much to do: FAULTS=long for the full proof, FAULTS_SEED=N for other trees and moments."""

import os
import random

if os.environ.get("FAULTS", "") not in ("", "short", "long"):
    raise ValueError(f"FAULTS is {os.environ['FAULTS']!r}; set it to short or long")

LONG = os.environ.get("FAULTS") == "long"
SEED = int(os.environ.get("FAULTS_SEED") or 1)


def scaled(short, long):
    return long if LONG else short


def dice(*labels):
    return random.Random(repr((SEED, *labels)))
