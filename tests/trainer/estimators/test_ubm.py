import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.mixture import GaussianMixture

from firmware_bindings.kernels import Mixture
from trainer.estimators.ubm import accumulate, fit_ubm, maximise, regrown
from trainer.recipe import UbmSettings


def em(state, frames, iterations, **options):
    """The last state, and the log-likelihood of each state before it."""
    likelihoods = []
    for _ in range(iterations):
        sums = accumulate(Mixture(*state), frames, **options)
        state = maximise(sums)
        likelihoods.append(sums.log_likelihood / len(frames))
    return state, likelihoods


@pytest.fixture
def frames(make_ubm, speak):
    return speak(make_ubm(6, 4, spread=1.5), 3000)


@pytest.fixture
def start(frames):
    return np.full(6, 1 / 6), frames[:6].astype(float), np.ones((6, 4))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_em_follows_scikit_learn(frames, start):
    theirs = GaussianMixture(6, covariance_type="diag", tol=0, reg_covar=0, max_iter=8)
    theirs.set_params(weights_init=start[0], means_init=start[1], precisions_init=1 / start[2])
    theirs.fit(frames.astype(float))
    (weights, means, variances), likelihoods = em(start, frames, 8, min_posterior=0.0)
    assert_allclose(weights, theirs.weights_, atol=1e-4)
    assert_allclose(means, theirs.means_, atol=1e-3)
    assert_allclose(variances, theirs.covariances_, atol=1e-3)
    assert likelihoods[-1] == pytest.approx(theirs.lower_bound_, abs=1e-4)


def test_em_never_lowers_the_likelihood(frames, start):
    likelihoods = em(start, frames, 25)[1]
    assert np.diff(likelihoods).min() > -1e-5
    assert likelihoods[-1] > likelihoods[0] + 0.5


def test_a_planted_mixture_is_recovered(make_ubm, speak, make_dataset):
    planted = make_ubm(4, 6, spread=4.0)
    data = make_dataset(planted.feature, [[speak(planted, 1000)] for _ in range(12)])
    ubm = fit_ubm(data, planted.feature, UbmSettings(gaussians=4, iterations=30), seed=0)
    order = linear_sum_assignment(cdist(planted.centres, ubm.centres))[1]
    assert_allclose(ubm.weights[order], planted.weights, atol=0.02)
    assert_allclose(ubm.centres[order], planted.centres, atol=0.1)
    assert_allclose(ubm.whitening[order], planted.whitening, rtol=0.06)


def test_a_starved_gaussian_gives_way_to_half_of_the_heaviest(rng):
    state = np.array([0.7, 1e-6, 0.3]), np.array([[0.0], [50.0], [9.0]]), np.ones((3, 1))
    weights, means, _ = regrown(state, 3, frames=1000, rng=rng)
    assert_allclose(weights, [0.35, 0.3, 0.35])
    assert_allclose(np.sort(means[:, 0]), [-0.2, 0.2, 9.0])
