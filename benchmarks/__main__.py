"""python -m benchmarks [ROW ...] prints Markdown rows. FEWSHOT_TEST_DATA names the folder of real image sets."""

import os
import platform
import sys
import tempfile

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
    scale,
    transductive,
    trust,
    unknown,
)
from fsl_core.base.device import describe_device, pick_compute
from fsl_core.base.settings import Settings

ROWS = {
    "episodes": methods.episodes,
    "fsn": methods.fsn,
    "tfh": methods.tfh,
    "transductive": transductive.against_easyfsl,
    "hallucinators": hallucinators.against_protonet,
    "auto": methods.auto,
    "predict": methods.predict,
    "encode": encoding.folder,
    "transformer": encoding.transformer,
    "photos": encoding.large_photos,
    "precision": encoding.precision,
    "heat": heat.deletion,
    "coverage": assessing.coverage,
    "confounds": confounds.confounds,
    "gains": assessing.gains,
    "best": best_effort.gains,
    "best-claims": best_effort.claims,
    "best-speed": best_effort.speed,
    "best-onnx": deployment.agreement_at_best_effort,
    "larger": assessing.larger_encoders,
    "defects": defects.defects,
    "unknown": unknown.unknown,
    "review": trust.review,
    "sources": trust.sources,
    "assess": assessing.speed,
    "onnx": deployment.agreement,
    "umap": maps.umap,
    "start": browser.start,
    "click": clicking.click,
    "lasso": clicking.lasso,
    "diagnose": scale.diagnostics,
    "leaks": leaks.leaks,
    "independent": leaks.independent,
    "repeats": evaluating.training_repeats,
    "intervals": evaluating.small_samples,
    "scale": scale.images,
    "million": scale.million,
    "many": scale.many_episodes,
    "busy": scale.busy,
    "found": finding.found,
    "by-names": finding.by_names,
    "search": finding.speed,
    "suggestions": labelling.suggestions,
}

if strange := set(sys.argv[1:]) - set(ROWS):
    sys.exit(f"Unknown rows {sorted(strange)}. Choose from: {', '.join(ROWS)}.")
device, dtype = pick_compute(Settings.from_environment())
print(f"{platform.machine()}, {describe_device(device)}, {dtype}, torch {torch.__version__}\n")
print("| Work | Baseline | Ours | Result |\n|---|---|---|---|")
for name in sys.argv[1:] or ROWS:
    with tempfile.TemporaryDirectory() as home:
        os.environ["FEWSHOT_HOME"] = home
        for row in ROWS[name]():
            print("| " + " | ".join(row) + " |", flush=True)
