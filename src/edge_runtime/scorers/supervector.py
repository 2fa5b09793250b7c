"""The MAP supervector: how far a recording moves each of the UBM's means."""

import math
from dataclasses import dataclass

from edge_runtime.arrays import Array, namespace, require, unit_length
from edge_runtime.evidence import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class MapSupervectors:
    """Each Gaussian's shift from `centres`, times `scales`, at unit length over all of them.

    Both are (C, D) in the UBM's whitened space. Under tempered posteriors the frames of a Gaussian
    have a mean and a spread that are not its own, and these two take that out.
    """

    centres: Array
    scales: Array
    relevance: float

    def __post_init__(self) -> None:
        require(self.centres.shape == self.scales.shape, "a supervector's shapes differ")
        require(self.relevance > 0, "relevance must be positive")

    @property
    def size(self) -> int:
        return math.prod(self.centres.shape)

    def vectors(self, evidence: Evidence) -> Array:
        counts = evidence.counts[:, :, None]
        shifts = (evidence.sums - counts * self.centres) * self.scales / (counts + self.relevance)
        return unit_length(namespace(shifts).reshape(shifts, (-1, self.size)))
