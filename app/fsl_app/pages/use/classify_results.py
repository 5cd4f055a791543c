"""A classifier's answers, as counts and pictures."""

from collections.abc import Iterable

import pandas as pd
import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.controls import field, setting
from fsl_app.widgets.grid import Tile, image_grid, paged
from fsl_app.widgets.text import safe
from fsl_core.classifier.model import Model
from fsl_core.classifier.predictions import DEFECT_KIND, DEFECT_SCORE, VERDICT, score_predictions, wrong_verdicts
from fsl_core.data.dataset import Dataset
from fsl_core.figures.palette import Style, class_styles
from fsl_core.figures.text import to_csv


def outcomes(table: pd.DataFrame) -> pd.Series:
    """What each image is shown as. A threshold overrules the likeliest class, which may be the good one."""
    if VERDICT not in table:
        return table["prediction"]
    if DEFECT_KIND not in table:
        return table[VERDICT]
    return table[VERDICT].mask(table[VERDICT] == "fail", "fail: " + table[DEFECT_KIND].fillna(""))


def _styles(model: Model, dataset: Dataset, shown: Iterable[str]) -> dict[str, Style]:
    """Each outcome's style. A verdict has that of the class which it stands for."""
    good = model.info.defects.good if model.info.defects else None
    classes = {name: good if name == "pass" else name.removeprefix("fail: ") for name in shown} if good else {}
    styles = class_styles(dataset, model.info.label, classes.values() or shown)
    return styles | {name: styles[class_name] for name, class_name in classes.items()}


def show_predictions(tab: Tab, model: Model, dataset: Dataset, table: pd.DataFrame) -> None:
    """Draw the score where there are labels, a filter, the download and a page of images."""
    if score := score_predictions(model.info, table, dataset):
        st.markdown(safe(str(score)))
    if rule := model.info.defects:
        fails = int((table[VERDICT] == "fail").sum())
        st.markdown(f"**{len(table) - fails:,} pass and {fails:,} fail**, from a defect score of {rule.threshold:.3g}.")
        if mistakes := wrong_verdicts(model.info, table, dataset):
            st.markdown(safe(mistakes))
        rows, order = table.sort_values(DEFECT_SCORE, ascending=False), "the highest defect score"
        rows = rows.assign(badge=rows[DEFECT_SCORE].map("{:z.2f}".format))
    else:
        rows, order = table.sort_values("confidence", na_position="first"), "the least certain"
        rows = rows.assign(badge=["" if pd.isna(share) else f"{share:.0%}" for share in rows["confidence"]])
    rows = rows.assign(outcome=outcomes(rows))
    counts = rows["outcome"].value_counts().to_dict()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        names = {"": f"All {len(table):,}, {order} first"}
        names |= {name: f"{name} ({count:,})" for name, count in counts.items()}
        slot = field(tab.work.classify, "shown")
        only = setting(st.selectbox, "Show", slot, "", options=list(names), format_func=names.get)
        st.download_button(
            "Download predictions",
            lambda: to_csv(table),
            "predictions.csv",
            icon=":material/download:",
            on_click="ignore",
            help=f"All {len(table):,} of {safe(dataset.title)}, whichever are shown.",
        )
    rows = rows[rows["outcome"] == only] if only else rows
    styles, above = _styles(model, dataset, counts), st.container()
    page = rows.iloc[list(paged(range(len(rows)), f"predicted-{only}", 24))]
    tiles = [
        Tile(id_, name, styles[name], badge, note=f"Nearest support: {nearest}")
        for id_, name, badge, nearest in page[["id", "outcome", "badge", "nearest_support"]].to_numpy()
    ]
    with above:
        image_grid(dataset, tiles, key="predicted-images", size=90, details=dataset.has_images)
