"""python -m benchmarks [accuracy | speed | ROW ...] prints Markdown rows.

FEWSHOT_TEST_DATA names the folder of real image sets.
"""

import os
import platform
import sys
import tempfile
from unittest import mock

import torch

from benchmarks import (
    assessing,
    best_effort,
    browser,
    clicking,
    confounds,
    defects,
    deployment,
    encoding,
    evaluating,
    finding,
    hallucinators,
    heat,
    labelling,
    leaks,
    maps,
    methods,
    papers,
    predicting,
    scale,
    transductive,
    trust,
    unknown,
)
from fsl_core.base.device import describe_device, pick_compute
from fsl_core.base.settings import Settings

ACCURACY = {
    "coverage": assessing.coverage,
    "gains": assessing.gains,
    "best": best_effort.gains,
    "best-claims": best_effort.claims,
    "defects": defects.defects,
    "leaks": leaks.leaks,
    "independent": leaks.independent,
    "confounds": confounds.confounds,
    "repeats": evaluating.training_repeats,
    "intervals": evaluating.small_samples,
    "review": trust.review,
    "sources": trust.sources,
    "unknown": unknown.unknown,
    "heat": heat.deletion,
    "found": finding.found,
    "by-names": finding.by_names,
    "suggestions": labelling.suggestions,
    "wrong-labels": labelling.wrong_labels,
    "stem": papers.stem,
    "stem-diagnosis": papers.stem_diagnosis,
    "hard-tasks": papers.hard_tasks,
    "cifar": papers.cifar,
    "transductive": transductive.against_easyfsl,
    "hallucinators": hallucinators.against_protonet,
    "samples": papers.hallucinated_samples,
    "tfh-paper": papers.tfh_from_scratch,
    "omniglot": papers.omniglot_from_scratch,
    "precision": encoding.precision,
}
"""These share the usual cache, so that each image is encoded once."""
SPEED = {
    "episodes": methods.episodes,
    "fsn": methods.fsn,
    "tfh": methods.tfh,
    "auto": methods.auto,
    "classes": methods.classes,
    "predict": methods.predict,
    "first-prediction": encoding.first_prediction,
    "predicting": predicting.large_folders,
    "encode": encoding.folder,
    "transformer": encoding.transformer,
    "photos": encoding.large_photos,
    "best-speed": best_effort.speed,
    "best-onnx": deployment.agreement_at_best_effort,
    "assess": assessing.speed,
    "onnx": deployment.agreement,
    "umap": maps.umap,
    "start": browser.start,
    "click": clicking.click,
    "lasso": clicking.lasso,
    "panning": clicking.panning,
    "diagnose": scale.diagnostics,
    "scale": scale.images,
    "million": scale.million,
    "many": scale.many_episodes,
    "busy": scale.busy,
    "search": finding.speed,
}
"""Each of these starts from an empty cache, and needs an idle machine."""
ROWS = ACCURACY | SPEED
GROUPS = {"accuracy": ACCURACY, "speed": SPEED}

names = [name for word in sys.argv[1:] or GROUPS for name in GROUPS.get(word, [word])]
if strange := set(names) - set(ROWS):
    sys.exit(f"Unknown rows {sorted(strange)}. Choose from: {', '.join([*GROUPS, *ROWS])}.")
device, dtype = pick_compute(Settings.from_environment())
print(f"{platform.machine()}, {describe_device(device)}, {dtype}, torch {torch.__version__}\n")
print("| Row | Work | Baseline | Ours | Result |\n|---|---|---|---|---|")
for name in names:
    with tempfile.TemporaryDirectory() as folder:
        home = {"FEWSHOT_HOME": folder} if name in SPEED else {}
        with mock.patch.dict(os.environ, BENCHMARK_SCRATCH=folder, **home):
            for row in ROWS[name]():
                print("| " + " | ".join([name, *row]) + " |", flush=True)
