"""What a search finds, how fast it is, and how well the classes' names alone sort."""

import statistics
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.measuring import Rows, command, real, scratch, seconds
from fsl_core import assess, embed, find, open_data
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.names import DEFAULT

_ANIMALS = {"20": "mountain lion", "1": "cattle", "4": "elk", "13": "bobcat", "14": "skunk", "21": "squirrel"}
_ANIMALS |= {"22": "wild pig"}
_FIRST = 20
_MANY = 100_000


def _traps() -> tuple[Dataset, dict[str, str]]:
    dataset = open_data(real("traps-sample.zip"))
    return dataset, {id_: _ANIMALS.get(name, "") for id_, name in dataset.classes_of(dataset.column(None)).items()}


def _marking(embeddings: Embeddings, start: str, wanted: set[str], with_misses: bool) -> list[int]:
    """The hits in the first 20 after no, one and two rounds in which those 20 are marked. `start` is not among them."""
    marks, hits = {start: True}, []
    for _ in range(3):
        like, unlike = ([id_ for id_, mark in marks.items() if mark == hit] for hit in (True, False))
        found = find(embeddings, like=like, unlike=unlike if with_misses else None, top=_FIRST + 1)
        first = [id_ for id_ in found.ids if id_ != start]
        marks |= {id_: id_ in wanted for id_ in first}
        hits.append(len(wanted.intersection(first)))
    return hits


def found() -> Rows:
    dataset, truth = _traps()
    embeddings = embed(dataset, "siglip2")
    for animal in _ANIMALS.values():
        hits = sum(truth[id_] == animal for id_ in find(embeddings, text=animal).ids)
        yield f'traps-sample, the words "{animal}"', "", f"{hits} of the first 20", ""
    lions = {id_ for id_, animal in truth.items() if animal == "mountain lion"}
    for encoder in ("dinov2-small", DEFAULT):
        embeddings = embed(dataset, encoder)
        for with_misses in (True, False):
            hits = np.array([_marking(embeddings, start, lions, with_misses) for start in sorted(lions)])
            yield (
                f"From each of {len(lions)} mountain lions, `{encoder}`, marking hits{' and misses' * with_misses}",
                "",
                ", ".join(f"{mean:.1f}" for mean in hits.mean(0)) + " after 0, 1 and 2 rounds",
                f"{(hits[:, -1] >= 16).sum()} reach 16; the least is {hits[:, -1].min()}",
            )


def by_names() -> Rows:
    dataset, truth = _traps()
    animals = dataset.take(dataset.rows(id_ for id_, animal in truth.items() if animal))
    trash = open_data(real("trash.zip"))
    for name, data, classes in (
        ("traps-sample's animals", animals, truth),
        ("trash", trash, trash.classes_of("label")),
    ):
        table = assess(data, classes=sorted(set(classes.values()) - {""})).table
        true = table["id"].map(classes)
        recalls = (table["prediction"] == true).groupby(true).mean()
        yield f"`assess --classes`, {name}", f"{1 / len(recalls):.1%} by chance", f"{recalls.mean():.1%}", "balanced"


def speed() -> Rows:
    """The images are small, and their cached vectors random: neither bears on the time of a search."""
    generator, folder = np.random.default_rng(0), scratch("many")
    folder.mkdir(parents=True)
    for number, pixels in enumerate(generator.integers(0, 256, (_MANY, 4, 4, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"{number}.bmp")
    dataset = open_data(folder)
    first = dataset.take(np.arange(1))
    for encoder, options in ((DEFAULT, {}), ("siglip2", {"text": "a dog"})):
        one = embed(first, encoder)
        assert one.encoding
        for digests in np.array_split(dataset.items.digests[1:], 100):
            vectors = generator.standard_normal((len(digests), one.vectors.shape[1]), np.float32)
            one.encoding.vectors.write(digests.tolist(), vectors)
        embeddings, ids = embed(dataset, encoder), dataset.ids
        search = partial(find, embeddings, like=ids[:20], unlike=ids[20:40], **options)
        search()
        took = statistics.median(seconds(search) for _ in range(5))
        yield f"`find` on {_MANY:,} encoded images with 40 marks, `{encoder}`", "", f"{took:.2f} s", ""
    took = statistics.median(seconds(partial(find, embeddings, text=f"{count} dogs")) for count in range(5))
    yield "The same with new words and no marks", "", f"{took:.2f} s", ""
    took, peak = command("find", folder, "--like", ids[0])
    yield "The command, which also starts Python and lists the files", "", f"{took:.1f} s", f"{peak:.2f} GB"
