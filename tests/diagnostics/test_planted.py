"""Each cause is planted in synthetic embeddings, and has to be named."""

from functools import cache

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from fsl_core import diagnose
from fsl_core.studies.diagnose import sample
from fsl_core.studies.diagnose.independence import mutual_information
from fsl_core.studies.diagnose.run import DIAGNOSIS, NAMES
from tests.helpers import blob_data, blobs, vector_data

COUNT, DIM = 720, 48


def planted(case, seed=0):
    generator = np.random.default_rng(seed)
    labels, groups = np.arange(COUNT) % 2, np.arange(COUNT) // 120
    noise, signs = generator.normal(size=(COUNT, DIM)), 2.0 * labels[:, None] - 1
    axes = np.linalg.qr(generator.normal(size=(DIM, DIM)))[0]
    signal, shuffled = signs * axes[0], generator.permutation(labels)
    along_groups = np.einsum("nk,nkd->nd", generator.normal(size=(COUNT, 2)), axes[1:13].reshape(6, 2, DIM)[groups])
    vectors = {
        "blobs": noise + 5 * signal,
        "dependent": noise + 5 * signal,
        "labels": noise + 5 * signal,
        "bias": noise + 2.5 * signal + 25 * axes[1 + groups],
        "shuffled": noise + 2.5 * signal + 25 * axes[1 + groups] + 12 * along_groups,
        "local-only": noise + 4 * signal * (-1) ** groups[:, None] + 8 * axes[1 + groups],
        "missing-features": noise + 0.55 * signal,
        "dimension": noise + 2.5 * signal + 14 * generator.normal(size=(COUNT, 3)) @ axes[1:4],
        "subspaces": noise + 2.5 * signal + 22 * along_groups,
        "duplicates": (noise + 1.6 * signal)[np.arange(COUNT) % 40] + 0.01 * noise,
    }[case]
    if case == "labels":
        labels = np.where(np.arange(COUNT) % 21 == 0, 1 - labels, labels)
    return vector_data(
        vectors,
        label=shuffled if case == "shuffled" else labels,
        group=labels * 3 + groups % 3 if case == "dependent" else groups,
    )


@cache
def found(case):
    """Two of the causes exist only while the planted groups or copies lie on both sides of a test."""
    group = "none" if case in ("local-only", "duplicates") else None
    return diagnose(planted(case), against="group", group=group, device="cpu")


@pytest.mark.long
@pytest.mark.parametrize(
    "cause", ["bias", "local-only", "missing-features", "dimension", "subspaces", "duplicates", "labels"]
)
def test_a_planted_cause_is_named(cause):
    assert found(cause).diagnostics[cause].verdict == "supported"
    assert found(cause).summary.cause == cause
    assert found(cause).summary.suggestions


def test_clean_blobs_refute_everything_but_independence():
    assert {name: finding.verdict for name, finding in found("blobs").diagnostics.items()} == dict.fromkeys(
        NAMES, "refuted"
    ) | {"independence": "supported"}
    assert (found("blobs").summary.cause, found("blobs").summary.suggestions) == ("none", ())
    assert found("dependent").diagnostics["independence"].verdict == "refuted"


@pytest.mark.parametrize("classes", [2, 7])
def test_clean_blobs_need_no_second_labelling(classes):
    diagnosis = diagnose(blob_data(classes=classes, each=60, gap=2))
    assert diagnosis.summary.cause == "none"
    assert "groups of similar images (k-means" in diagnosis.notes[0]


@pytest.mark.long
@pytest.mark.parametrize(("seed", "against"), [(0, "group"), (1, "group"), (2, None)])
def test_shuffled_labels_carry_no_signal_and_nothing_else_is_blamed(seed, against):
    diagnosis = diagnose(planted("shuffled", seed), against=against)
    assert diagnosis.diagnostics["dimension"].verdict == "supported"
    assert diagnosis.summary.cause == "no-signal"
    assert "Nothing that the encoder sees predicts" in diagnosis.summary.text


def test_wrong_labels_are_ranked_first():
    suspects = found("labels").diagnostics["labels"].details.suspects
    assert {suspect.id for suspect in suspects} == {f"v{row}" for row in range(0, COUNT, 21)}


def test_clusters_that_disagree_are_inconclusive():
    generator = np.random.default_rng(0)
    labels, groups = np.arange(COUNT) % 2, np.arange(COUNT) // 120
    vectors = generator.normal(size=(COUNT, DIM)) + np.eye(DIM)[0] * 8 * labels[:, None] + 40 * np.eye(DIM)[1 + groups]
    finding = diagnose(vector_data(vectors, label=labels)).diagnostics["bias"]
    assert finding.verdict == "inconclusive"
    assert "supported with 6 clusters, refuted with 12 clusters" in finding.reason


def test_too_little_data_is_inconclusive():
    diagnosis = diagnose(blob_data(each=2))
    assert {(f.verdict, "too little data" in f.reason) for f in diagnosis.diagnostics.values()} == {
        ("inconclusive", True)
    }
    assert diagnosis.summary.cause == "too-little-data"


@pytest.mark.parametrize("vectors", [np.ones((24, 5)), np.arange(24.0)[:, None], blobs(classes=2, each=12)[0]])
@pytest.mark.parametrize("group", [None, np.arange(24), np.zeros(24), [""] * 24, np.arange(24) % 2])
def test_awkward_data_gets_an_answer_that_reopens(vectors, group):
    dataset = vector_data(vectors, label=np.arange(24) // 12, **({} if group is None else {"group": group}))
    diagnosis = diagnose(dataset, against=None if group is None else "group")
    assert "NaN" not in repr(diagnosis.to_dict()).replace("nan", "NaN").replace("inf,", "NaN")
    assert DIAGNOSIS.loads(DIAGNOSIS.dumps(diagnosis.value), "it").to_dict() == diagnosis.to_dict()


def test_a_sample_says_so(monkeypatch):
    monkeypatch.setattr(sample, "MOST_IMAGES", 200)
    assert "a sample of 200 of 720" in diagnose(planted("blobs"), against="group").notes[0]


def test_mutual_information_agrees_with_scikit_learn():
    first, second = np.random.default_rng(0).integers(4, size=(2, 50))
    assert mutual_information(first, second) == pytest.approx(mutual_info_score(first, second) / np.log(2))


def test_numpy_strings_as_labels_give_plain_json():
    dataset = planted("labels")
    dataset.labels["label"][:] = [np.str_(name) for name in dataset.labels["label"]]
    assert diagnose(dataset, against="group", device="cpu").to_dict() == found("labels").to_dict()
