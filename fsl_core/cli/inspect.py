"""fewshot inspect"""

from fsl_core.base.errors import counted
from fsl_core.cli import options as o


def inspect(
    output: o.DeviceTerminal,
    data: o.Data,
    reading: o.Reading = o.Reading(),
    encoder: o.Encoder = None,
    seed: o.Seed = 0,
) -> None:
    """Show what was read from the data: images, labellings and skipped files. Nothing is encoded."""
    from fsl_core.data.damaged import without_damaged
    from fsl_core.data.summary import class_counts

    dataset, summary = output.open_and_summarise(reading.spec(data))
    dataset = without_damaged(dataset, output.settings.cache_dir)
    output.say(f"{dataset.title}: {counted(len(dataset), 'image')} ({dataset.layout})")
    for sentence in summary.account:
        output.say(str(sentence))
    rows = [
        (column, len(counts), summary.unlabelled[column], class_counts(dataset, column))
        for column, counts in summary.labels.items()
    ]
    if rows:
        output.table(["labelling", "classes", "unlabelled", "images in each class"], rows, wrap_last=True)
    for id_, reason in dataset.skipped:
        output.say(f"Skipped {id_}: {reason}")
    output.answer(summary.as_json())
