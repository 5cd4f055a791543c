"""The Label page's classes: the one that a click gives, their number keys, and renaming and merging."""

from collections.abc import Mapping, Sequence

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.controls import panel
from fsl_app.widgets.display import centred_row, safe
from fsl_core.base.errors import counted
from fsl_core.base.storage import fingerprint
from fsl_core.data.cells import class_meant, clean
from fsl_core.figures.palette import Style
from fsl_core.workspace.labels import LabelEdits

_KEYS = 9
_MENU = "rename-menu"
_MOST_BUTTONS = 12  # the Class box has all


def number_keys(tab: Tab, column: str, classes: Sequence[str]) -> list[str]:
    """The classes of the keys from 1 on. Each keeps its key, and a new one takes the first whose class is gone."""
    keys = tab.work.label.keys.setdefault(column, [])
    waiting = [name for name in classes if name not in keys]
    for place, name in enumerate(keys):
        if waiting and name not in classes:
            keys[place] = waiting.pop(0)
    keys += waiting[: _KEYS - len(keys)]
    return keys


def class_buttons(
    tab: Tab, column: str, counts: Mapping[str, int], styles: Mapping[str, Style], chosen: str | None
) -> None:
    """Draw a button for each class, with its key, its look and its size. A press makes it the class of a click."""
    state = tab.work.label
    keys = state.keys[column]
    names = [name for name in dict.fromkeys([*keys, *counts]) if name in counts]
    with st.container(horizontal=True, vertical_alignment="center", gap="xxsmall"):
        for name in names[:_MOST_BUTTONS]:
            number = f"`{keys.index(name) + 1}` " if name in keys else ""
            mark = f':color[{styles[name].glyph}]{{foreground="{styles[name].colour}"}}'
            st.button(
                f"{number}{mark} {safe(name)} :gray[{counts[name]:,}]",
                key=f"class-{fingerprint(name)}",
                on_click=state.active.update,
                args=[{column: name}],
            )
        if more := names[_MOST_BUTTONS:]:
            st.caption(f"and {len(more):,} more", width="content")
    if chosen and chosen in counts:
        colour = styles[chosen].colour
        look = f"border-color: {colour}; box-shadow: 0 0 0 1px {colour}; background: {colour}22"
        st.html(f"<style>.st-key-class-{fingerprint(chosen)} button {{ {look} }}</style>")


def tell_of_twin(tab: Tab, typed: str, meant: str) -> None:
    """Say that a typed name stands for a class that is spelt almost alike, and offer to keep the two apart."""
    with centred_row():
        st.info(safe(f"There is a class “{meant}” already, so “{typed}” stands for it."))
        st.button("Make it a class of its own", on_click=tab.work.label.distinct.append, args=[typed])


def rename_menu(tab: Tab, edits: LabelEdits, column: str, counts: Mapping[str, int], chosen: str | None) -> None:
    """Draw the menu that renames a class or merges it into another. `counts` are those of all the data."""

    def rename(old: str, new: str) -> None:
        edits.rename(column, old, new)
        st.session_state[_MENU] = False
        if chosen:  # in the class's own spelling, which is what follows a new name
            tab.work.label.active[column] = chosen

    if not counts:
        return
    with panel(st.popover, "Rename or merge", _MENU, (), icon=":material/edit:"), st.container(width=340):
        names = list(counts)
        key = f"rename-{fingerprint(column, names)}"  # the boxes start anew after each change
        first = names.index(chosen) if chosen and chosen in counts else 0
        old = st.selectbox("Class to rename", names, first, key=key + "-old")
        typed = st.text_input("New name", key=key + "-new", live=True, placeholder="Or another class, to merge them")
        new = class_meant(typed, [name for name in names if name != old])
        merges = new != old and new in counts
        effect = f"join the {counts[new]:,} of “{new}”" if merges else "get the new name"
        st.caption(safe(f"Its {counted(counts[old], 'image')} will {effect}. Undo takes it back, and no file changes."))
        st.button(
            "Merge" if merges else "Rename",
            key=f"{key}-{merges}",
            type="primary",
            on_click=tab.guarded(rename),
            args=[old, new],
            disabled=clean(typed) in ("", old),
        )
