"""fewshot encode"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fsl_core.cli import options as o
from fsl_core.cli.outputs import check_file, files_read


def encode(
    output: o.DeviceTerminal,
    data: o.Data,
    out: Annotated[Path | None, Option(help="An .npz to write, with id, embeddings and every labelling.")] = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.Reading(),
    encoder: o.Encoder = None,
    seed: o.Seed = 0,
) -> None:
    """Encode the images into the cache. Under torchrun the ranks share the work."""
    from fsl_core.base import ranks
    from fsl_core.base.device import describe_device
    from fsl_core.data.summary import summarise
    from fsl_core.data.vectors import is_saved_vectors, save_vectors
    from fsl_core.specs.request import EncodingSpec

    with ranks.joined(output.settings):
        dataset = output.open(reading.spec(data))
        if out:
            inputs = files_read(output.settings, encoders=[encoder])
            check_file(out, dataset, inputs, overwrite, "a file of encoded vectors", is_saved_vectors)
        embeddings = output.run(dataset, EncodingSpec(encoder))
        if out and ranks.rank() == 0:
            save_vectors(out, embeddings.dataset, embeddings.vectors)
        (count, dim), encoded = embeddings.vectors.shape, embeddings.encoding.encoded if embeddings.encoding else 0
        output.say(
            f"{count:,} vectors of {dim:,} numbers; {encoded:,} newly encoded on {describe_device(embeddings.device)}."
        )
        skipped = summarise(embeddings.dataset).as_json()["skipped"]
        output.answer({"images": count, "dim": dim, "encoded": encoded, "encoder": embeddings.name, "skipped": skipped})
