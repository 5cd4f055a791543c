"""The migration of version 1 sessions, which kept each data set's work flat, under the keys of its widgets."""

from fsl_core.base.schema import Json

_FIELDS = {
    "task": "task",
    "against": "against",
    "selection": "selection",
    "focus": "focus",
    "draws": "draws",
    "projection": "map.projection",
    "neighbours": "map.n_neighbors",
    "min_dist": "map.min_dist",
    "explore-view": "explore.view",
    "beside": "explore.beside",
    "subspace-dim": "explore.subspace_dim",
    "episode": "episode.built.episode",
    "role": "episode.role",
    "source": "episode.source",
    "random-ways": "episode.ways",
    "random-shots": "episode.shots",
    "random-queries": "episode.queries",
    "episode-methods": "episode.methods",
    "episode-view": "episode.view",
    "queries-only": "episode.queries_shown",
    "judged": "episode.judged",
    "why": "episode.explained",
    "why-view": "episode.explanation",
    "ways": "compare.form.ways",
    "shots": "compare.form.shots",
    "queries": "compare.form.queries",
    "episodes": "compare.form.episodes",
    "seed": "compare.form.seed",
    "group": "compare.form.group",
    "leave-one-out": "compare.form.leave_one_out",
    "resample": "compare.form.resample",
    "compare-encoders": "compare.form.encoders",
    "compare-methods": "compare.form.methods",
    "sweep": "compare.form.sweep",
    "sweep-values": "compare.form.sweep_values",
    "comparisons": "compare.runs",
    "comparison": "compare.shown",
    "compare-view": "compare.view",
    "result": "compare.result",
    "label-column": "label.column",
    "label-view": "label.view",
    "support-from": "classify.support",
    "fit-method": "classify.method",
    "model": "classify.model",
    "predict-on": "classify.data",
    "unknown": "classify.unknown",
    "predicted": "classify.shown",
    "train-view": "train.view",
    "train-kind": "train.network",
    "train-label": "train.label",
    "train-preset": "train.preset",
    "train-seed": "train.seed",
    "arch": "train.arch",
    "regime": "train.method",
    "pretrained": "train.pretrained",
    "teacher": "train.teacher",
    "training": "train.shown",
}
_FAMILIES = {
    "only": "map.only",
    "active": "episode.active",
    "label-class": "label.active",
    "batch": "label.batches",
    "set": "train.changes",
}
"""Keys of the form `family:name`."""


def from_version_1(body: Json) -> Json:
    """The same session in today's shape."""
    state = {key: value for key, value in body["state"].items() if value is not None}
    work = {data: _work(flat) for data, flat in state.get("work", {}).items()}
    return body | {"state": state | {"work": work}}


def _work(flat: Json) -> Json:
    work: Json = {}
    for key, value in flat.items():
        if value is not None and (path := _path(key)):
            parent = work
            for step in path[:-1]:
                parent = parent.setdefault(step, {})
            parent[path[-1]] = value
    return work


def _path(key: str) -> list[str]:
    family, _, name = key.partition(":")
    if key == "active:None":  # data without labels
        name = ""
    if key in _FIELDS:
        return _FIELDS[key].split(".")
    if family == "option":
        return ["options", *name.split(":", 1)]
    return [*_FAMILIES[family].split("."), name] if family in _FAMILIES else []
