"""The same scene under other lighting, or a little shifted, turned or cropped.

An encoder may place such shots far apart. Their fine detail, with the lighting divided out, still correlates.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fsl_core.validation.leaks.search import Links, Search
from fsl_core.validation.leaks.traces import SIZE

_MATCH = 0.5  # correlation. The best match among a thousand unrelated photos is about 0.3
_SURE = 0.8
_OUTLINES_MATCH = 0.95  # for drawings and silhouettes, which are alike within a class without being repeats
_ABOVE_RIVALS = 0.1  # a match must beat other classes' by this: what they share too is the backdrop
_CHANCE = 0.3  # the usual match across classes. Photos give 0.15 to 0.25, and digits of 8 pixels 0.4
_MOST_GAINED = 1.2  # by taking the backdrop away. A picture that lacks it, and has detail of its own, gains far less
_CANDIDATES = 4  # for each image and each way of finding them: enough to connect a set of any size
_MOST_SHIFT = 6  # pixels of a pattern, or a fifth of the picture
_ZOOMS = (1, 0.91, 1.1, 0.82, 1.22)  # steps small enough that the corners move by about a pixel between them
_TURNS = (0, -6, 6, -12, 12)  # degrees, likewise
_PAIRS_AT_ONCE = 128  # their correlations stay in the processor's cache


def find(search: Search) -> Links | None:
    """Align each image with its likeliest repeats, and link those that match far better than chance."""
    if search.traces is None or len(search.rows) < 2:
        return None
    is_outline, repeats = search.traces["is_outline"], search.repeats[search.rows]
    patterns = _patterns(search.traces, is_outline, repeats)
    pairs = _candidates(search, patterns)
    scores = _best_correlations(patterns, pairs)
    # A resized copy may have a little more interior than its original, so both are then compared as outlines.
    if (is_mixed := is_outline[pairs[:, 0]] != is_outline[pairs[:, 1]]).any():
        outlines = _patterns(search.traces, np.ones_like(is_outline), repeats)
        whole = _best_correlations(outlines, pairs[is_mixed])
        scores[is_mixed] = np.where(whole >= _OUTLINES_MATCH, whole, scores[is_mixed])
    rivals = search.rivals[pairs[:, 0], pairs[:, 1]].numpy()

    backdrop = _second_highest(pairs[rivals], scores[rivals], len(patterns))
    usual = np.median(backdrop[search.classes >= 0])
    backdrop = np.maximum(backdrop, usual)  # also for the unlabelled, which have no rivals
    # Tiny pictures, such as digits, hold so little detail that even those of different classes match.
    if usual > _CHANCE:
        is_outline = is_outline | search.traces["is_coarse"]
    bar = np.maximum(np.where(is_outline, _OUTLINES_MATCH, _MATCH), backdrop + _ABOVE_RIVALS)  # [item]
    # Where other classes match too, the detail is largely a shared shape or backdrop, so the vectors must agree.
    is_nearer = search.distances.numpy()[pairs[:, 0], pairs[:, 1]] < search.to_rival[pairs].min(1)
    is_credible = ~rivals & (is_nearer | (backdrop[pairs].max(1) <= _CHANCE))
    matched = np.flatnonzero((scores >= bar[pairs].max(1)) & (is_credible | (scores >= _OUTLINES_MATCH)))
    matched = matched[np.argsort(-scores[matched], kind="stable")]
    reason = "show the same scene, under other lighting or slightly moved"
    return Links(search.rows[pairs[matched]], reason, scores[matched] >= _SURE, rivals[matched])


def _patterns(traces: np.ndarray, is_outline: np.ndarray, repeats: np.ndarray) -> Tensor:
    """Each picture's detail [item, SIZE, SIZE] at unit norm, without what most pictures share.

    Only the interior counts, except where `is_outline` [item]. Each set of `repeats` [item] counts once towards the
    backdrop, or a long burst would be taken for it.
    """
    weights = torch.from_numpy(traces["interior"] | is_outline[:, None, None])
    detail = torch.from_numpy(traces["detail"].astype(np.float32)) * weights

    # Straight lines across the whole picture are borders, horizons and stripes, which many scenes share.
    detail = detail - detail.mean(1, keepdim=True)
    detail = detail - detail.mean(2, keepdim=True)
    distinct = np.unique(repeats, return_index=True)[1]
    if len(distinct) >= 20:  # with fewer, the median would hold much of each scene
        rest = detail - detail[distinct].median(0).values  # a fixed backdrop, or a caption on every picture
        # Pictures with next to no detail, such as plain stripes, would all be left with the backdrop's negative.
        gains_detail = rest.norm(dim=(1, 2), keepdim=True) > _MOST_GAINED * detail.norm(dim=(1, 2), keepdim=True)
        detail = detail.where(gains_detail, rest)
    detail = detail * weights
    norms = detail.norm(dim=(1, 2), keepdim=True).clamp_min(1)  # a blank picture stays near zero, and matches nothing
    return detail / norms


def _candidates(search: Search, patterns: Tensor) -> np.ndarray:
    """Pairs [pair, 2] that are near by their patterns, their vectors or their names, within and across classes."""
    count = len(patterns)
    coarse = functional.normalize(functional.avg_pool2d(patterns[:, None], 2).flatten(1))  # forgives a small shift
    items = torch.arange(count)
    found = [torch.stack([items[:-1], items[1:]], 1)]
    for apart in (-(coarse @ coarse.T).fill_diagonal_(-torch.inf), search.distances):
        for barred, most in ((search.rivals, _CANDIDATES), (~search.rivals, 2)):
            distances, others = apart.masked_fill(barred, torch.inf).topk(min(most, count), largest=False)
            found.append(torch.stack([items[:, None].expand_as(others), others], 2)[distances.isfinite()])
    return np.unique(np.sort(torch.cat(found).numpy(), 1), axis=0)


def _poses() -> Tensor:
    """Affine maps [pose, 2, 3]: small zooms and turns, and the mirrors and quarter turns of augmented copies."""
    small = [(zoom, turn) for zoom in _ZOOMS for turn in _TURNS if zoom in _ZOOMS[:3] or turn == 0]
    maps = []
    for zoom, turn in [*small, (1, 90), (1, 180), (1, 270)]:
        cosine, sine = zoom * math.cos(math.radians(turn)), zoom * math.sin(math.radians(turn))
        maps.append([[cosine, -sine, 0], [sine, cosine, 0]])
    return torch.tensor([*maps, [[-1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, -1, 0]]])


def _best_correlations(patterns: Tensor, pairs: np.ndarray) -> np.ndarray:
    """Each pair's highest correlation [pair] over poses and shifts. The pairs are sorted by their first item."""
    poses = _poses()
    grid = functional.affine_grid(poses, [len(poses), 1, SIZE, SIZE], align_corners=False)
    spectra = torch.fft.rfft2(patterns).conj().resolve_conj()
    shifts = torch.arange(-_MOST_SHIFT, _MOST_SHIFT + 1) % SIZE
    best = []
    for part in torch.from_numpy(pairs).split(_PAIRS_AT_ONCE):
        firsts, place = part[:, 0].unique(return_inverse=True)
        posed = functional.grid_sample(patterns[firsts].expand(len(poses), -1, -1, -1), grid, align_corners=False)
        posed = posed / posed.norm(dim=(2, 3), keepdim=True).clamp_min(0.5)  # [pose, first, row, column]
        correlations = torch.fft.irfft2(torch.fft.rfft2(posed)[:, place] * spectra[part[:, 1]])
        best.append(correlations.amax(0)[:, shifts][:, :, shifts].amax((1, 2)))
    return torch.cat(best).numpy()


def _second_highest(pairs: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """The second highest of each item's scores [item], or 0. The highest may be the same scene, under a wrong label."""
    items, scores = pairs.ravel(), scores.repeat(2)
    order = np.lexsort((-scores, items))
    items, scores = items[order], scores[order]
    is_second = np.arange(len(items)) == np.searchsorted(items, items) + 1
    second = np.zeros(count)
    second[items[is_second]] = scores[is_second]
    return second
