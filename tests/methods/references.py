"""Each method as its direct float64 formula, on the vectors themselves."""

import math
from itertools import combinations

import numpy as np


def volume(points):
    edges = (points[1:] - points[0]).T
    return math.sqrt(max(np.linalg.det(edges.T @ edges), 0)) / math.factorial(len(points) - 1)


def d_sub(points, queries):
    edges, offsets = (points[1:] - points[0]).T, (queries - points[0]).T
    if edges.size:
        offsets = offsets - edges @ np.linalg.lstsq(edges, offsets, rcond=1e-7)[0]
    return np.linalg.norm(offsets, axis=0)


def protonet(points, queries, fewest):
    return np.linalg.norm(queries - points.mean(0), axis=1)


def nearest(points, queries, fewest):
    return np.linalg.norm(queries[:, None] - points, axis=2).min(1)


def subspace(points, queries, fewest, dim=2):
    basis = np.linalg.svd(points - points.mean(0))[2][: min(dim, fewest - 1)]
    offsets = queries - points.mean(0)
    return np.linalg.norm(offsets - offsets @ basis.T @ basis, axis=1)


def simplex(points, queries, fewest):
    return d_sub(points, queries)


def fsn(points, queries, fewest, dim=None, combine="fuzzy"):
    dim = min(fewest - 1, max(1, min(8, fewest - 2)) if dim is None else dim)
    faces = [np.array(face) for face in combinations(np.unique(points, axis=0), dim + 1)]
    faces = [face for face in faces if dim == 0 or np.linalg.matrix_rank(face[1:] - face[0], tol=1e-6) == dim]
    distances, weights = (
        np.array([d_sub(face, queries) for face in faces]),
        np.array([1 / volume(face) for face in faces]),
    )
    return distances.min(0) if combine == "min" else weights / weights.sum() @ distances


def simpleshot(classes, queries, mean=None):
    mean = np.concatenate(classes).mean(0) if mean is None else mean

    def unit(points):
        return (points - mean) / np.linalg.norm(points - mean, axis=1, keepdims=True)

    return np.stack([protonet(unit(points), unit(queries), 0) for points in classes], 1)


def distances(formula, classes, queries, **options):
    fewest = min(len(np.unique(points, axis=0)) for points in classes)
    return np.stack([formula(points, queries, fewest, **options) for points in classes], 1)
