"""The universal background model, and the statistics that it draws from frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from edge_runtime.arrays import Array, require
from edge_runtime.features import Feature
from edge_runtime.matrix import Matrix
from firmware_bindings.kernels import Mixture

Result = TypeVar("Result")
MIN_POSTERIOR = 0.01


@dataclass(frozen=True, eq=False)
class Ubm:
    """A diagonal Gaussian mixture: `weights` (C,), `means` and `log_deviations` (D, C).

    A row for each dimension gives each dimension its own scale when quantized. Log densities are
    divided by `temperature`: above one, each frame is shared among more Gaussians.
    """

    feature: Feature
    weights: Array
    means: Matrix
    log_deviations: Matrix
    temperature: float = 1.0

    def __post_init__(self) -> None:
        shape = (self.feature.dimensions, *self.weights.shape)
        require(self.means.shape == self.log_deviations.shape == shape, "a UBM's shapes differ")
        require(1 <= self.temperature <= 100, "the temperature must be from 1 to 100")

    @property
    def shape(self) -> tuple[int, int]:
        """Of one recording's sums."""
        return self.means.shape[1], self.means.shape[0]

    @cached_property
    def centres(self) -> Array:
        """(C, D)"""
        return np.ascontiguousarray(self.means.dense.T)

    @cached_property
    def whitening(self) -> Array:
        """Inverse standard deviations, (C, D)."""
        return np.ascontiguousarray(np.exp(-self.log_deviations.dense.T))

    @cached_property
    def mixture(self) -> Mixture:
        # A tempered mixture is a plain one with wider Gaussians and other weights.
        volumes = self.log_deviations.dense.sum(axis=0, dtype=float)
        logs = (np.log(self.weights) + (self.temperature - 1) * volumes) / self.temperature
        weights = np.exp(np.maximum(logs - logs.max(), -80))
        return Mixture(weights / weights.sum(), self.centres, self.temperature / self.whitening**2)

    def evidence(self, frames: Array, keep_frames: bool = False) -> "Evidence":
        """The statistics of one recording's `frames` (T, D)."""
        counts, sums, _, likelihood = self.mixture.statistics(frames, min_posterior=MIN_POSTERIOR)
        sums -= counts[:, None] * self.centres
        sums *= self.whitening
        return Evidence(counts[None], sums[None], [frames] if keep_frames else [], likelihood)

    def log_densities(self, frames: Array) -> Array:
        """log (weight * density) of every Gaussian, less a constant: (T, D) to (T, C)."""
        linear, quadratic, constant = self._polynomial
        densities: Array = frames @ linear + (frames * frames) @ quadratic + constant
        return densities

    @cached_property
    def _polynomial(self) -> tuple[Array, Array, Array]:
        means, log_deviations = self.means.dense, self.log_deviations.dense
        xp = means.__array_namespace__()
        precisions = xp.exp(-2 * log_deviations)
        spread = xp.sum(log_deviations + 0.5 * means * means * precisions, axis=0)
        terms = means * precisions, -0.5 * precisions, xp.log(self.weights) - spread
        linear, quadratic, constant = (term / self.temperature for term in terms)
        return linear, quadratic, constant


class Encoder(Protocol):
    """Turns a feature's frames into evidence: a UBM, or a network in its place."""

    @property
    def feature(self) -> Feature: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    def evidence(self, frames: Array, keep_frames: bool = False) -> "Evidence": ...


class Evidence:
    """What B recordings tell one encoder. For a UBM:

    `counts` (B, C) are occupancies. `sums` (B, C, D) are first-order statistics, centred on the
    UBM's means and divided by its deviations, so every scorer works in that whitened space.
    `frames` holds each recording's (T, D) frames, and is empty unless a scorer asked for them.
    """

    def __init__(
        self, counts: Array, sums: Array, frames: Sequence[Array] = (), log_likelihood: float = 0.0
    ) -> None:
        self.counts = counts
        self.sums = sums
        self.frames = frames
        self.log_likelihood = log_likelihood
        self._results: dict[object, Any] = {}

    def __add__(self, later: "Evidence") -> "Evidence":
        """The same recordings, continued."""
        return Evidence(
            self.counts + later.counts,
            self.sums + later.sums,
            [np.concatenate(pair) for pair in zip(self.frames, later.frames, strict=True)],
            self.log_likelihood + later.log_likelihood,
        )

    @classmethod
    def stack(cls, batches: Sequence["Evidence"]) -> "Evidence":
        return cls(
            np.concatenate([batch.counts for batch in batches]),
            np.concatenate([batch.sums for batch in batches]),
            [frames for batch in batches for frames in batch.frames],
            sum(batch.log_likelihood for batch in batches),
        )

    def once(self, owner: object, compute: Callable[[], Result]) -> Result:
        """Compute a part's result a single time, however many scorers share that part."""
        if owner not in self._results:
            self._results[owner] = compute()
        result: Result = self._results[owner]
        return result
