"""Compares verdicts that stand in pairs of JSON lines: the host's, then another machine's."""

import json
import sys
from collections import Counter
from pathlib import Path

TOLERANCE = 0.05


def main(path):
    verdicts = list(map(json.loads, Path(path).read_text().splitlines()))
    decisions, worst = Counter(), 0
    for host, other in zip(verdicts[::2], verdicts[1::2], strict=True):
        gap = max(abs(host[key] - other[key]) for key in ("score", "threshold"))
        same = all(host[key] == other[key] for key in ("decision", "speaker", "feature"))
        if not (same and gap <= TOLERANCE):
            sys.exit(f"The verdicts differ:\n{host}\n{other}")
        decisions[host["decision"]] += 1
        worst = max(worst, gap)
    if decisions.keys() != {"accept", "reject"}:
        sys.exit(f"Expected both accepted and rejected claims, not {dict(decisions)}")
    print(f"The same verdicts, {dict(decisions)}; scores within {worst:.0e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
