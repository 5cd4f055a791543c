"""Clickable thumbnails."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import streamlit as st

from fsl_app.routes import images_url
from fsl_app.state import current_tab
from fsl_app.widgets.component import Event, mount
from fsl_core.base.errors import counted
from fsl_core.base.schema import Json
from fsl_core.base.storage import fingerprint
from fsl_core.data.dataset import Dataset
from fsl_core.figures.palette import BAD, GOOD, Style, class_styles
from fsl_core.validation.mistakes import Suspect

T = TypeVar("T")
Pick = Callable[[list[str]], object]


@dataclass(frozen=True)
class Tile:
    id: str
    caption: str = ""
    style: Style | None = None
    badge: str = ""
    marked: bool = False
    note: str = ""
    passes: bool | None = None
    """A verdict, which makes the badge green with a tick or red with a cross."""


@dataclass(frozen=True)
class Section:
    title: str
    tiles: Sequence[Tile]
    note: str = ""
    style: Style | None = None
    on_map: Sequence[str] = ()
    """The ids that a link in the heading opens on the map."""
    share: float | None = None
    """How much of a bar in the heading is filled."""


def source_of(dataset: Dataset) -> Json:
    """The data that tells a component where to fetch the images."""
    return {"images": images_url(dataset), "pictures": dataset.has_images}


def image_sections(
    dataset: Dataset,
    sections: Sequence[Section],
    *,
    key: str,
    on_pick: Pick | None = None,
    size: int = 76,
    height: int | None = None,
    drag: bool = False,
    details: bool = False,
    keys: Mapping[str, Pick] | None = None,
    label: str | None = None,
    across: tuple[int, int] | None = None,
) -> None:
    """Draw titled grids of thumbnails.

    With `details`, a corner button (or a click, if nothing else takes it) asks the page for the detail view.
    `keys` are what the number keys do to the focused or hovered image, by name and from 1.
    An image is marked if its class in `label`, by default the task, is a model's guess.
    `across` is how many sections stand side by side and how many tiles in each, in place of a `size`.
    """
    tab = current_tab()

    def handle(event: Event) -> None:
        ids = dataset.ids[event.rows].tolist()
        if event.action == "pick" and on_pick:
            on_pick(ids)
        elif event.action == "map":
            tab.go_to_map(next((section.on_map for section in sections if section.title == event.name), ()))
        elif event.action == "key":
            if keys and event.name in keys:
                keys[event.name](ids)
        elif details:
            tab.show_detail(ids[0])

    plain, guessed = [], dataset.guessed(label or tab.task(dataset))
    for section in sections:
        tiles = [asdict(tile) | {"row": dataset.row_of[tile.id]} for tile in section.tiles if tile.id in dataset.row_of]
        tiles = [tile | {"guess": bool(guessed[tile["row"]])} for tile in tiles]
        plain.append(vars(section) | {"tiles": tiles, "on_map": bool(section.on_map)})
    options = {"size": size, "height": height, "drag": drag, "details": details, "keys": list(keys or ())}
    layout = {"sections": plain, "across": across, "good": GOOD.colour, "bad": BAD.colour}
    mount(("grid",), key, source_of(dataset) | layout | options, handle)


def image_grid(dataset: Dataset, tiles: Sequence[Tile], *, key: str, **options: Any) -> None:
    """`image_sections`, with one section and no title."""
    image_sections(dataset, [Section("", tiles)], key=key, **options)


def suspect_grid(dataset: Dataset, label: str | None, suspects: Sequence[Suspect], *, each: int, size: int) -> None:
    """Draw the images whose labels look wrong, `each` to a page, with the class that each looks like."""
    styles = class_styles(dataset, label, [suspect.label for suspect in suspects])
    tiles = [
        Tile(suspect.id, f"{suspect.label} → {suspect.predicted}", styles[suspect.label], f"{suspect.probability:.0%}")
        for suspect in paged(suspects, "suspects", each)
    ]
    section = Section(counted(len(suspects), "suspect"), tiles, on_map=[suspect.id for suspect in suspects])
    image_sections(dataset, [section], key="suspect-images", size=size, details=True)


def paged(items: Sequence[T], key: str, each: int, of: object = None) -> Sequence[T]:
    """The items on the page that the user has turned to, which the session keeps.

    Other items start again at the first page. With `of`, the page holds while that stays the same, whatever the items.
    """
    if len(items) <= each:
        return items
    pages, turned = -(-len(items) // each), current_tab().work.pages
    subject = fingerprint(str(of or (len(items), items[0])))
    stored_subject, page = turned.get(key, ("", 1))
    page = min(page, pages) if stored_subject == subject else 1
    widget = f"{key}-page-{subject}"

    def store() -> None:
        turned[key] = subject, st.session_state[widget]

    st.session_state[widget] = page
    st.pagination(pages, default=page, key=widget, max_visible_pages=5, on_change=store)
    return items[(page - 1) * each : page * each]
