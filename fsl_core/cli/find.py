"""fewshot find"""

from typing import Annotated

from typer import Argument, Option

from fsl_core.base.errors import UserError, listing
from fsl_core.cli import options as o
from fsl_core.specs.defaults import MATCHES


def find(
    output: o.DeviceTerminal,
    data: o.Data,
    further: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    text: Annotated[str, Option(metavar="WORDS", help="What to look for. It uses siglip2, a download of 1.5 GB.")] = "",
    like: Annotated[
        list[str] | None,
        Option(metavar="ID_OR_FILE...", help="Examples or hits: ids in the data, or files or folders from elsewhere."),
    ] = None,
    unlike: Annotated[
        list[str] | None, Option(metavar="ID_OR_FILE", help="A miss, which refines the ranking; may be repeated.")
    ] = None,
    top: Annotated[int, Option(min=1, help="How many matches to give.")] = MATCHES,
    encoder: Annotated[
        str | None, Option(help="By default siglip2 for words, dinov2-small up to 5,000 images, and else resnet18.")
    ] = None,
    reading: o.Reading = o.Reading(),
) -> None:
    """Rank the images by words, or by their likeness to examples."""
    from fsl_core.specs.request import FindSpec

    if further and (unlike or not like):  # the parser does not tell which flag they followed
        raise UserError(
            f"It is unclear what these are: {listing(further)}. Put --like or --unlike before each image, and several "
            "words within quotation marks."
        )
    spec = FindSpec((*(like or ()), *(further or ())), tuple(unlike or ()), text, top, encoder)
    found = output.run(output.open(reading.spec(data)), spec)
    output.notify(*found.notes)
    output.table(["id", "score"], [(match.id, f"{match.score:z.3f}") for match in found.matches])
    output.answer(found.to_dict())
