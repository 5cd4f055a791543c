"""The matches of a search in the app, which stay in place while they are being marked."""

from dataclasses import dataclass

from fsl_core.base.notices import Notice
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.specs.defaults import MATCHES
from fsl_core.specs.request import FindSpec
from fsl_core.studies.find.search import search
from fsl_core.workspace.session_state import SearchState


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
