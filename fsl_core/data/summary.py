"""An account of what was read from the data, and what was not."""

from collections import Counter
from dataclasses import dataclass

from fsl_core.data.dataset import Dataset
from fsl_core.errors import listing

_MOST_COUNTED = 200  # past this, a labelling is a list of ids or groups rather than a task


@dataclass(frozen=True)
class SkippedFile:
    id: str
    reason: str


@dataclass(frozen=True)
class DataSummary:
    images: int
    layout: str
    labels: dict[str, dict[str, int]]
    """Labelling -> class -> images."""
    unlabelled: dict[str, int]
    skipped: tuple[SkippedFile, ...]
    warnings: tuple[str, ...]

    def class_counts(self, column: str) -> str:
        """Each class with its size. A labelling of very many gives its first ones, and the range of all sizes."""
        counts = self.labels[column]
        text = listing((f"{name} ({count:,})" for name, count in counts.items()), _MOST_COUNTED)
        if len(counts) > _MOST_COUNTED:
            text += f"; from {min(counts.values()):,} to {max(counts.values()):,} images in a class"
        return text


def summarise(dataset: Dataset) -> DataSummary:
    """Count the classes, and add a warning for those that are probably one."""
    counts = {column: dataset.counts(column) for column in dataset.labels}
    warnings = list(dataset.warnings)
    for column, classes in counts.items():
        spellings = Counter(name.casefold() for name in classes)
        if twins := [name for name in classes if spellings[name.casefold()] > 1]:
            warnings.append(f"Classes of '{column}' differ only in letter case and are kept apart: {listing(twins)}.")
    return DataSummary(
        images=len(dataset),
        layout=dataset.layout,
        labels=counts,
        unlabelled={column: len(dataset) - sum(classes.values()) for column, classes in counts.items()},
        skipped=tuple(SkippedFile(*file) for file in dataset.skipped),
        warnings=tuple(warnings),
    )
