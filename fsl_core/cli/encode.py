"""fewshot encode"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fsl_core.cli import options as o
from fsl_core.cli.terminal import terminal


def encode(
    data: o.Data,
    out: Annotated[Path | None, Option(help="An .npz to write, with id, embeddings and every labelling.")] = None,
    table: o.Table = None,
    file_column: o.FileColumn = None,
    where: o.Where = None,
    encoder: o.Encoder = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Encode the images into the cache. Under torchrun the ranks share the work."""
    from fsl_core import ranks
    from fsl_core.data.vectors import save_vectors
    from fsl_core.device import describe_device, pick_device
    from fsl_core.embeddings.embed import embed

    if out:
        o.spare_inputs(out, data, table)
    with terminal(as_json) as output, ranks.joined(pick_device(device)):
        embeddings = embed(
            output.open(data, table, where, file_column), encoder, device=device, progress=output.progress
        )
        if out and ranks.rank() == 0:
            save_vectors(out, embeddings.dataset, embeddings.vectors)
        (count, dim), encoded = embeddings.vectors.shape, embeddings.encoding.encoded if embeddings.encoding else 0
        output.say(
            f"{count:,} vectors of {dim:,} numbers; {encoded:,} newly encoded on {describe_device(embeddings.device)}."
        )
        skipped = embeddings.dataset.summary()["skipped"]
        output.answer({"images": count, "dim": dim, "encoded": encoded, "encoder": embeddings.name, "skipped": skipped})
