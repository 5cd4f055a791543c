"""The open data with its label edits, and its embeddings. Each is loaded once, and shared between runs and tabs."""

import threading
from contextlib import suppress
from dataclasses import replace

import streamlit as st
from cachetools import LRUCache, cached

from fsl_app.reading import read
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.display import centred_row, safe
from fsl_app.widgets.grid import Tile, image_grid
from fsl_app.widgets.notices import with_options
from fsl_core.base.errors import UserError, counted, listing
from fsl_core.base.progress import duration
from fsl_core.base.storage import fingerprint
from fsl_core.data.dataset import MODEL, Dataset, source_column
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset, uncached
from fsl_core.encoders.embeddings.features import STORED, Features
from fsl_core.encoders.embeddings.pace import seconds_per_image
from fsl_core.encoders.hub import TEXT_ENCODER, TEXT_ENCODER_GB, is_downloaded
from fsl_core.specs.data import DataSpec, Labels
from fsl_core.specs.episode import Episode
from fsl_core.specs.request import EncodingSpec
from fsl_core.validation.episodes.building import episode_plan
from fsl_core.validation.episodes.fair_queries import covering_plans
from fsl_core.validation.plan import TrialPlan
from fsl_core.workspace.labels import LabelEdits
from fsl_core.workspace.renaming import follow_renames

_MOST_WITHOUT_WORKER = 48  # so few images are encoded in less time than a worker takes to start
_CACHE_SIZE = 4  # data sets in memory
GUESSES_VIEW = "Guesses"


@cached(LRUCache(_CACHE_SIZE), lambda dataset, edits: (dataset, fingerprint(edits)), threading.Lock())
def _edited(dataset: Dataset, edits: Labels) -> Dataset:
    return dataset.edited(edits)


def edits_of(tab: Tab, other: DataSpec | None = None, column: str | None = None) -> LabelEdits:
    """The label edits of the open data, or of other data, through which this tab reads and changes labels."""
    dataset, identity = read(tab, other or tab.data)
    return LabelEdits(dataset, identity.key, tab.session.state.author, tab.settings, column)


def dataset_of(tab: Tab, other: DataSpec | None = None) -> Dataset:
    """The open data, or other data, with the labels that were edited in the app."""
    dataset, identity = read(tab, other or tab.data)
    if other is None:
        tab.session.bring_work_from(identity.paths[1:])
    edits = LabelEdits(dataset, identity.key, tab.session.state.author, tab.settings)
    now = edits.now()
    if now.notice:
        with centred_row():
            st.warning(safe(now.notice))
            st.button("Understood", key=f"notice-{other is None}", on_click=tab.guarded(edits.dismiss_notice))
    if now.on_changed_images:
        with centred_row():
            st.warning(f"These images have changed since they were labelled: {safe(listing(now.on_changed_images))}.")
            confirm = tab.guarded(edits.confirm_changed_images)
            st.button("Their labels still hold", key=f"changed-{other is None}", on_click=confirm)
    dataset = _edited(dataset, now.labels)
    if other is None:
        follow_renames(tab.work, now.renames, tab.task(dataset))
    return dataset


def offer_guesses(tab: Tab, dataset: Dataset) -> None:
    """Draw a way to the task's guesses, if it has some. The page's result says what became of them."""
    task = tab.task(dataset)

    def review() -> None:
        tab.go_to_labels(task)
        tab.work.label.view = GUESSES_VIEW

    def leave_out() -> None:
        tab.want(with_options(tab.data, no_guess=tuple(name for name in tab.data.no_guess if name != "sources")))

    with st.container():
        if count := len(dataset.ids[dataset.guessed(task)]):
            with centred_row():
                st.warning(f"Left out of the figures: {counted(count, 'label')} that a model guessed.")
                st.button("Review the guesses", on_click=review)
        elif count := _counted_guesses(dataset, task):
            with centred_row():
                st.warning(f"Counted in the figures, unconfirmed: {counted(count, 'label')} that a model guessed.")
                st.button("Leave the guesses out", on_click=leave_out)


def _counted_guesses(dataset: Dataset, task: str | None) -> int:
    """The guesses that pass for labels. The setting that allows it also holds for those that are accepted later."""
    if not task or source_column(task) not in dataset.labels:
        return 0
    return int(((dataset.labels[source_column(task)] == MODEL) & (dataset.labels[task] != "")).sum())


def encoder_of(tab: Tab, dataset: Dataset) -> str:
    """The name of the chosen encoder, or `STORED` for data that holds vectors."""
    return tab.encoder if dataset.has_images else STORED


def embeddings_of(tab: Tab) -> Embeddings:
    """The open data's embeddings. Stops the page, with a progress bar, until the images are encoded."""
    dataset = dataset_of(tab)
    return encoded(tab, dataset, encoder_of(tab, dataset))


def encoded(tab: Tab, dataset: Dataset, encoder: str) -> Embeddings:
    """`embeddings_of`, for this data and any encoder."""
    found = _embedded(tab, dataset, features_of(tab, dataset, encoder))
    if len(found.dataset) < len(dataset):
        st.warning(f"Left out, as they could not be decoded: {counted(len(dataset) - len(found.dataset), 'image')}.")
        dataset = dataset.take(dataset.rows(found.dataset.ids))
    return replace(found, dataset=dataset)


def overlay_of(tab: Tab, embeddings: Embeddings, path: str) -> Embeddings:
    """The embeddings of the data at `path`, read and encoded as the open data is."""
    own = embeddings.dataset
    other = read(tab, DataSpec(path, regions=own.spec.regions))[0]
    if other.has_images != own.has_images:
        raise UserError(f"{other.name} cannot be laid over {own.name}: one holds images, and the other vectors.")
    alike = other.read_with(own.images.reading) if own.has_images else other
    is_as_opened = alike.items.identity == other.items.identity  # a worker can only open the data afresh
    found = _embedded(tab, alike, features_of(tab, other, embeddings.name), in_worker=is_as_opened)
    if (width := found.vectors.shape[1]) != embeddings.vectors.shape[1]:
        raise UserError(
            f"{other.name} has vectors of {width} numbers, and {own.name} of {embeddings.vectors.shape[1]}."
        )
    return found


def plan_of(tab: Tab, embeddings: Embeddings, task: str) -> TrialPlan:
    """The plan that Compare draws its episodes from."""
    return _task_plan(embeddings, task, *_grouping(tab, embeddings)).tested_part()


def plans_for(tab: Tab, embeddings: Embeddings, task: str | None, episode: Episode) -> list[TrialPlan]:
    """The plans that say which of a hand-built episode's queries may be scored."""
    return _covering_plans(embeddings, task, episode, *_grouping(tab, embeddings))


def _covering_key(embeddings: Embeddings, task: str | None, episode: Episode, *grouping: object) -> tuple:
    """The plans depend on the images' classes and on whether any is scored, and not on each one's role."""
    return _plan_key(
        embeddings, task, frozenset(episode.classes_by_id.items()), any(episode.queries.values()), *grouping
    )


@cached(LRUCache(_CACHE_SIZE), _covering_key, threading.Lock())
def _covering_plans(
    embeddings: Embeddings, task: str | None, episode: Episode, group: str | None, ignore: tuple[str, ...], seed: int
) -> list[TrialPlan]:
    task_plan = None
    if task and any(episode.queries.values()):
        with suppress(UserError):  # a task with nothing to test on leaves the episode's own images to judge by
            task_plan = _task_plan(embeddings, task, group, ignore, seed)
    return covering_plans(embeddings, episode, task_plan, group, ignore, seed)


def _grouping(tab: Tab, embeddings: Embeddings) -> tuple[str | None, tuple[str, ...], int]:
    """The group, the evidence that was turned down, and the seed."""
    group = tab.group(embeddings.dataset, tab.work.compare.form.group)
    return group, tuple(tab.work.overview.rejected), tab.launch.seed


def _plan_key(embeddings: Embeddings, *arguments: object) -> tuple:
    dataset = embeddings.dataset
    return embeddings.identity, dataset.labels_identity, dataset.spec.no_guess, dataset.group, *arguments


@cached(LRUCache(_CACHE_SIZE), _plan_key, threading.Lock())
def _task_plan(embeddings: Embeddings, task: str, group: str | None, ignore: tuple[str, ...], seed: int) -> TrialPlan:
    with st.spinner("Looking for repeat shots"):
        return episode_plan(embeddings, task, group, ignore, seed)


def words_encoder(tab: Tab, embeddings: Embeddings) -> str | None:
    """The encoder to compare words with. If that means a wait, it is None until the user has agreed to it."""
    if embeddings.features.has_text_side:
        return embeddings.name
    if tab.work.reads_words:
        return TEXT_ENCODER
    is_here, images = is_downloaded(TEXT_ENCODER), len(embeddings.dataset)
    if is_here and not (images := uncached(embeddings.dataset, TEXT_ENCODER, tab.settings)):
        return TEXT_ENCODER
    fetching = "" if is_here else f", which is a download of {TEXT_ENCODER_GB:g} GB"
    wait = duration(images * seconds_per_image([TEXT_ENCODER], tab.settings))
    with centred_row():
        st.info(
            f"Words need the encoder {TEXT_ENCODER}{fetching}. It has to read {counted(images, 'image')} once, which "
            f"takes about {wait}."
        )
        st.button(
            "Start", type="primary", key=tab.unique_key("words"), on_click=setattr, args=[tab.work, "reads_words", True]
        )
    return None


def features_of(tab: Tab, dataset: Dataset, encoder: str | None = None) -> Features:
    """Load the chosen encoder or another, which may have to be downloaded first."""
    name = encoder or encoder_of(tab, dataset)
    with st.spinner(f"Fetching {safe(name)}"):
        return Features.of(dataset, name, tab.settings)


@cached(
    LRUCache(_CACHE_SIZE),
    lambda tab, dataset, features, **_: (dataset.items.identity, features.name, features.identity, tab.settings),
    threading.Lock(),
)
def _embedded(tab: Tab, dataset: Dataset, features: Features, *, in_worker: bool = True) -> Embeddings:
    if in_worker and uncached(dataset, features.name, tab.settings) > _MOST_WITHOUT_WORKER:
        job = jobs.follow(tab, dataset, EncodingSpec(features.name), lasting=True)
        if not jobs.finished(tab, job):
            st.caption("Each image is encoded once and then cached. This goes on if you close the tab.")
            preview = dataset.ids[:: max(len(dataset) // 36, 1)][:36]
            image_grid(dataset, [Tile(id_) for id_ in preview], key="waiting")
            st.stop()
    with st.spinner("Encoding"):
        embeddings = embed_dataset(dataset, features.name, tab.settings)
    kept = embeddings.dataset
    if dataset.has_images and (kept.items.digests != dataset.items.digests[dataset.rows(kept.ids)]).any():
        tab.reread()  # an image has changed since the files were listed
        st.rerun()
    return embeddings
