"""A search in the app: what is sought, the marks so far, and the matches that are on the screen."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fsl_core.base.notices import Notice
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.specs.defaults import MATCHES
from fsl_core.specs.request import FindSpec
from fsl_core.studies.find.search import search


@dataclass
class SearchState:
    words: str = ""
    files: list[str] = field(default_factory=list)
    """The paths of uploaded examples."""
    marks: dict[str, bool] = field(default_factory=dict)
    """By id, whether an image is a hit or a miss. The examples from the data are hits."""
    click: str | None = None
    """The mark that a click gives."""

    @property
    def is_open(self) -> bool:
        """Whether there is anything to search for."""
        return bool(self.words or self.files or any(self.marks.values()))

    def marked(self, dataset: Dataset, hit: bool) -> list[str]:
        """The hits, or the misses, that are in the data as it is now."""
        return [id_ for id_, mark in self.marks.items() if mark == hit and id_ in dataset.row_of]

    def reword(self, typed: str) -> None:
        """Take these words. They add to a search by examples, and start anew in place of other words."""
        words = typed.strip()
        if not self.is_open or (self.words and words != self.words):
            self.marks = {}
        self.words = words

    def toggle(self, ids: Sequence[str], hit: bool) -> None:
        """Give these images the mark, or take it away if all of them have it."""
        if all(self.marks.get(id_) == hit for id_ in ids):
            self.marks = {id_: mark for id_, mark in self.marks.items() if id_ not in ids}
        else:
            self.marks |= dict.fromkeys(ids, hit)


@dataclass(frozen=True)
class Ranking:
    """The best of the images that had no mark. It stays as it is while they are being marked."""

    of: tuple[str, ...]
    """The embeddings' identity, the words and the files."""
    marks: dict[str, bool]
    """The marks that it was made from."""
    ids: list[str]
    notices: tuple[Notice, ...]


def ranking_of(embeddings: Embeddings, state: SearchState, earlier: Ranking | None) -> Ranking:
    """The earlier ranking if it is of these images, words and files, or else a new one."""
    subject = (embeddings.identity, state.words, *state.files)
    if earlier and earlier.of == subject:
        return earlier
    hits, misses = (state.marked(embeddings.dataset, hit) for hit in (True, False))
    found = search(embeddings, FindSpec((*hits, *state.files), tuple(misses), state.words, len(hits) + MATCHES))
    return Ranking(subject, dict(state.marks), [id_ for id_ in found.ids if id_ not in state.marks], found.notes)
