"""Comparisons and diagnoses in version 2 of their formats, and what version 1's become."""

import json
from pathlib import Path

from fsl_core.base.notices import as_texts
from fsl_core.data.inference.sorted_folders import SORTED
from fsl_core.figures.conclusion import conclusion
from fsl_core.reports.records import RECORD
from fsl_core.studies.compare.results import Comparison
from fsl_core.studies.compare.running import SEEN_CLASSES
from fsl_core.studies.diagnose.run import DIAGNOSIS
from fsl_core.studies.evaluate.evaluation import EVALUATION

V4 = Path(__file__).parent / "v4"
RELEASED_RECORD = Path(__file__).parents[1] / "released/saved/record.json"


def test_a_comparison_keeps_its_answers_and_its_notices():
    comparison = Comparison.load(V4 / "comparison.npz")
    assert [(result.accuracy, result.right.sum()) for result in comparison.results] == [(11 / 12, 11), (10 / 12, 10)]
    assert [notice.code for notice in comparison.results[1].notices] == ["transductive", "assumes-balance"]
    assert comparison.about.notices[0].remedies[0].options == {"ways": 3, "shots": "2", "queries": 2}
    assert comparison.to_dict()["skipped"][0]["reason"].startswith("tfh needs feature maps")
    assert conclusion(comparison)[0].startswith("ProtoNet reaches 91.7%")


def test_a_diagnosis_keeps_its_suspects_and_its_notices():
    diagnosis = DIAGNOSIS.load(V4 / "diagnosis.json")
    (suspect,) = diagnosis.diagnostics["labels"].details.suspects
    assert (diagnosis.summary.cause, suspect.id, suspect.label, suspect.predicted) == ("labels", "v0", "1", "0")
    assert [notice.code for notice in diagnosis.notes] == ["clustered"]


def test_earlier_suspects_and_sentences_are_all_kept():
    body = json.loads(RELEASED_RECORD.read_bytes())
    seen = "Warning: net.safetensors was trained on classes evaluated here, so this is optimistic: good."
    body["comparison"]["results"][0]["notes"] = [seen]
    body["comparison"]["skipped"] = [{"method": "tfh", "encoder": "stored", "reason": "It needs feature maps."}]
    body["diagnosis"]["notes"] = ["A note."]
    record = RECORD.parse(body, "the record")

    (notice,) = record.comparison.results[0].notices
    assert (notice.code, notice.severity, str(notice)) == (SEEN_CLASSES, "warning", seen)
    assert record.comparison.skipped[0].reason == "It needs feature maps."
    assert as_texts(record.diagnosis.notes) == ["A note."]
    stored = body["diagnosis"]["diagnostics"]["labels"]["details"]["suspects"]
    suspects = record.diagnosis.diagnostics["labels"].details.suspects
    assert stored
    assert [(s.id, s.label, s.predicted, s.probability) for s in suspects] == [tuple(old.values()) for old in stored]


def test_an_evaluation_keeps_its_figures():
    result = EVALUATION.load(V4 / "evaluation.json").to_dict()
    assert (result["accuracy"], result["left_out"], result["difference"]["verdict"]) == (0.75, 12, "unclear")
    assert (result["pass_fail"]["miss_rate"]["value"], result["confusion"]["ok"]) == (0.25, {"dent": 1, "ok": 3})


def test_a_record_of_sorting_keeps_its_guesses():
    assert list(SORTED.load(V4 / "sorted.json").guesses) == ["cat/1.png", "dog/2.png"]
