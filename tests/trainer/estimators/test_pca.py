import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from trainer.estimators.pca import two_level_pca


@pytest.mark.parametrize(
    ("count", "size", "slices", "slice_dimensions"),
    [(30, 200, 4, 6), (80, 43, 4, 5), (30, 200, 4, 29), (80, 40, 1, 40)],
)
def test_both_levels_match_pca_of_the_slices_pcas(rng, count, size, slices, slice_dimensions):
    vectors, unseen = np.split(
        2 + rng.normal(0, rng.uniform(0.2, 3, size), (count + 5, size)), [-5]
    )
    columns = np.array_split(np.arange(size), slices)
    firsts = [PCA(slice_dimensions, svd_solver="full").fit(vectors[:, own]) for own in columns]

    def first_level(rows):
        return np.hstack(
            [p.transform(rows[:, own]) for p, own in zip(firsts, columns, strict=True)]
        )

    second = PCA(8, svd_solver="full").fit(first_level(vectors))
    expected = second.transform(first_level(np.vstack([vectors, unseen])))

    step, projected = two_level_pca(vectors.astype(np.float32), slices, slice_dimensions, 8)
    signs = np.sign(np.sum(projected * expected[:count], axis=0))
    assert_allclose(projected * signs, expected[:count], atol=5e-3)
    assert_allclose(step(np.vstack([vectors, unseen])) * signs, expected, atol=5e-3)


def test_directions_that_the_vectors_do_not_span_are_left_out(rng):
    vectors = (rng.standard_normal((20, 3)) @ rng.standard_normal((3, 50))).astype(np.float32)
    step, projected = two_level_pca(vectors, 2, 19, 10)
    assert projected.shape == (20, 3)
    assert_allclose(step.matrix.dense @ step.matrix.dense.T, np.eye(3), atol=1e-4)
