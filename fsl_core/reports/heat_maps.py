"""A folder with the heat map of each prediction, and a table that says which is whose."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fsl_core.base import scratch
from fsl_core.base.device import pick_device
from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Remedy
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.base.storage import remove_leftovers, write_bytes
from fsl_core.classifier.heat.heat_map import check_images, model_heat
from fsl_core.classifier.model import Model
from fsl_core.data.browsing import is_part_of
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings, chunk_rows, embedded_chunk
from fsl_core.figures.origin import Origin, signed
from fsl_core.figures.text import to_csv

INDEX = "heat-maps.csv"
_COLUMNS = ("file", "id", "evidence_for")
_PICTURE = re.compile(r"[0-9]+-[\w-]*\.heat\.png")
_LONGEST_ID = 48  # characters of an id in a file's name: 192 bytes at most, where a name may have 255


def file_name(number: int, count: int, id_: str) -> str:
    """The name of the `number`th of `count` pictures, from 1. It is unique, and cannot lead out of its folder."""
    readable = re.sub(r"[^\w-]+", "_", id_)[-_LONGEST_ID:]
    return f"{number:0{len(str(count))}d}-{readable}.heat.png"


def check_folder(folder: Path, dataset: Dataset, overwrite: bool, table: Path) -> None:
    """Refuse a folder in which heat maps would join the data, or mix with a user's own files.

    `table` is where the predictions go, which may be inside it.
    """
    check_images(dataset)
    if table.resolve() in (folder.resolve(), folder.resolve() / INDEX):
        raise UserError(
            f"The heat maps need the name {table} themselves.", Remedy("Write the predictions elsewhere", {"out": None})
        )
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and heat maps need a folder. Choose another name.")
    if is_part_of(folder / file_name(0, 1, ""), dataset):
        raise UserError(f"Heat maps in {folder} would be read as part of the data. Choose a folder outside it.")
    if not folder.exists():
        return
    remove_leftovers(folder.glob(".*"))
    if read := [path.name for path in _replaceable(folder) if is_part_of(path, dataset)]:
        raise UserError(f"Heat maps in {folder} would replace {listing(read)} of the data. Choose another folder.")
    shown = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    if not overwrite and (
        others := [path.name for path in shown if not _is_earlier_output(path) and path.resolve() != table.resolve()]
    ):
        raise UserError(
            f"{folder} already holds other files ({listing(others, 3)}). Choose a new folder or one with earlier heat "
            "maps.",
            Remedy("Or write there anyway", {"overwrite": True}),
        )


def write_heat_maps(
    model: Model, dataset: Dataset, folder: Path, encoder: str | None, settings: Settings, progress: Progress
) -> None:
    """One picture for each image that can be read, in place of any earlier heat maps. `check_folder` comes first."""
    check_images(dataset)
    for path in _replaceable(folder):
        path.unlink()
    rows: list[tuple[str, str, str]] = []
    for embeddings in _embedded_chunks(model, dataset, encoder, settings):
        origin = Origin.of_embeddings(embeddings)
        for row in range(len(embeddings.dataset)):
            progress("Drawing heat maps", len(rows), len(dataset))
            heat = model_heat(model, embeddings, row)
            name = file_name(len(rows) + 1, len(dataset), heat.id)
            write_bytes(folder / name, heat.png(signed(f"{heat.id}: {heat.caption}", origin)))
            rows.append((name, heat.id, heat.subject))
    progress("Drawing heat maps", len(dataset), len(dataset))
    write_bytes(folder / INDEX, to_csv(pd.DataFrame(rows, columns=_COLUMNS)))


def _embedded_chunks(model: Model, dataset: Dataset, encoder: str | None, settings: Settings) -> Iterator[Embeddings]:
    """Each chunk's patches stay in its scratch folder until the next is asked for."""
    for rows in chunk_rows(dataset, pick_device(settings)):
        with scratch.temporary(settings) as for_chunk:
            embeddings, _ = embedded_chunk(dataset, rows, model.embedder(encoder, for_chunk), silent)
            if embeddings is not None:
                yield embeddings


def _replaceable(folder: Path) -> list[Path]:
    return [
        path for path in folder.glob("*") if path.is_file() and (path.name == INDEX or _PICTURE.fullmatch(path.name))
    ]


def _is_earlier_output(path: Path) -> bool:
    if path.name != INDEX or not path.is_file():
        return path.is_file() and _PICTURE.fullmatch(path.name) is not None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(1000).rstrip("\n").replace('"', "") == ",".join(_COLUMNS)
