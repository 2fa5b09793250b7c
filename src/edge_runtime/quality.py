"""Measures of a recording's channel, taken from the front end's levels."""

import math

import numpy as np
from numpy.typing import NDArray

DECIBELS = 10 / math.log(10)  # in one unit of level


def signal_to_noise(levels: NDArray[np.float32], mask: NDArray[np.bool_]) -> float:
    """Decibels from the quietest frames around the speech to its loud ones."""
    energy = np.sort(levels[mask, 0])
    if not len(energy):
        return 0.0
    return DECIBELS * float(energy[len(energy) * 9 // 10] - energy[len(energy) // 20])


def is_narrowband(levels: NDArray[np.float32], mask: NDArray[np.bool_]) -> bool:
    """Whether the speech was ever sampled at 8 kHz."""
    speech = levels[mask]
    return bool(len(speech) and speech[:, 21].max() < speech[:, 20].max() - 7)
