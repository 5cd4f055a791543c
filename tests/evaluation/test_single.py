import numpy as np
import pytest

from fsl_core import embed, open_data
from fsl_core.specs.episode import Episode
from fsl_core.studies.compare import explain
from fsl_core.studies.compare.reasons import deciding_support, disagreement
from fsl_core.studies.compare.single import rank_support, run_episode, support_influence
from fsl_core.validation.episodes.building import episode_plan, random_episode
from fsl_core.validation.episodes.fair_queries import covering_plans
from fsl_core.validation.plan import TrialPlan
from tests.helpers import blobs, vector_data
from tests.leaks.planting import objects, stored


def test_explanations_add_up_to_the_distances(trained):
    embeddings = embed(open_data(trained["data"]), trained["encoder"])
    episode = random_episode(TrialPlan.of_labels(embeddings.dataset, "label"), 2, 5, 3, 0)
    run = run_episode(embeddings, episode, ["nearest", "fsn", f"tfh:checkpoint={trained['tfh']}", "protonet"])
    nearest, fsn, tfh, protonet = run.answers.values()
    complexes, moves = explain.simplices(run, fsn, 4), explain.shifts(run, tfh, 4)
    for way, name in enumerate(episode.classes):
        assert next(iter(explain.nearest_support(run, 4)[name].values())) == pytest.approx(
            nearest.distances[4, way], rel=1e-4
        )
        own = [simplex for simplex in complexes if simplex.name == name]
        assert sum(s.membership * s.distance for s in own) == pytest.approx(fsn.distances[4, way])
        assert {episode.support[id_] for s in own for id_ in s.ids} == {name}
        assert (moves[way].before, moves[way].after) == pytest.approx(
            (protonet.distances[4, way], tfh.distances[4, way]), rel=1e-4
        )
    picture = explain.picture(run, complexes, moves)
    assert sum(weight for _, _, weight in picture.edges) == pytest.approx(2 * 6)  # a 3-simplex has six edges
    assert set(picture.invented) == set(episode.classes)


def test_a_wrong_support_image_hurts_most_and_ranks_low():
    vectors, labels = blobs(classes=2, gap=0.7)
    dataset = vector_data(vectors, label=labels)
    support = {"v0": "0", "v1": "0", "v79": "0", "v40": "1", "v41": "1"}
    episode = Episode(
        ("0", "1"), support, {id_: name for id_, name in dataset.classes_of("label").items() if id_ not in support}
    )
    run = run_episode(embed(dataset), episode, ["nearest", "protonet", "tfh"])
    gains = support_influence(run, "nearest")
    without = run_episode(run.embeddings, episode.without(["v79"]), ["nearest"]).answers["nearest"].accuracy
    assert list(gains.items())[-1] == ("v79", pytest.approx(run.answers["nearest"].accuracy - without))
    own, others = rank_support(run, "nearest", "label")
    assert own == run.answers["nearest"].accuracy < np.median(others)
    assert set(run.queries("disagreements")) <= set(run.queries("mistakes")) < set(run.queries())
    assert list(run.skipped) == ["tfh"]


@pytest.mark.parametrize("task", ["label", None])
def test_another_shot_of_a_support_object_is_not_scored(task):
    vectors = blobs()[0]
    vectors[7] = vectors[0] + 0.01
    embeddings = embed(vector_data(vectors, label=np.repeat(["a", "b"], len(vectors) // 2)))
    last = embeddings.dataset.ids[-1]
    episode = Episode(("a", "b"), {"v0": "a", last: "b"}, {f"v{row}": "a" for row in range(7, 12)})

    def scored(group):
        task_plan = episode_plan(embeddings, task, group, (), 0) if task else None
        plans = covering_plans(embeddings, episode, task_plan, group, (), 0)
        run = run_episode(embeddings, episode, ["nearest"], plans=plans)
        return [id_ for id_, name in run.episode.queries.items() if name]

    assert scored(None) == ["v8", "v9", "v10", "v11"]
    assert scored("none") == list(episode.queries)


def test_random_supports_are_not_scored_on_other_shots_of_their_objects():
    vectors, classes, owner = objects(count=24, shots=6, spread=0.2)
    embeddings = stored(vectors[:, 1:], label=classes)
    episode = random_episode(TrialPlan.of_labels(embeddings.dataset, "label", owner), 2, 20, 20, 0)
    run = run_episode(embeddings, episode, ["nearest"])
    assert rank_support(run, "nearest", "label", owner)[1].mean() < 0.65
    assert rank_support(run, "nearest", "label")[1].mean() > 0.8


def test_a_disagreement_is_explained_by_the_support_that_decided_it():
    points = [[0.1, 0], [9, 0], [9, 1], [1, 1], [1, -1], [30, 0], [0, 0]]
    support = dict.fromkeys(["v0", "v1", "v2"], "a") | dict.fromkeys(["v3", "v4"], "b")
    episode = Episode(("a", "b"), support, {"v6": "a", "v5": "a"})
    run = run_episode(embed(vector_data(np.array(points))), episode, ["nearest", "protonet"])
    deciding = deciding_support(run, 0)
    assert sorted(deciding) == ["v0", "v3", "v4"]
    sentence = disagreement(run, 0)
    assert "'a', which has the nearest single image" in sentence and "'b', whose mean is nearest" in sentence
    assert disagreement(run, 1) == "Every method says 'a'."


def test_shots_of_one_query_object_are_one_trial():
    vectors, classes, owner = objects(count=8, shots=6, spread=0.2)
    embeddings = embed(vector_data(vectors, label=classes, thing=owner))
    labels, ids = embeddings.dataset.classes_of("label"), embeddings.dataset.ids
    taught = np.isin(owner, [owner[np.flatnonzero(classes == name)[0]] for name in np.unique(classes)])
    support, queries = ({id_: labels[id_] for id_ in ids[mask]} for mask in (taught, ~taught))
    episode = Episode(tuple(sorted(set(labels.values()))), support, queries)
    plans = [episode_plan(embeddings, "label", "thing", (), 0)]
    answer = run_episode(embeddings, episode, ["nearest"], plans=plans).answers["nearest"]
    assert answer.scored == 6 * answer.objects == (~taught).sum()
