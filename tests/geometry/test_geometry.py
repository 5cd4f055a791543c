import warnings

import numpy as np
import pytest
import torch
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from fsl_core.geometry import projection
from fsl_core.geometry.duplicates import components, near_copies
from fsl_core.geometry.margin import hard_margin
from fsl_core.geometry.neighbours import nearest, neighbours
from fsl_core.geometry.products import Points, large_gram
from fsl_core.geometry.projection import ProjectionSpec, project
from fsl_core.geometry.spectra import (
    cumulative_energy,
    grassmann_distances,
    principal_angles,
    principal_directions,
    scale_to_plane,
)
from fsl_core.geometry.umap import fit_umap
from tests.helpers import blobs


def tensor(values):
    return torch.tensor(values, dtype=torch.float32)


def test_neighbours_are_exact_across_blocks_and_far_from_the_origin():
    points = np.float32(np.random.default_rng(0).normal(100, 1, (40_000, 6)))
    rows = torch.tensor([0, 32_768, 39_999])
    distances, found = neighbours(tensor(points), 5, rows)
    direct = cdist(points[rows], points)
    np.testing.assert_array_equal(found, direct.argsort(1)[:, 1:6])
    np.testing.assert_allclose(distances, np.sort(direct, 1)[:, 1:6], rtol=1e-5)
    assert nearest(tensor(points[:2]), tensor(points[:3]), 9)[0][:, 0].tolist() == [0, 0]


@pytest.mark.parametrize("count", [10, 100])
def test_spectra_agree_with_scikit_learn(count):
    points = blobs(each=count)[0]
    reference = PCA().fit(points)
    np.testing.assert_allclose(
        cumulative_energy(torch.tensor(points)), reference.explained_variance_ratio_.cumsum(), atol=1e-9
    )
    np.testing.assert_allclose(
        np.abs(reference.components_[:3] @ principal_directions(torch.tensor(points), 3).numpy()), np.eye(3), atol=1e-7
    )


def test_principal_angles_agree_with_scipy():
    bases = torch.linalg.qr(torch.tensor(np.random.default_rng(0).normal(size=(3, 9, 4)))).Q
    expected = subspace_angles(bases[0], bases[2])
    np.testing.assert_allclose(principal_angles(bases[0], bases[2]), expected[::-1], atol=1e-7)
    assert grassmann_distances(bases)[2, 0] == pytest.approx(np.linalg.norm(expected))


def test_mds_recovers_a_plane():
    points = np.random.default_rng(0).normal(size=(9, 2))
    found, stress = scale_to_plane(cdist(points, points))
    np.testing.assert_allclose(cdist(found, found), cdist(points, points), atol=1e-5)
    assert stress < 1e-5 < 0.1 < scale_to_plane(1 - np.eye(9))[1]


def test_the_margin_agrees_with_libsvm():
    points, labels = blobs(classes=2, each=50, dim=30, gap=0.6)
    reference = SVC(kernel="linear", C=1e8, tol=1e-8).fit(points, labels)
    assert hard_margin(points, 2.0 * labels - 1) == (1, pytest.approx(1 / np.linalg.norm(reference.coef_), rel=5e-3))
    accuracy, margin = hard_margin(blobs(classes=2, each=50, dim=3, gap=0)[0], 2.0 * labels - 1)
    assert accuracy < 0.8
    assert margin is None


def test_copies_are_grouped_and_tight_classes_are_not():
    points = blobs(gap=30)[0]
    points[1], points[51] = points[0], points[50] + 0.05
    groups = components(len(points), near_copies(tensor(points), np.full(len(points), -1)))
    assert (groups[0], groups[50], len(set(groups))) == (groups[1], groups[51], len(points) - 2)


def test_a_small_tight_class_is_no_set_of_copies_and_other_classes_hold_only_exact_ones():
    points, classes = blobs(classes=8, each=6, gap=30)
    points[1], points[6], points[12] = points[0] + 0.01, points[7], points[18] + 0.01
    classes[6] = 5
    assert {tuple(sorted(pair)) for pair in near_copies(tensor(points), classes).tolist()} == {(0, 1), (6, 7)}


@pytest.mark.long
def test_the_map_is_umap_learns_on_our_exact_neighbours():
    import umap

    points = np.float32(blobs(each=20)[0])
    distances, rows = NearestNeighbors(n_neighbors=9).fit(points).kneighbors(points)
    given = []
    drawn = project(tensor(points), ProjectionSpec("umap", 9, 0.2), lambda own: given.append(own) or fit_umap(own))
    np.testing.assert_array_equal(given[0].rows, rows)
    np.testing.assert_allclose(given[0].distances, distances, atol=1e-4)
    exact = (rows.astype(np.int32), np.float32(given[0].distances))
    with warnings.catch_warnings(action="ignore"), threadpool_limits(None):  # or Numba changes later tests' threads
        theirs = umap.UMAP(9, min_dist=0.2, precomputed_knn=exact, random_state=0, compatibility_layout=True)
        np.testing.assert_array_equal(drawn.points, theirs.fit_transform(points))
    assert "(n_neighbors 9, min_dist 0.2)" in drawn.describe(60)


def test_umap_keeps_neighbours_better_than_pca_and_repeats():
    points = tensor(blobs(classes=20, each=15)[0])
    pca, umap, again = (project(points, ProjectionSpec(kind)) for kind in ("pca", "umap", "umap"))
    assert trustworthiness(points, umap.points) > 0.97 > trustworthiness(points, pca.points)
    assert umap.kept > pca.kept
    np.testing.assert_array_equal(umap.points, again.points)


@pytest.mark.parametrize(
    "points",
    [np.ones((1, 4)), np.eye(3), np.ones((30, 4)), np.arange(9.0)[:, None], np.eye(5), np.eye(2).repeat(20, 0)],
)
@pytest.mark.parametrize("kind", ["pca", "umap"])
def test_few_or_identical_points_still_draw(points, kind):
    drawn = project(tensor(points), ProjectionSpec(kind)).unit_points()
    assert drawn.shape == (len(points), 2)
    assert np.abs(drawn).max() <= 1


def test_a_sample_says_so(monkeypatch):
    monkeypatch.setattr(projection, "MOST_POINTS", 100)
    monkeypatch.setattr(projection, "MOST_FITTED", 60)
    points, labels = blobs(gap=3)
    drawn = project(tensor(points), ProjectionSpec())
    assert "a sample of 100 of 120 images. It was fitted on a sample of 60" in drawn.describe(120)
    np.testing.assert_array_equal(
        labels[drawn.rows][cdist(drawn.points, drawn.points).argsort(1)[:, 1]], labels[drawn.rows]
    )


def test_a_large_gram_matrix_is_the_plain_product():
    points = np.random.default_rng(0).normal(size=(1100, 7))
    np.testing.assert_allclose(large_gram(torch.from_numpy(points)), points @ points.T, atol=1e-12)
    centred = points - points.mean(0)
    np.testing.assert_allclose(Points.of(torch.from_numpy(points)[None]).gram()[0], centred @ centred.T, atol=1e-12)
