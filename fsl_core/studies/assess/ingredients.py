"""The choices that a fitted blend made, in a user's words."""

from collections import defaultdict

from fsl_core.methods.method import Fitted
from fsl_core.methods.views import Kind, View
from fsl_core.studies.assess.answer import Choice, Ingredient

_READINGS = {
    Kind.SPOTS: "the unusual patches",
    Kind.LATE: "statistics of late layers",
    Kind.EARLY: "statistics of early layers",
    Kind.RAW: "the raw vectors",
}


def ingredients(fitted: Fitted, encoders: tuple[str, ...]) -> tuple[Ingredient, ...]:
    """For each choice that there was, its options by falling weight. The encoder is listed even if it had no rival."""
    weights: dict[Choice, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for view, weight in fitted.view_weights():
        weights["encoder"][encoders[view.leader]] += weight
        weights["reading"][_reading(view)] += weight
        smoothed = Kind.SMOOTHED in view.kinds
        weights["unlabelled"]["help from the unlabelled images" if smoothed else "the labelled images alone"] += weight
        weights["fit"]["straight class boundaries" if view.linear else "curved class boundaries"] += weight
    return tuple(
        Ingredient(kind, name, weight)
        for kind, options in weights.items()
        for name, weight in sorted(options.items(), key=lambda option: -option[1])
        if len(options) > 1 or kind == "encoder"
    )


def _reading(view: View) -> str:
    return next((name for kind, name in _READINGS.items() if kind in view.kinds), "its usual vectors")
