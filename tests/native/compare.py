"""Compares one run of check.c with the host's scalar output.

Usage: compare.py HOST_OUTPUT OUTPUT [INSTRUCTION_SET that the run must have chosen]
"""

import math
import sys
from collections import defaultdict
from pathlib import Path

TOLERANCE = 2e-4


def read(path):
    """The arrays of each instruction set, and the name of the chosen one."""
    *lines, last = Path(path).read_text().splitlines()
    arrays = defaultdict(list)
    for isa, name, *values in map(str.split, lines):
        arrays[isa].append((name, list(map(float, values))))
    return arrays, last.removeprefix("best ")


def main(host_path, path, expected_best=None):
    reference = read(host_path)[0]["plain"]
    outputs, best = read(path)
    if best not in outputs or expected_best not in (None, best):
        sys.exit(f"{path}: chose {best}, not {expected_best}")
    for isa, arrays in outputs.items():
        worst = 0
        for (name, expected), (_, actual) in zip(reference, arrays, strict=True):
            error = math.dist(actual, expected) / math.hypot(*expected)
            if not error <= TOLERANCE:
                sys.exit(f"{path}: {name} on {isa} is {error:.1e} from the host's")
            worst = max(worst, error)
        print(f"{Path(path).stem}, {isa}: {len(arrays)} arrays within {worst:.0e} of the host's")


if __name__ == "__main__":
    main(*sys.argv[1:])
