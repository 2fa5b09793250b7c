import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from trainer.estimators.discriminant import Scatter, lda, wccn, whitening

SIZE = 6


@pytest.fixture
def speakers(rng):
    return np.repeat(np.arange(20), rng.integers(2, 12, 20))


@pytest.fixture
def vectors(rng, speakers):
    centres = 5 + rng.standard_normal((20, SIZE)) * np.arange(SIZE)
    mixing = np.eye(SIZE) + rng.normal(0, 0.2, (SIZE, SIZE))
    return centres[speakers] + rng.standard_normal((len(speakers), SIZE)) @ mixing


@pytest.fixture
def scatter(vectors, speakers):
    early = speakers < 8
    return Scatter.of([(vectors[early], speakers[early]), (vectors[~early], speakers[~early] - 8)])


def test_scatter_matches_a_loop_over_speakers(vectors, speakers, scatter):
    groups = [vectors[speakers == speaker] for speaker in range(20)]
    offsets = [group.mean(axis=0) - vectors.mean(axis=0) for group in groups]
    assert_allclose(scatter.within, sum((len(g) - 1) * np.cov(g.T) for g in groups))
    between = sum(len(g) * np.outer(o, o) for g, o in zip(groups, offsets, strict=True))
    assert_allclose(scatter.between, between)


def test_projecting_the_scatter_equals_projecting_the_vectors(vectors, speakers, scatter):
    step = lda(scatter, 3, shrinkage=0.1)
    direct = Scatter.of([(step(vectors), speakers)])
    for actual, expected in zip(scatter.projected(step), direct, strict=True):
        assert_allclose(actual, expected, atol=1e-6)


def test_whitening_centres_and_leaves_unit_covariance(vectors, scatter):
    white = whitening(scatter)(vectors)
    assert_allclose(white.T @ white / len(white), np.eye(SIZE), atol=2e-3)
    assert_allclose(white.mean(axis=0), 0, atol=1e-5)


def test_lda_finds_the_axes_of_scikit_learn_in_order(vectors, speakers, scatter):
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit(vectors, speakers).scalings_
    for index, axis in enumerate(lda(scatter, 3, shrinkage=0.0).matrix.dense):
        assert subspace_angles(axis[:, None], theirs[:, [index]]) < 2e-3


def test_wccn_whitens_the_mean_of_the_speakers_covariances(vectors, speakers, scatter):
    after = wccn(scatter, shrinkage=0.0)(vectors)
    covariances = [np.cov(after[speakers == speaker].T, bias=True) for speaker in range(20)]
    assert_allclose(np.mean(covariances, axis=0), np.eye(SIZE), atol=2e-3)
