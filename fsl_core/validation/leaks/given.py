"""What a request's `group` means: a labelling, or one of three words."""

from dataclasses import dataclass

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset
from fsl_core.specs.request import DUPLICATES, NO_GROUP, REPEATS


@dataclass(frozen=True, eq=False)
class GivenGroups:
    """The groups that are known without a search."""

    column: str | None
    codes: np.ndarray  # [item], numbered from 0 without gaps
    search: bool = True
    """Whether further repeats are to be sought."""
    word: str | None = None
    """`NO_GROUP`, `REPEATS` or `DUPLICATES`, where that was given in place of a labelling."""

    @property
    def name(self) -> str | None:
        """The `group` that gives these again."""
        return self.word or self.column


def given_groups(dataset: Dataset, label: str, group: str | None) -> GivenGroups:
    """The groups of the labelling `group`, in any letter case, or else the data's default ones.

    An item without a value stands alone. A labelling comes before a word of the same name, and the empty text always
    means `none`.
    """
    alone = np.arange(len(dataset))
    spelt = clean(group or "").casefold()
    word = (
        spelt if spelt in (NO_GROUP, REPEATS, DUPLICATES) and spelt not in map(str.casefold, dataset.labels) else None
    )
    if group == "" or word in (NO_GROUP, DUPLICATES):
        return GivenGroups(None, alone, search=False, word=word or NO_GROUP)
    default = dataset.default_group(label)
    column = dataset.column(group) if group and not word else default
    if column == label:
        raise UserError(
            f"'{label}' is both the task and the group, so no class could be tested.",
            Remedy("Group by the labelling that says which object each image shows", {"group": None}),
            Remedy("Leave the group out", {"group": False}),
        )
    return GivenGroups(column, group_codes(dataset, column) if column else alone, word=word)


def group_codes(dataset: Dataset, column: str) -> np.ndarray:
    """A number [item] for each value of the labelling. An item without a value is a group of its own."""
    names, codes = dataset.codes(column)
    return np.where(codes >= 0, codes, len(names) + np.cumsum(codes < 0) - 1)
