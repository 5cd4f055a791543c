"""fewshot inspect"""

from fsl_core.cli import options as o
from fsl_core.cli.terminal import terminal
from fsl_core.errors import listing


def inspect(
    data: o.Data,
    table: o.Table = None,
    file_column: o.FileColumn = None,
    where: o.Where = None,
    encoder: o.Encoder = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Show what was read from the data: images, labellings and skipped files. Nothing is encoded."""
    with terminal(as_json) as output:
        dataset = output.open(data, table, where, file_column)
        summary = dataset.summary()
        output.say(f"{dataset.name}: {len(dataset):,} images ({dataset.layout})")
        rows = [
            (
                column,
                len(counts),
                summary["unlabelled"][column],
                listing((f"{name} ({n})" for name, n in counts.items()), 6),
            )
            for column, counts in summary["labels"].items()
        ]
        if rows:
            output.table(["labelling", "classes", "unlabelled", "images in each class"], rows)
        for id_, reason in dataset.skipped:
            output.say(f"Skipped {id_}: {reason}")
        output.answer(summary)
