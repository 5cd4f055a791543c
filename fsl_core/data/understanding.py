"""Decide which of a source's files are the images, and what their labels are."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from fsl_core.data import cells
from fsl_core.data.layouts import recognise
from fsl_core.data.layouts.layout import Layout
from fsl_core.data.sources import Source
from fsl_core.data.spec import DataSpec, Labels
from fsl_core.data.tables import Joined, join_table

LABEL_SUFFIXES = cells.SUFFIXES
"""A file of these kinds, given as the data, labels the images in and below its folder."""


def understand(source: Source, spec: DataSpec) -> Layout:
    """No image is read."""
    table = Path(spec.table) if spec.table else None
    content = cells.read_table_file(table) if table else b""
    layout = recognise(source)
    if not layout.ids:
        return layout
    if table:
        tables = [join_table(table.name, content, layout.ids, spec.file_column)]
    else:
        tables = _own_tables(layout.source, layout.ids, spec.file_column)
    labels: Labels = {}
    for joined in tables:
        for column, classes in joined.labels.items():
            labels.setdefault(column, {}).update(classes)
    warnings = (*layout.warnings, *(warning for joined in tables for warning in joined.warnings))
    return replace(layout, labels=layout.labels | labels, warnings=warnings)


def is_own_table(name: str) -> bool:
    """Whether a file of this name is read as labels without being asked for."""
    path = PurePosixPath(name)
    return path.stem.lower() == "metadata" and path.suffix.lower() in cells.SUFFIXES


def _own_tables(source: Source, ids: Sequence[str], file_column: str | None) -> list[Joined]:
    """A table called `metadata` labels the images in and below its own folder."""
    tables = []
    for id_ in sorted(source.stamps):
        if is_own_table(id_):
            prefix = id_.removesuffix(PurePosixPath(id_).name)
            below = [image.removeprefix(prefix) for image in ids if image.startswith(prefix)]
            if below:
                joined = join_table(id_, source.read(id_), below, file_column)
                labels = {c: {prefix + image: name for image, name in v.items()} for c, v in joined.labels.items()}
                tables.append(Joined(labels, joined.warnings))
    return tables
