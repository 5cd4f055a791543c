"""A column of 0 and 1, or of ticks, for each class, as in Roboflow's `_classes.csv` and ISIC's ground truth."""

from dataclasses import replace

from fsl_core.data.headings import is_bookkeeping
from fsl_core.data.tables.table import Table

KIND = "one-hot table"
_ON = {"1", "1.0", "x", "X", "✓"}
_BITS = {"0", "0.0", "", *_ON}


def columns(table: Table) -> Table | None:
    """Add `label`, the heading of each row's 1. Only in Roboflow's table may a row have several, or none."""
    bits = {heading: cells for heading, cells in table.columns.items() if _BITS.issuperset(cells)}
    others = {heading: cells for heading, cells in table.columns.items() if heading not in bits}
    roboflow = table.name.lower().rpartition("/")[2] == "_classes.csv" and bool(bits) and not others
    if not roboflow and (len(bits) < 2 or "label" in table.columns or not all(map(is_bookkeeping, others))):
        return None
    tags = [
        [heading for heading, bit in zip(bits, row, strict=True) if bit in _ON]
        for row in zip(*bits.values(), strict=True)
    ]
    if roboflow:
        tags = [[tag for tag in row if tag != "Unlabeled"] for row in tags]
        return replace(table, columns=others, kind="Roboflow export", from_tool=True).with_tags("label", tags)
    if table.from_tool or any(len(row) != 1 for row in tags):
        return None
    return replace(table, columns={"label": [row[0] for row in tags], **table.columns}, kind=KIND)
