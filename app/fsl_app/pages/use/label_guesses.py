"""The Label page's views of a model's guesses: by the labels so far, and by the classes' names alone."""

from collections import Counter
from collections.abc import Callable, Sequence

import streamlit as st

from fsl_app.loading import words_encoder
from fsl_app.pages.understand.overview_form import assessment_spec
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import entry, setting
from fsl_app.widgets.display import centred_row, download, safe
from fsl_app.widgets.grid import Section, Tile, paged
from fsl_core.base.errors import counted
from fsl_core.data.cells import class_meant
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.palette import class_styles
from fsl_core.figures.text import to_csv
from fsl_core.specs.request import GuessSpec
from fsl_core.studies.guess.by_names import described_classes
from fsl_core.studies.guess.guesses import NO_ACCURACY, TO_LABEL, sample_of_each
from fsl_core.workspace.labels import LabelEdits, label_table, revisions
from fsl_core.workspace.suggestions import Review, guesses_in, quick_predictions

PAGE = 30
_OF_EACH = 10  # images that are shown of a class that was guessed by its name
_CLASSES_A_PAGE = 10

Grid = Callable[[Sequence[Section]], None]


def export(edits: LabelEdits, review: Review | None = None) -> Callable[[], bytes]:
    """What makes the CSV. It reads the labels when the button is pressed, so those from other tabs are in it."""
    return lambda: to_csv(label_table(edits.labelled_data(), review.guesses if review else None))


def typed_names(tab: Tab, dataset: Dataset, column: str) -> tuple[str, ...]:
    """The classes that were typed to sort by, spelt as the data spells those that it has."""
    known = [*tab.work.label.distinct, *(dataset.counts(column) if column in dataset.labels else ())]
    names = (class_meant(name, known) for name in tab.work.label.names.get(column, "").split(","))
    return tuple(dict.fromkeys(filter(None, names)))


def predictions(
    tab: Tab, dataset: Dataset, edits: LabelEdits, column: str, labelled: dict[str, str], grid: Grid
) -> None:
    """Draw the guesses. They keep their places until asked for again, so that a click lands where it was aimed."""
    spec = GuessSpec(column, encoders=assessment_spec(tab, dataset).encoders if labelled else ())
    checked = len(labelled) - dataset.guessed(column).sum()
    if not _is_current(tab, dataset, spec) and (len(set(labelled.values())) < 2 or checked in (0, len(dataset))):
        st.info("Predictions appear here when two classes have labels, and you have labelled some images but not all.")
        return
    if (review := _review(tab, dataset, spec, labelled)) is None:
        return
    guessed, out_of_date = review.guesses, review.labelled != labelled

    def predict_again() -> None:
        tab.transient.review = None

    bar, above = centred_row(), st.container()
    page = paged(list(guessed), "guesses", PAGE)
    open_guesses = revisions(dataset, column, {id_: guessed[id_].name for id_ in page})
    with bar:
        accept = tab.guarded(edits.accept)
        st.button(
            "Accept this page", type="primary", on_click=accept, args=[column, open_guesses], disabled=not open_guesses
        )
        st.button("Predict again", icon=":material/refresh:", on_click=predict_again, disabled=not out_of_date)
        download("Export with predictions", export(edits, review), "labels.csv", icon=None)
        st.caption(
            "These guesses are out of date: labels have changed since they were made."
            if out_of_date
            else "The least certain come first. Mend the wrong ones, then accept the page."
        )
    with above:
        grid([Section("", _tiles(dataset, column, labelled, review, page))])


def by_name(
    tab: Tab, embeddings: Embeddings, edits: LabelEdits, column: str, labelled: dict[str, str], grid: Grid
) -> None:
    """Draw the box for the classes' names, and how the names alone sort the images."""
    dataset, slot = embeddings.dataset, entry("label-names", tab.work.label.names, column)
    setting(st.text_input, "The classes, separated by commas", slot, "", placeholder="glass, paper, metal can")
    if not (names := typed_names(tab, dataset, column)):
        st.caption("Name the classes in plain English, and the images are sorted without any label.")
        return
    described_classes(dataset, GuessSpec(classes=names))
    if (encoder := words_encoder(tab, embeddings)) is None:
        return
    if (review := _review(tab, dataset, GuessSpec(classes=names, encoders=(encoder,)), labelled)) is None:
        return
    guesses = {id_: guess.name for id_, guess in review.guesses.items()}
    gaps = revisions(dataset, column, guesses)
    with centred_row():
        st.info(safe(NO_ACCURACY), width=560)
        to_label = [column, sample_of_each(guesses)]
        st.button(f"Label {TO_LABEL} of each", type="primary", on_click=tab.go_to_labels, args=to_label)
        accept = tab.guarded(edits.accept)
        st.button(f"Keep all {len(gaps):,} as guesses", on_click=accept, args=[column, gaps], disabled=not gaps)
        download("Export with predictions", export(edits, review), "labels.csv", icon=None)
    shown, counts = sample_of_each(guesses, _OF_EACH), Counter(guesses.values())
    styles, above, sections = class_styles(dataset, column, names), st.container(), []
    for name in paged(names, "names", _CLASSES_A_PAGE):
        tiles = _tiles(dataset, column, labelled, review, [id_ for id_ in shown if guesses[id_] == name], names)
        some = f", of which {len(tiles)} are shown at random" if len(tiles) < counts[name] else ""
        sections.append(Section(name, tiles, counted(counts[name], "image") + some, styles[name]))
    with above:
        grid(sections)


def _is_current(tab: Tab, dataset: Dataset, spec: GuessSpec) -> bool:
    return tab.transient.review is not None and tab.transient.review.of == (dataset.items.identity, spec)


def _review(tab: Tab, dataset: Dataset, spec: GuessSpec, labelled: dict[str, str]) -> Review | None:
    """The earlier review if it is of these images and this spec, or else a new one. None while a worker makes it."""
    if _is_current(tab, dataset, spec):
        return tab.transient.review
    with st.spinner("Guessing"):
        table = quick_predictions(dataset, spec, tab.settings)
    if table is None:
        if not jobs.finished(tab, job := jobs.follow(tab, dataset, spec)):
            return None
        table = job.result()
    guesses = {id_: guess for id_, guess in guesses_in(table).items() if id_ in dataset.row_of}
    tab.transient.review = Review((dataset.items.identity, spec), labelled, guesses)
    return tab.transient.review


def _tiles(
    dataset: Dataset,
    column: str,
    labelled: dict[str, str],
    review: Review,
    ids: Sequence[str],
    names: Sequence[str] = (),
) -> list[Tile]:
    """An image shows the new guess, unless that is accepted or a person has labelled it. `names` give no confidence."""
    guessed, accepted = review.guesses, set(dataset.ids[dataset.guessed(column)])
    styles = class_styles(dataset, column, names or (guess.name for guess in guessed.values()))
    tiles = []
    for id_ in ids:
        name, confidence = guessed[id_]
        if id_ in labelled and (id_ not in accepted or labelled[id_] == name):
            tiles.append(Tile(id_, labelled[id_], styles[labelled[id_]], "" if id_ in accepted else "✓"))
        else:
            tiles.append(Tile(id_, f"{name}?", styles[name], "" if names else f"{confidence:.0%}"))
    return tiles
