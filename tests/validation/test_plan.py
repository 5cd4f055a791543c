"""The trial plan, and the folds and samples that are drawn for it."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from fsl_core.studies.assess.learning_curve import repeated_folds
from fsl_core.validation import leak_cache
from fsl_core.validation.episodes.sampling import sample_episodes
from fsl_core.validation.folds import group_folds
from fsl_core.validation.plan import TrialPlan, plan_trial
from fsl_core.validation.sample import capped_rows, rows_by_class
from tests.leaks.planting import objects, stored, together

VECTORS, CLASSES, OWNER = objects()


def test_found_repeats_are_kept_apart_unless_that_is_declined():
    embeddings = stored(VECTORS, label=CLASSES, clip=OWNER)
    for group in (None, "clip", "repeats"):
        plan = plan_trial(embeddings, "label", group=group)
        assert plan.grouped
        assert (together(plan.groups) == together(OWNER)).all()
    assert not plan_trial(embeddings, "label", group="none").has_repeats


def test_a_stray_copy_is_kept_apart_and_changes_only_the_episodes_that_it_would_flatter():
    vectors, classes, _ = objects(count=120, shots=1)
    rows = [*range(120), 0]
    embeddings = stored(vectors[rows], label=classes[rows])
    plan = plan_trial(embeddings, "label")
    assert (plan.has_repeats, plan.grouped) == (True, False)
    assert plan_trial(embeddings, "label", group="duplicates").objects.sum() == 120

    shape = {"ways": 2, "shots": 10, "queries": 20, "episodes": 100, "seed": 0}
    apart, ordinary = sample_episodes(plan, **shape), sample_episodes(plan.regrouped(None), **shape)

    def flattered(episodes):
        sides = zip(episodes.support, episodes.queries, strict=True)
        return np.array([np.isin(plan.groups[queries], plan.groups[support]).any() for support, queries in sides])

    assert flattered(ordinary).any()
    assert not flattered(apart).any()
    assert ((apart.queries != ordinary.queries).any(1) == flattered(ordinary)).all()


def test_the_search_runs_once_for_the_same_content_and_again_when_its_entry_is_damaged(monkeypatch, home):
    search = Mock(wraps=leak_cache.check_leak)
    monkeypatch.setattr(leak_cache, "check_leak", search)

    def leak(vectors=VECTORS, label=CLASSES, clip=OWNER, **asked):
        return plan_trial(stored(vectors, label=label, clip=clip), "label", **asked).leak

    assert leak() == leak()
    assert search.call_count == 1
    [entry] = (home / "cache" / "repeats").iterdir()
    entry.write_bytes(b'{"found": tr')
    assert leak().found
    changes = {"vectors": -VECTORS, "label": 1 - CLASSES, "clip": OWNER // 2, "group": "clip", "ignore": ["copies"]}
    for name, value in (changes | {"seed": 1}).items():
        leak(**{name: value})
    assert search.call_count == 8


def test_unlabelled_shots_of_a_labelled_object_may_not_teach():
    unlabelled = (OWNER >= 22) | (np.arange(120) < 2)
    embeddings = stored(VECTORS, label=np.where(unlabelled, "", CLASSES.astype(str)), clip=OWNER)
    plan, ids = plan_trial(embeddings, "label", group="clip"), embeddings.dataset.ids
    assert (list(plan.ids), plan.unlabelled) == (list(ids[~unlabelled]), tuple(ids[OWNER >= 22]))
    assert [notice.code for notice in plan.notices] == ["unlabelled-repeats"]
    part = plan.within(embeddings.dataset.take(np.flatnonzero(OWNER % 2 == 1)))
    assert (part.classes, part.objects.tolist(), part.unlabelled) == (("1",), [11], tuple(ids[OWNER == 23]))


def test_a_class_of_one_object_cannot_be_tested_nor_one_that_shares_all_its_objects_with_such():
    plan = TrialPlan.of_codes(np.array([0, 0, 1, 2, 2, 3, 3]), np.array([5, 5, 7, 5, 7, 7, 9]))
    assert (plan.objects.tolist(), plan.testable.tolist()) == ([1, 1, 2, 2], [False, False, False, True])


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_groups_whole_and_leave_every_class_some_support(seed):
    generator = np.random.default_rng(seed)
    codes = np.unique(generator.integers(5, size=30), return_inverse=True)[1]
    groups = generator.integers(generator.integers(2, 40), size=30)
    folds = group_folds(TrialPlan.of_codes(codes, groups), 4, generator)
    assert all(set(groups[out]).isdisjoint(groups[~out]) for out in folds)
    assert all(set(codes[~out]) == set(codes) for out in folds)
    spare = np.bincount(codes)[codes] > 1
    assert (np.sum(group_folds(TrialPlan.of_codes(codes), 4, generator), 0) == spare).all()


def test_without_a_generator_each_class_is_dealt_in_its_order():
    folds = group_folds(TrialPlan.of_codes(np.repeat([0, 1, 2], [5, 2, 1])), 3)
    assert [np.flatnonzero(out).tolist() for out in folds] == [[0, 3, 5], [1, 4, 6], [2]]


def test_a_sample_cuts_the_largest_classes_first_and_drops_classes_before_they_get_too_small():
    codes, generator = np.repeat(np.arange(4), [500, 200, 30, 5]), np.random.default_rng(0)
    classes = rows_by_class(codes, 4)
    assert capped_rows(classes, 1000, generator).tolist() == list(range(735))
    assert np.bincount(codes[capped_rows(classes, 235, generator)]).tolist() == [100, 100, 30, 5]
    few = np.bincount(codes[capped_rows(classes[:3], 50, generator)], minlength=3)
    assert sorted(few) == [0, 25, 25]
    assert (np.diff(capped_rows(classes[:1], 40, generator, consecutive=True)) == [1] * 39).all()
    assert not len(capped_rows(classes, 0, generator))


def test_a_stray_repeat_changes_no_fold_but_its_own():
    apart = TrialPlan.of_codes(np.arange(6).repeat(5))
    stray = replace(apart.regrouped(np.r_[0, 0, 2:30]), grouped=False)
    before, after = (np.array(repeated_folds(plan, 0)) for plan in (apart, stray))
    assert (after[:, 0] == after[:, 1]).all() and (np.delete(before, 1, 1) == np.delete(after, 1, 1)).all()
