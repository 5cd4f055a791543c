"""Divide labelled images into folds that keep each group whole, and leave every class some support."""

import numpy as np


def objects_of_classes(codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[class]: how many groups have an image of it. `codes` and `groups` are [image]."""
    pairs = np.unique(np.stack([codes, groups], 1), axis=0)
    return np.bincount(pairs[:, 0], minlength=codes.max() + 1)


def group_folds(codes: np.ndarray, groups: np.ndarray, most: int, generator: np.random.Generator) -> np.ndarray:
    """[image]: the fold that leaves each image out, or -1 if a class would have no support without its group.

    The rarest class's groups are dealt first, each to a fold that has fewest of that class. scikit-learn's
    StratifiedGroupKFold balances images, not objects, and can put all of a small class into one fold.
    """
    objects = objects_of_classes(codes, groups)
    count = int(min(objects.max(), most))
    members = np.unique(groups, return_inverse=True)[1]
    holds = np.zeros((members.max() + 1, len(objects)), dtype=bool)  # [group, class]
    holds[members, codes] = True
    rarest = np.where(holds, objects, np.inf).argmin(1)  # [group]
    shuffled = generator.permutation(len(holds))

    dealt = np.zeros((count, len(objects)), dtype=np.int64)  # [fold, class]: groups left out
    fold_of = np.full(len(holds), -1)
    for group in shuffled[np.argsort(objects[rarest[shuffled]], kind="stable")]:
        leaves_support = (dealt[:, holds[group]] + 1 < objects[holds[group]]).all(1)
        if leaves_support.any():
            fold = np.lexsort((dealt.sum(1), dealt[:, rarest[group]], ~leaves_support))[0]
            fold_of[group] = fold
            dealt[fold] += holds[group]
    return fold_of[members]
