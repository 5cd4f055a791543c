"""What is unlike the training images: a new source, and groups of strangers."""

from contextlib import suppress

import streamlit as st

from fsl_app.loading import read
from fsl_app.pages.use.classify_run import Run
from fsl_app.state import Tab
from fsl_app.widgets.display import control_row, safe
from fsl_app.widgets.grid import Section, Tile, image_grid, image_sections, paged
from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice
from fsl_core.base.storage import fingerprint
from fsl_core.classifier.trust.source import source_of
from fsl_core.data.dataset import Dataset
from fsl_core.specs.data import DataSpec
from fsl_core.workspace.identities import places_of

_PAIRS, _TILE = 6, 76
_GROUP_PAGE = 36


def show_new_source(tab: Tab, run: Run, notice: Notice) -> None:
    """Draw the warning with what to label, beside the most unlike images and their nearest training images."""
    source, batch = source_of(run.batch.predictions), run.batch
    assert source
    with st.container(border=True):
        text, images = st.columns(2, gap="large")
        with text:
            st.subheader(":orange[:material/warning:] Do not trust these predictions yet", anchor=False)
            st.markdown(safe(notice.text))
            left = [id_ for id_ in batch.unchecked(list(source.to_label)) if id_ in batch.answers]
            todo = f"They come first under Review: {len(left):,} to go."
            st.markdown(f"**{todo if left else 'Now fit again with your labels.'}**")
        with images:
            _pairs(tab, run, [id_ for id_ in source.most_unlike if id_ in batch.answers][:_PAIRS])


def _pairs(tab: Tab, run: Run, ids: list[str]) -> None:
    nearest = run.batch.predictions.set_index("id").loc[ids, "nearest_support"].tolist()
    classes = [run.model.support_classes[id_] for id_ in nearest]
    training, found = _training_images(tab, run, nearest)
    captions = [""] * len(ids) if training else [f"nearest: {name}" for name in classes]
    unlike = [Tile(id_, caption) for id_, caption in zip(ids, captions, strict=True)]
    with st.container(gap="xxsmall"):
        image_sections(run.dataset, [Section("The most unlike images", unlike)], key="unlike", size=_TILE)
        if training is None:
            st.caption("Open the training images once, and the nearest of them appear here.")
            return
        tiles = [Tile(id_, name, run.styles[name]) for id_, name in zip(found, classes, strict=True)]
        image_sections(training, [Section("The nearest training image of each", tiles)], key="nearest", size=_TILE)


def _training_images(tab: Tab, run: Run, ids: list[str]) -> tuple[Dataset | None, list[str]]:
    """Data that has been opened before and holds these support images, and their ids in it."""
    info = run.model.info
    digests = dict(zip(info.support, info.digests or (), strict=False))
    for path in places_of(digests.values(), tab.settings):
        with suppress(UserError, KeyError):
            dataset, _ = read(
                tab, tab.data if path == tab.data.data else DataSpec(path, regions=run.dataset.spec.regions)
            )
            id_of = dict(zip(dataset.whole.items.contents, dataset.whole.ids, strict=True))
            return dataset.whole, [id_of[digests[id_]] for id_ in ids]
    return None, []


def show_strangers(tab: Tab, run: Run) -> None:
    """Draw each group with a box for its name. Only the images in view get it, so each has been looked at."""
    if not run.batch.strangers:
        st.markdown("No stranger is left without a class.")
    for number, ids in enumerate(run.batch.strangers):
        with st.container(border=True):
            _group(tab, run, number, ids)


def _group(tab: Tab, run: Run, number: int, ids: list[str]) -> None:
    spared = st.session_state.setdefault("spared-strangers", set())
    form, grid = st.container(), st.container()
    page = paged(ids, f"strangers-{number}", _GROUP_PAGE)
    chosen, key = [id_ for id_ in page if id_ not in spared], f"strangers-{fingerprint(ids)}"

    def name_them() -> None:
        if not st.session_state[key].strip():
            raise UserError("No label was given. Type the class's name first.")
        run.label(st.session_state[key], [id_ for id_ in page if id_ not in spared])

    with form, st.form(f"form-{key}", border=False), control_row():
        label = f"What are these {len(ids):,}? Click any image that does not belong."
        st.text_input(label, key=key, placeholder="A new class, or one of the others", width=420)
        st.form_submit_button(f"Name these {len(chosen):,}", on_click=tab.guarded(name_them), disabled=not chosen)
    with grid:
        tiles = [Tile(id_, badge="left out" if id_ in spared else "") for id_ in page]
        image_grid(run.dataset, tiles, key=f"strangers-{number}", size=96, on_pick=spared.symmetric_difference_update)
