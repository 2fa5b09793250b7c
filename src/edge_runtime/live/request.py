"""The verdict on a spoken request, all of which will be obeyed if it is accepted."""

import numpy as np

from edge_runtime.live.stream import decide
from edge_runtime.verdict import Verdict
from edge_runtime.verifier import Verifier


def judge_request(
    verifier: Verifier, speaker: str | None, samples: np.ndarray, rate: int
) -> Verdict:
    return decide(verifier, speaker, samples, rate)
