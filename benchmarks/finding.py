"""What a search finds, how fast it is, and how well the classes' names alone sort."""

import itertools
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.measuring import Rows, real, scratch, seconds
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
    table = assess(animals, classes=list(_ANIMALS.values())).table
    true = table["id"].map(truth)
    recalls = (table["prediction"] == true).groupby(true).mean()
    yield "`assess --classes`, traps-sample's animals", f"{1 / len(recalls):.1%}", f"{recalls.mean():.1%}", "balanced"


def _many_encoded() -> Dataset:
    """The images are small, and their cached vectors random: neither bears on the time of a search."""
    generator, folder = np.random.default_rng(0), scratch("many")
    folder.mkdir(parents=True)
    for number, pixels in enumerate(generator.integers(0, 256, (_MANY, 4, 4, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"{number}.bmp")
    dataset = open_data(folder)
    for encoder in (DEFAULT, "siglip2"):
        first = embed(dataset.take(np.arange(1)), encoder)
        assert first.encoding
        for digests in np.array_split(dataset.items.digests[1:], 100):
            vectors = generator.standard_normal((len(digests), first.vectors.shape[1]), np.float32)
            first.encoding.vectors.write(digests.tolist(), vectors)
    return dataset


def _timed(title: str, search: Callable[[], object]) -> tuple[str, str, str, str]:
    """The mean of three searches after a first one, by the clock and by the processor's time."""
    search()
    start = time.process_time()
    took = sum(seconds(search) for _ in range(3))
    return title, "", f"{took / 3:.2f} s", f"{(time.process_time() - start) / 3:.2f} s of the processor"


def speed() -> Rows:
    dataset = _many_encoded()
    marked, counts = partial(find, like=dataset.ids[:20], unlike=dataset.ids[20:40]), itertools.count()
    yield _timed(f"`find` on {_MANY:,} embeddings with 40 marks", partial(marked, embed(dataset)))
    yield _timed("The same on the data, whose vectors are read from the cache", partial(marked, dataset))
    embeddings = embed(dataset, "siglip2")
    yield _timed("The same on `siglip2`, with new words", lambda: marked(embeddings, text=f"{next(counts)} foxes"))
