"""Rename or delete something that the app has saved."""

from collections.abc import Callable

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.display import safe


def rename_or_delete(
    tab: Tab, key: str, name: str, rename: Callable[[str], object], delete: Callable[[], object], loss: str = ""
) -> None:
    """Draw the menu. `key` identifies the thing, so no confirmation passes to another. `loss` says what else goes."""
    typed, asking = f"new-name-{key}", f"deleting-{key}"

    def answer(yes: bool) -> None:
        del st.session_state[asking]
        if yes:
            delete()

    with st.popover("Rename or delete", icon=":material/edit:", key=f"keeping-{key}"):
        if st.session_state.get(asking):
            st.warning(f"Delete {safe(name)}? This cannot be undone. {safe(loss)}")
            with st.container(horizontal=True):
                st.button(
                    "Delete for good", key=f"yes-{key}", type="primary", on_click=tab.guarded(answer), args=[True]
                )
                st.button("Keep it", key=f"no-{key}", on_click=answer, args=[False])
            return
        with st.form(f"rename-{key}", border=False):
            st.text_input("New name", name, key=typed, width=320)
            st.form_submit_button("Rename", on_click=tab.guarded(lambda: rename(st.session_state[typed].strip())))
        st.button("Delete…", key=f"delete-{key}", on_click=st.session_state.update, args=[{asking: True}])
