import numpy as np
import pytest
from scipy import special, stats

from edge_runtime.features import Cepstra, Feature
from edge_runtime.matrix import Matrix
from edge_runtime.ubm import Ubm
from firmware_bindings.frontend import FrontEndSettings
from trainer.estimators.supervector import map_supervectors


@pytest.mark.parametrize("temperature", [1.0, 2.5])
def test_a_supervector_is_the_standardised_map_shift_under_tempered_posteriors(temperature):
    rng = np.random.default_rng(0)
    weights = rng.dirichlet([9] * 4).astype(np.float32)
    means, deviations = rng.normal(size=(4, 3)), rng.uniform(0.6, 1.6, (4, 3))
    feature = Feature((Cepstra(FrontEndSettings(coefficients=3)),))
    ubm = Ubm(feature, weights, Matrix.of(means.T), Matrix.of(np.log(deviations.T)), temperature)
    corpus, frames = (
        rng.normal(m, 1.3, (n, 3)).astype(np.float32) for m, n in ((0, 3000), (0.4, 90))
    )

    def moments(rows):
        logs = np.log(weights) + stats.norm.logpdf(rows[:, None], means, deviations).sum(axis=2)
        posteriors = special.softmax(logs / temperature, axis=1)
        np.testing.assert_allclose(
            special.softmax(ubm.log_densities(rows), axis=1), posteriors, atol=1e-4
        )
        return posteriors.sum(axis=0)[:, None], posteriors.T @ rows, posteriors.T @ rows**2

    total, first, second = moments(corpus)
    counts, sums, _ = moments(frames)
    centre = first / total
    shifts = (sums - counts * centre) / (counts + 4) * np.sqrt(total / (second / total - centre**2))
    vector = map_supervectors(ubm, corpus, 4.0).vectors(ubm.evidence(frames))[0]
    np.testing.assert_allclose(vector, shifts.ravel() / np.linalg.norm(shifts), atol=0.01)
