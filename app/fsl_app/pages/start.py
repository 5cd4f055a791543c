"""The first screen: what this is, and two ways in."""

from importlib.resources import files

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.opening import ask_for_path, offer_recent, open_wanted
from fsl_core.specs.data import DataSpec

_FRUIT = files("fsl_app.widgets") / "browser" / "demo.jpg"
_PUBLIC_SET = DataSpec("omniglot", where=("alphabet=Greek",))


def show(tab: Tab) -> None:
    """Draw the form for one's own data beside the way into the demo."""
    with st.container(horizontal_alignment="center"), st.container(width=980):
        st.title("Will a few labelled images be enough?", anchor=False)
        st.markdown(
            "Few-shot learning makes a classifier from a handful of examples of each class. This app tells you "
            "**whether it works** on your images, **with which method**, and when it fails, **why**. You leave with "
            "figures and a classifier."
        )
        own_data, demo = st.columns(2, gap="medium", border=True)
        with own_data:
            st.subheader("Open your images", anchor=False)
            st.caption("A folder with one subfolder for each class is enough. So is one with no labels yet.")
            ask_for_path(tab)
            attempt = st.container()
            st.button("Upload, or choose how it is read", icon=":material/upload:", on_click=tab.go, args=["Data"])
            offer_recent(tab, with_demo=False)
        with demo:
            st.subheader("Follow the demo", anchor=False)
            st.markdown(
                "Does a fruit's stem face the camera? Anyone can tell, and the simplest few-shot method often cannot. "
                "See why in five steps, on synthetic images, and what does better."
            )
            show_fruit()
            st.button("Start the demo", type="primary", on_click=tab.begin_demo)
            st.markdown("Or try real data: the 24 handwritten Greek letters of Omniglot, after a small download.")
            st.button("Open the Greek letters", on_click=tab.want, args=[_PUBLIC_SET])
        with attempt:
            open_wanted(tab, stay=False)


def show_fruit() -> None:
    """Draw examples of the demo's two classes, from a file so that nothing has to be rendered."""
    st.image(_FRUIT.read_bytes(), "Above, the stem faces the camera. Below, it does not.")
