"""A tab's address names its session, so that a refresh or a restart brings it back."""

import streamlit as st


def session_in_address() -> str | None:
    """The session that the tab was opened with."""
    return st.query_params.get("session")


def show_in_address(session: str) -> None:
    """Put the session's name into the address."""
    if session_in_address() != session:
        st.query_params["session"] = session
