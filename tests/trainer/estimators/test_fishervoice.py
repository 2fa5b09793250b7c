import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh

from trainer.estimators.fishervoice import (
    fishervoice,
    nonparametric_scatter,
    random_subspace,
    stacked_projection,
)


def naive_scatter(vectors, speakers, neighbours):
    def nearest(index, speaker):
        others = [v for i, v in enumerate(vectors) if speakers[i] == speaker and i != index]
        return sorted(others, key=lambda v: np.linalg.norm(v - vectors[index]))[:neighbours]

    scatter = np.zeros((vectors.shape[1],) * 2)
    for index, (x, speaker) in enumerate(zip(vectors, speakers, strict=True)):
        for other in set(speakers) - {speaker}:
            own, foreign = nearest(index, speaker), nearest(index, other)
            if own:
                near, far = (np.linalg.norm(x - each[-1]) for each in (own, foreign))
                difference = x - np.mean(foreign, axis=0)
                scatter += min(near, far) / (near + far) * np.outer(difference, difference)
    return scatter


def labelled(rng, sizes):
    speakers = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    vectors = rng.standard_normal((len(sizes), 5))[speakers]
    vectors += rng.normal(0, [0.2, 0.5, 1, 1, 2], vectors.shape)
    return vectors - vectors.mean(axis=0), speakers


@pytest.mark.parametrize("sizes", [(8, 8, 8, 8), (1, 2, 4, 5, 11)])
@pytest.mark.parametrize("neighbours", [1, 4])
def test_the_scatter_matches_a_naive_loop(rng, sizes, neighbours):
    vectors, speakers = labelled(rng, sizes)
    expected = naive_scatter(vectors, speakers, neighbours)
    assert_allclose(nonparametric_scatter(vectors, speakers, neighbours), expected, atol=1e-8)


def test_the_projection_is_that_of_equations_7_and_8(rng):
    vectors, speakers = labelled(rng, (8,) * 6)
    within = np.mean([np.cov(vectors[speakers == s].T, bias=True) for s in range(6)], axis=0)
    values, axes = eigh(within)
    second = axes / np.sqrt(values)
    expected = second @ eigh(naive_scatter(vectors @ second, speakers, 4))[1][:, :-4:-1]
    actual = fishervoice(vectors.astype(np.float32), speakers, 3, 4, shrinkage=0.0).T
    assert_allclose(actual * np.sign(np.sum(actual * expected, axis=0)), expected, atol=0.02)


def test_a_subspace_keeps_the_leading_axes_and_draws_the_rest_from_the_pool(rng):
    subspaces = np.array([random_subspace(20, 6, 5, rng) for _ in range(50)])
    assert (subspaces[:, :6] == np.arange(6)).all()
    assert all(len(set(subspace)) == 11 for subspace in subspaces)
    assert set(subspaces[:, 6:].ravel()) == set(range(6, 20))


def test_one_stacked_map_gives_every_classifier_in_turn(rng):
    subspaces = [random_subspace(9, 2, 3, rng) for _ in range(4)]
    projections, vectors = rng.standard_normal((4, 2, 5)), rng.standard_normal((7, 12))
    expected = [vectors[:, own] @ p.T for own, p in zip(subspaces, projections, strict=True)]
    actual = stacked_projection(subspaces, projections, 12)(vectors)
    assert_allclose(actual, np.hstack(expected), atol=1e-5)
