import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from trainer.estimators.discriminant import Scatter
from trainer.estimators.plda import PldaParameters, em_step, fit_plda, initial

SIZE, VOICES = 6, 3


@pytest.fixture
def planted(rng):
    root = rng.normal(0, 0.3, (SIZE, SIZE)) + np.eye(SIZE)
    return PldaParameters(rng.standard_normal((SIZE, VOICES)), root @ root.T)


def drawn(planted, count, rng):
    """Vectors of `count` speakers who have from one to six each, and their speakers."""
    speakers = np.repeat(np.arange(count), rng.integers(1, 7, count))
    centres = 3.0 + rng.standard_normal((count, VOICES)) @ planted.eigenvoices.T
    noise = rng.multivariate_normal(np.zeros(SIZE), planted.noise, len(speakers))
    return centres[speakers] + noise, speakers


def log_likelihood(parameters, centred):
    """Of vectors (N, SIZE) that are all one speaker's."""
    between, count = parameters.eigenvoices @ parameters.eigenvoices.T, len(centred)
    joint = np.kron(np.ones((count, count)), between) + np.kron(np.eye(count), parameters.noise)
    return multivariate_normal(cov=joint).logpdf(centred.ravel())


def trained(scatter, iterations):
    parameters, objectives = initial(scatter, VOICES), []
    for _ in range(iterations):
        parameters, objective = em_step(scatter, parameters)
        objectives.append(objective)
    return parameters, objectives


def test_the_objective_is_the_log_likelihood(planted, rng):
    vectors, speakers = drawn(planted, 20, rng)
    centred = vectors - vectors.mean(axis=0)
    expected = sum(log_likelihood(planted, centred[speakers == each]) for each in range(20))
    objective = em_step(Scatter.of([(vectors, speakers)]), planted)[1]
    assert objective - 0.5 * vectors.size * np.log(2 * np.pi) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("speakers", [4, 100])
def test_em_never_lowers_the_objective(planted, rng, speakers):
    objectives = trained(Scatter.of([drawn(planted, speakers, rng)]), 60)[1]
    assert np.diff(objectives).min() > -1e-8
    assert objectives[-1] > objectives[0] + 1


def test_planted_parameters_are_recovered(planted, rng):
    fitted = trained(Scatter.of([drawn(planted, 8000, rng)]), 10)[0]
    between, expected = (p.eigenvoices @ p.eigenvoices.T for p in (fitted, planted))
    assert np.linalg.norm(between - expected) < 0.05 * np.linalg.norm(expected)
    assert np.linalg.norm(fitted.noise - planted.noise) < 0.03 * np.linalg.norm(planted.noise)


def test_the_score_is_the_ratio_of_one_speaker_to_two(planted, rng):
    scatter = Scatter.of([drawn(planted, 200, rng)])
    parameters = trained(scatter, 10)[0]
    project, plda = fit_plda(scatter, VOICES, iterations=10, shrinkage=0.0)
    vectors = drawn(planted, 3, rng)[0]
    projected, centred = project(vectors), vectors - scatter.mean
    alone = np.array([log_likelihood(parameters, x[None]) for x in centred])
    paired = [[log_likelihood(parameters, np.array([x, y])) for y in centred] for x in centred]
    scores = plda.claim_side(projected) @ plda.enrolment_side(projected).T
    assert_allclose(scores, paired - alone - alone[:, None], rtol=2e-3, atol=2e-3)
