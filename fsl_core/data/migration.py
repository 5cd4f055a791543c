"""Bring a DataSpec that version 3 of a session, a job or a record holds up to date."""

import json
import re
from functools import cache

from fsl_core.base.errors import UserError
from fsl_core.base.schema import Json, typed
from fsl_core.base.settings import Settings
from fsl_core.data.inference.layout import FOLDER_NAMES, shared_depth, split_folders
from fsl_core.data.opening import NAMED, open_dataset
from fsl_core.data.split_names import SPLITS, without_splits
from fsl_core.specs.data import DataSpec


def with_stored_levels(spec: Json, context: object) -> Json:
    """The spec with rules that make `level1`, `level2` and so on as they were, if it or its `context` names one.

    A split folder with an unusual name, such as train_set, counted as a level. Only the data can tell if it has one.
    """
    if spec["data"] in NAMED or not re.search(r'"level\d', json.dumps([spec, context]), re.IGNORECASE):
        return spec
    rules = _level_rules(json.dumps(spec | {"where": [], "edits": {}}))
    return spec | {"from_name": [*rules, *spec.get("from_name", ())]}


@cache
def _level_rules(spec: str) -> list[str]:
    try:
        dataset = open_dataset(typed(DataSpec, json.loads(spec)), Settings.from_environment())
    except UserError:
        return []
    if not any(notice.code == "split-folders" for notice in dataset.notices):
        return []
    paths = {tuple(id_.split("/")[:-1]) for id_ in dataset.ids if "/" in id_}
    shared, deepest = shared_depth(paths), max(map(len, paths), default=0)
    if deepest <= shared + 1 or all(name.lower() in SPLITS for name in split_folders(without_splits(paths))):
        return []
    rules = {f"level{depth - shared + 1}": f"^(?:[^/]+/){{{depth}}}([^/]+)/" for depth in range(shared, deepest)}
    replaced = {column for column, origin in dataset.origins.items() if origin.text != FOLDER_NAMES}
    return [f"{column}={pattern}" for column, pattern in rules.items() if column not in replaced]
