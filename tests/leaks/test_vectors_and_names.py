"""Evidence that needs no pixels, and the verdict."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from fsl_core.base.errors import UserError
from fsl_core.base.progress import silent
from fsl_core.validation.leaks import search
from fsl_core.validation.leaks.check import Groups, check_leak
from fsl_core.validation.leaks.given import given_groups
from fsl_core.validation.leaks.leak import Leak
from fsl_core.validation.leaks.search import Search
from fsl_core.validation.probe import Probe
from tests.leaks.planting import objects, stored, together

VECTORS, CLASSES, OWNER = objects()
SHOT = np.arange(len(OWNER)) % 5


def kinds(leak):
    return [evidence.kind for evidence in leak.evidence]


@pytest.mark.parametrize("groups", [np.arange(40), np.arange(40) // 4, np.arange(40) % 7])
def test_the_closed_form_is_a_refit_without_each_group(groups):
    generator = np.random.default_rng(0)
    classes = np.sort(generator.integers(3, size=40))
    vectors = torch.from_numpy(generator.normal(size=(40, 12)) + classes[:, None] / 3)
    units = torch.nn.functional.normalize(vectors - vectors.median(0).values).numpy()
    sizes = np.bincount(classes)
    correct = np.zeros(40)
    for out in together(groups):
        ridge = Ridge(0.1).fit(units[~out], np.eye(3)[classes[~out]], (sizes.mean() / sizes[classes])[~out])
        correct[out] = ridge.predict(units[out]).argmax(1) == classes[out]
    assert Probe(vectors, classes, robust=True).recalls(groups) == pytest.approx(np.bincount(classes, correct) / sizes)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("numbers", "{kind}/IMG_{row:04d}.jpg"),
        ("numbers", "{kind}/light{shot}_{late}.jpg"),
        ("times", "{kind}/{noise}x {time}.jpg"),
        ("folders", "{kind}/{word}/{noise}.jpg"),
        ("folders", "{kind}/cow{owner}_{letters}.jpg"),
    ],
)
def test_names_give_the_objects_away(kind, name):
    noise = np.random.default_rng(0).permutation(len(OWNER))
    ids = [
        name.format(
            kind=CLASSES[row],
            row=row,
            shot=SHOT[row],
            owner=owner,
            late=1000 * owner + 7 * SHOT[row],
            noise=noise[row],
            time=f"2024-03-01 at {owner:02d}.10.{2 * SHOT[row]:02d}",
            word="w" * (owner + 1),
            letters="abcde"[SHOT[row]],
        )
        for row, owner in enumerate(OWNER)
    ]
    embeddings = stored(VECTORS, ids, label=CLASSES)
    leak = check_leak(embeddings, "label")
    assert (leak.found, kind in kinds(leak)) == (True, True)
    assert (together(leak.codes(embeddings.dataset)) == together(OWNER)).mean() > 0.98
    assert leak.naive > 0.9 > 0.75 > leak.grouped
    assert msgspec.json.decode(msgspec.json.encode(leak), type=Leak) == leak

    unrelated = stored(objects(count=120, shots=1)[0], ids, label=CLASSES)
    assert check_leak(unrelated, "label").groups == ()
    assert check_leak(embeddings, "label", ignore=kinds(leak)).groups == ()


@pytest.mark.parametrize(
    ("column", "values", "acts"),
    [
        ("PatientID", OWNER, True),
        ("tile", ["t" * (owner + 1) for owner in OWNER], True),
        ("kuh", [f"K{owner}" for owner in OWNER], True),
        ("species", OWNER, False),
        ("variety", ["v" * (owner + 1) for owner in OWNER], False),
        ("split", np.where(OWNER < 12, "train", "test"), False),
        ("session", SHOT, False),
    ],
)
def test_only_a_column_of_objects_acts_as_groups(column, values, acts):
    leak = check_leak(stored(VECTORS, label=CLASSES, **{column: values}), "label")
    assert (leak.found, [evidence.column for evidence in leak.evidence]) == (acts, [column] if acts else [])


def test_a_few_copies_are_a_note_and_many_are_a_leak():
    vectors, classes, _ = objects(count=120, shots=1)
    few = check_leak(stored(vectors[[*range(120), 0, 1]], label=classes[[*range(120), 0, 1]]), "label")
    assert (few.found, kinds(few), len(few.groups), "no clear difference" in few.sentence) == (
        False,
        ["copies"],
        2,
        True,
    )
    vectors, classes, _ = objects(spread=0.02)
    many = check_leak(stored(vectors, label=classes), "label")
    assert (many.found, kinds(many), len(many.groups)) == (True, ["copies"], 24)


def test_small_tight_classes_are_not_copies():
    classes = np.arange(8).repeat(4)
    generator = np.random.default_rng(0)
    vectors = 30 * generator.normal(size=(8, 32))[classes] + generator.normal(size=(32, 32))
    assert check_leak(stored(vectors, label=classes), "label").sentence == ""


def test_given_groups_are_honoured_and_repeats_across_them_are_merged_in():
    vectors, classes, owner = objects(spread=0.02)
    embeddings = stored(vectors, label=classes, Part=owner, half=np.where(SHOT < 3, owner.astype(str), ""))
    covered = check_leak(embeddings, "label", group="part")
    assert (covered.found, covered.group, covered.sentence, len(covered.groups)) == (False, "Part", "", 24)
    partly = check_leak(embeddings, "label", group="half")
    assert (partly.found, "across the groups of 'half'" in partly.sentence) == (True, True)
    assert (together(partly.codes(embeddings.dataset)) == together(owner)).all()
    assert check_leak(embeddings, "label", group="None") == Leak()


def test_what_a_group_value_means():
    dataset = stored(VECTORS[:4], label="abab", none=["x", "x", "", ""]).dataset
    assert given_groups(dataset, "label", "NONE").codes.tolist() == [0, 0, 1, 2]
    with pytest.raises(UserError, match="both the task and the group"):
        given_groups(dataset, "label", "Label")
    with pytest.raises(UserError, match="no evidence of the kind moons"):
        check_leak(stored(VECTORS, label=CLASSES), "label", ignore=["moons"])


def test_a_class_of_one_object_is_named_and_left_out_of_the_figures():
    leak = check_leak(stored(VECTORS, label=np.where(OWNER == 0, "rare", CLASSES), part=OWNER), "label", group="part")
    assert (leak.single_classes, "'rare' seems to show a single object" in leak.sentence) == (("rare",), True)
    assert leak.naive > 0.9


def test_a_chain_of_unsure_links_does_not_swallow_a_class():
    chain = np.column_stack([np.arange(59), np.arange(1, 60)])
    for sure, largest in ((False, 30), (True, 60)):
        groups = Groups(np.arange(60), np.zeros(60, dtype=int))
        groups.join(search.Links(chain, "", sure))
        assert np.bincount(groups.codes()).max() == largest


def test_an_unlabelled_item_does_not_bridge_two_classes():
    classes, chain = np.array([0, -1, 1]), np.array([[0, 1], [1, 2]])
    for across, count in ((False, 2), (True, 1)):
        groups = Groups(np.arange(3), classes)
        groups.join(search.Links(chain, "", sure=True, across=across))
        assert len(set(groups.codes())) == count


@pytest.mark.parametrize("seed", range(12))
def test_a_burst_that_is_most_of_its_class_is_a_leak(seed):
    generator = np.random.default_rng(seed)
    owner = np.arange(24).repeat([60, 1, 1, 1, 1, 2, 2, 5] * 3)
    vectors = generator.normal(size=(24, 64))[owner] + generator.normal(0, 0.3, (len(owner), 64))
    embeddings = stored(vectors, label=owner // 8)
    leak = check_leak(embeddings, "label")
    assert leak.found
    assert (together(leak.codes(embeddings.dataset)) == together(owner)).all()


def test_a_tight_class_with_wrong_labels_and_an_outlier_is_no_burst():
    generator = np.random.default_rng(0)
    classes = np.arange(5).repeat(40)
    vectors = 10 * generator.normal(size=(5, 64))[classes] + generator.normal(size=(200, 64))
    vectors[0] *= 50
    classes[[40, 80, 120, 160]] = 0
    assert check_leak(stored(vectors, label=classes), "label").groups == ()


@pytest.mark.parametrize(
    "name", ["{kind}/cell_{row}.png", "{kind}/{word}/{noise}.png", "{word}/{kind}/{source}_{noise}"]
)
def test_different_objects_from_one_source_are_not_repeats(name):
    generator = np.random.default_rng(0)
    source, classes = np.arange(120) // 10 % 6, np.arange(120) // 60
    vectors = generator.normal(size=(6, 64))[source] + generator.normal(size=(120, 64))
    vectors[:, 0] += 4 * classes
    ids = [
        name.format(kind=classes[row], row=row, source=source[row], word="w" * (source[row] + 1), noise=noise)
        for row, noise in enumerate(generator.permutation(120))
    ]
    assert check_leak(stored(vectors, ids, label=classes), "label").groups == ()


def test_the_name_before_rf_is_the_photo():
    vectors, classes, _ = objects(count=36, shots=1)
    photo = np.arange(36) // 6  # each class has its own photo of this name
    ids = [f"{'train' if row % 3 else 'valid'}/{classes[row]}/{photo[row]}_jpg.rf.{row:032x}.jpg" for row in range(36)]
    embeddings = stored(vectors, ids, label=classes)
    found = check_leak(embeddings, "label").codes(embeddings.dataset)
    assert (together(found) == together(2 * photo + classes)).all()


@pytest.mark.parametrize("group", [None, "image"])
def test_an_automatic_group_leaves_the_other_evidence_on(group):
    embeddings = stored(VECTORS, label=CLASSES, image=2 * OWNER + (SHOT < 2), patient=OWNER)
    embeddings = replace(embeddings, dataset=replace(embeddings.dataset, group="image"))
    leak = check_leak(embeddings, "label", group=group)
    assert (together(leak.codes(embeddings.dataset)) == together(OWNER)).all()


def test_past_the_limit_a_sample_is_searched_and_a_column_covers_all(monkeypatch):
    monkeypatch.setattr(search, "MOST_SEARCHED", 80)
    monkeypatch.setattr(search, "_WITH_UNLABELLED", 0)
    leak = check_leak(stored(VECTORS, label=np.where(OWNER < 22, CLASSES.astype(str), ""), clip=OWNER), "label")
    assert (leak.found, len(leak.groups), "80 of the 110 labelled" in leak.sentence) == (True, 24, True)


@pytest.mark.parametrize("labels", ["ab", "aab", ["a", "b", ""], "aaaa", "aabb", ["", ""]])
@pytest.mark.parametrize("scale", [0, 1])
def test_tiny_data_gets_an_answer(labels, scale):
    embeddings = stored(scale * VECTORS[::5][: len(labels)], label=labels)
    leak = check_leak(embeddings, "label")
    assert len(leak.codes(embeddings.dataset)) == len(labels)
    assert not (scale and leak.found)


def test_the_searchs_neighbours_are_scipys_and_equal_vectors_are_at_zero():
    vectors = 100 + np.random.default_rng(0).normal(size=(300, 64)).astype(np.float32)
    vectors[150:] = vectors[:150]
    search = Search(stored(vectors, label=np.arange(300) % 3), "label", np.arange(300), 0, silent)
    expected = np.sort(cdist(vectors[search.rows], vectors[search.rows]), 1)[:, 1:6]
    np.testing.assert_allclose(search.neighbours(5)[0], expected, rtol=1e-6, atol=0)
