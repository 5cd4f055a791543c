from statistics import mode

import msgspec
import numpy as np
import pytest

from fsl_core import UserError, assess, compare, diagnose, embed, open_data
from fsl_core.base.settings import Settings
from fsl_core.classifier.fitting import fit_model
from fsl_core.specs.episode import Episode
from fsl_core.specs.request import ComparisonSpec
from fsl_core.studies.assess import details, run
from fsl_core.studies.assess.answer import HeldOutAnswer
from fsl_core.studies.assess.effort import gain_of_best
from fsl_core.studies.compare.compare import run_comparison
from tests.helpers import settings, vector_data

CLASSES, SITES = np.array(["dog", "elk", "fox"]), np.array(["east", "north", "west"])
CENTRES = np.random.default_rng(0).normal(size=(2, 3, 32))


def drawn(counts, seed=0, signal=0.3):
    """Vectors that show their site far more than their class, with `counts` [class, site] of each."""
    classes, sites = np.divmod(np.arange(9).repeat(np.ravel(counts)), 3)
    noise = np.random.default_rng(seed).normal(size=(len(classes), 32))
    return vector_data(
        signal * CENTRES[0, classes] + CENTRES[1, sites] + noise, label=CLASSES[classes], site=SITES[sites]
    )


def accuracy_on(model, dataset):
    return (model.predict(dataset)["prediction"] == dataset.labels["label"]).mean()


@pytest.mark.parametrize("signal", [0.0, 0.3])
def test_a_partial_confound_does_not_flatter_the_figure(signal):
    answer = assess(drawn(3 + 31 * np.eye(3, dtype=int), signal=signal))
    truth = accuracy_on(answer.model, drawn(np.full(9, 100), 1, signal))
    assert answer.ci95[0] <= truth <= answer.ci95[1] and answer.accuracy == pytest.approx(truth, abs=0.12)
    assert answer.tested_across == "site" and answer.ordinary_accuracy > truth + 0.15
    assert [sentence.role for sentence in answer.sentences] == ["confound", "verdict", "across", "next"]
    assert answer.model.info.expected.accuracy == answer.accuracy


def test_the_efforts_are_compared_across_a_confound_as_their_accuracies_are():
    dataset = drawn(3 + 31 * np.eye(3, dtype=int), signal=0.0)
    answer, labels, sites = assess(dataset).value, dataset.classes_of("label"), dataset.classes_of("site")
    usual = {site: mode(labels[id_] for id_ in labels if sites[id_] == site) for site in set(sites.values())}
    by_site, perfect = (
        msgspec.structs.replace(answer, held_out={id_: HeldOutAnswer(name, 1.0) for id_, name in said.items()})
        for said in ({id_: usual[site] for id_, site in sites.items()}, labels)
    )
    assert gain_of_best(dataset, by_site, perfect, settings()).value == pytest.approx(2 / 3)  # ordinarily, 0.15


@pytest.mark.parametrize("shape", [{"episodes": 200}, {"leave_one_out": True}, {"episodes": 200, "dirichlet": 2}])
def test_a_comparison_is_scored_across_a_confound(shape):
    dataset = drawn(4 + 32 * np.eye(3, dtype=int), signal=0.0)
    across, papers = (compare(dataset, methods="ridge", group=group, **shape).value for group in (None, "none"))
    (result,) = across.results
    assert result.ci95_data[0] <= 1 / 3 <= result.ci95_data[1] and result.accuracy == pytest.approx(1 / 3, abs=0.08)
    assert result.ci95_episodes[0] < result.accuracy < result.ci95_episodes[1]
    assert papers.results[0].accuracy > 0.6
    assert [notice.code for notice in across.about.notices][:2] == ["confound", "tested-across"]


def test_a_class_with_one_value_is_not_scored_across_a_confound():
    comparison = compare(drawn([[32, 4, 4], [4, 32, 4], [0, 0, 40]]), methods="ridge", episodes=50).value
    assert set(comparison.results[0].recall()) == {"dog", "elk"}
    assert "no query of 'fox'" in " ".join(comparison.about.notes)


def test_fit_diagnose_and_a_built_episode_are_scored_across_a_confound():
    dataset = drawn(4 + 32 * np.eye(3, dtype=int), signal=0.0)
    labels = dataset.classes_of("label")
    across, ordinary = (fit_model(embed(dataset), labels, "ridge", "label", group=group)[0] for group in (None, "none"))
    assert across.info.calibration.accuracy == pytest.approx(1 / 3, abs=0.1) and "across 'site'" in across.describe()
    assert ordinary.info.calibration.accuracy > 0.6
    assert all(method.low <= 1 / 3 <= method.high for method in diagnose(dataset).summary.methods)

    support = dict(list(labels.items())[::4])
    episode = Episode(tuple(CLASSES), support, {id_: name for id_, name in labels.items() if id_ not in support})
    spec = ComparisonSpec(methods=("ridge",), episode=episode)
    assert run_comparison(dataset, spec, Settings.from_environment()).results[0].accuracy < 0.5


def test_right_labels_that_break_a_confound_are_not_called_wrong():
    dataset = drawn(1 + 39 * np.eye(3, dtype=int), signal=0.0)
    diagnosis = diagnose(dataset)
    labels = diagnosis.diagnostics["labels"]
    assert labels.details.suspects and labels.verdict == "inconclusive" and "may be right" in labels.reason
    assert "labels look wrong" not in diagnosis.summary.text
    assert "may be right" in details.suspects_caveat(assess(dataset).value)


def test_nothing_of_a_site_is_learned_from(monkeypatch):
    dataset, learned = drawn(np.full(9, 12)), []
    dataset.labels["label"][::3] = ""
    dataset.labels["site"][:2] = ""
    dataset.labels["animal"] = dataset.ids.copy()
    dataset.labels["animal"][13] = dataset.ids[2]  # one animal at two sites
    fit_classifier = run.fit_classifier

    def watched(method, embeddings, plan, folds, *progress):
        if not folds:
            learned.append({*plan.ids, *plan.unlabelled})
        return fit_classifier(method, embeddings, plan, folds, *progress)

    monkeypatch.setattr(run, "fit_classifier", watched)
    answer = assess(dataset, site="SITE", group="animal")
    others = [set(dataset.ids[~np.isin(dataset.labels["site"], ["", site])]) for site in SITES]
    assert learned == [others[0] - {"v13"}, others[1] - {"v2"}, others[2]]
    assert [site.images for site in answer.sites.values()] == [23, 24, 24]
    assert answer.accuracy == pytest.approx(np.mean([site.accuracy for site in answer.sites.values()]), abs=0.01)
    assert "at a new site" in answer.sentences[0].text and "no-site" in [note.code for note in answer.value.notes]


def test_a_class_that_a_site_lacks_or_alone_has_is_said():
    answer = assess(drawn([10, 10, 10, 10, 10, 10, 10, 0, 0], signal=1.0), site="site")
    east, north = answer.sites["east"], answer.sites["north"]
    assert (east.alone_has, east.lacks, north.alone_has, north.lacks) == (("fox",), (), (), ("fox",))
    assert east.accuracy > 0.9 and answer.classes["fox"].recall is None
    assert answer.accuracy < 0.8 and "one-site-only" in [note.code for note in answer.value.notes]


def test_pass_or_fail_is_measured_at_new_sites():
    dataset = drawn(np.full(9, 10), signal=0.5)
    ordinary, across = (assess(dataset, good="dog", site=site).pass_fail for site in (None, "site"))
    assert len(across.good_scores.ids) == 30 and across.auroc.value < ordinary.auroc.value


@pytest.mark.parametrize(
    ("counts", "site", "message"),
    [
        (8 * np.eye(3, dtype=int), "site", "two sites or more"),
        ([8, 0, 0] * 3, "site", "fewer than two values"),
        ([4] * 9, "label", "both the task and the site"),
        ([4] * 9, "ward", "no labelling 'ward'"),
    ],
)
def test_sites_that_cannot_be_tested_are_refused(counts, site, message):
    with pytest.raises(UserError, match=message):
        assess(drawn(counts), site=site)


@pytest.mark.long
def test_a_report_has_the_sites_and_replays(tmp_path, fewshot):
    dataset = drawn(2 + 10 * np.eye(3, dtype=int))
    columns = {name: values.astype(str) for name, values in dataset.labels.items()}
    np.savez(path := tmp_path / "data.npz", embeddings=dataset.items.vectors, **columns)
    fewshot("report", path, "--site", "site", "--methods", "protonet", "--episodes", 5, "--out", tmp_path / "report")
    page = (tmp_path / "report" / "report.html").read_text()
    assert page.index("wrong reason") < page.index("at a new site") < page.index('id="sites"')
    assert fewshot("replay", tmp_path / "report" / "record.json")["reproduced"]
    assert set(fewshot("assess", path, "--site", "site")["sites"]["east"]) >= {"accuracy", "ci95", "images", "objects"}


@pytest.mark.slow
def test_styles_of_real_pictures(real, pretrained):
    pretrained("resnet18")
    pacs, own = open_data(real / "pacs-sample.zip"), {"dog": "photo", "horse": "sketch", "elephant": "cartoon"}

    def taken(usual, unusual):
        cells = {
            (name, style): np.flatnonzero((pacs.labels["label"] == name) & (pacs.labels["style"] == style))
            for name in own
            for style in own.values()
        }
        parts = [rows[usual if own[name] == style else unusual] for (name, style), rows in cells.items()]
        return pacs.take(np.sort(np.concatenate(parts)))

    complete = assess(taken(slice(16), slice(0)), encoders="resnet18", group="none")
    assert [confound.name for confound in complete.confounds] == ["style"] and complete.sentences[0].role == "confound"
    partial = assess(taken(slice(22), slice(2)), encoders="resnet18", group="none")
    truth = accuracy_on(partial.model, taken(slice(24, 30), slice(24, 30)))
    assert partial.ci95[0] <= truth <= partial.ci95[1] < partial.ordinary_accuracy


def test_the_figure_on_a_test_split_that_shares_the_confound_says_so():
    dataset = drawn(3 + 31 * np.eye(3, dtype=int), signal=0.0)
    dataset.labels["split"] = np.where(np.arange(len(dataset)) % 5, "train", "test").astype(object)
    answer = assess(dataset)
    (said,) = (sentence.text for sentence in answer.sentences if sentence.role == "test")
    assert answer.test.accuracy > answer.ci95[1] and "'site' may have helped there" in said


def test_a_figure_is_tested_across_every_confound():
    generator, classes = np.random.default_rng(0), np.arange(2).repeat(150)
    site, camera = (np.where(generator.random(300) < share, classes, 1 - classes) for share in (0.9, 0.8))
    vectors = generator.normal(size=(300, 8)) + 6 * camera[:, None]  # the stronger confound does not show
    dataset = vector_data(vectors, label=CLASSES[classes], site=SITES[site], camera=np.array(["old", "new"])[camera])
    model = fit_model(embed(dataset), dataset.classes_of("label"), "protonet", "label")[0]
    assert model.info.calibration.across == "camera"
    assert model.info.calibration.accuracy == pytest.approx(0.5, abs=0.03)
    assert compare(dataset, methods="protonet", episodes=200).results[0].accuracy == pytest.approx(0.5, abs=0.05)


def test_a_built_episode_that_only_follows_a_confound_has_no_figure():
    dataset = drawn(4 + 32 * np.eye(3, dtype=int), signal=0.0)
    usual = dataset.take(np.flatnonzero(dataset.codes("label")[1] == dataset.codes("site")[1]))
    labels = list(usual.classes_of("label").items())
    episode = Episode(tuple(CLASSES), dict(labels[::2]), dict(labels[1::2]))
    with pytest.raises(UserError, match="too few of them break the pattern"):
        run_comparison(dataset, ComparisonSpec(methods=("ridge",), episode=episode), Settings.from_environment())
