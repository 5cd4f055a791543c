from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from fsl_core.specs.episode import Episode
from fsl_core.validation.episodes.built import BuiltEpisode
from fsl_core.workspace.episode_history import MOST_IMAGES, MOST_STEPS, EpisodeHistory

IMAGES = st.dictionaries(st.sampled_from("abcdefgh"), st.sampled_from(["cat", "dog"]), max_size=4)


def recorded(episodes):
    history = EpisodeHistory()
    for before, after in pairwise(episodes):
        history.record(before, after)
    return history


@given(st.lists(st.tuples(st.sampled_from(["support", "query", "out"]), IMAGES), max_size=6))
def test_undo_and_redo_pass_through_the_same_episodes(changes):
    episodes = [BuiltEpisode(Episode(), {})]
    for role, images in changes:
        last = episodes[-1].episode
        episode = last.without(images) if role == "out" else last.adding(role, images)
        follows = {id_: "label" for id_, name in episode.classes_by_id.items() if name == "cat"}
        episodes.append(BuiltEpisode(episode, follows))
    history, present = recorded(episodes), episodes[-1]
    for expected in [*episodes[-2::-1], episodes[0]]:
        assert (present := history.undo(present)) == expected
    for expected in [*episodes[1:], episodes[-1]]:
        assert (present := history.redo(present)) == expected


def of_queries(numbers):
    return BuiltEpisode(Episode(queries={str(number): "" for number in numbers}), {})


def test_an_image_comes_back_to_its_place():
    whole, part = of_queries([3, 1, 2]), of_queries([3, 2])
    assert list(recorded([whole, part]).undo(part).episode.queries) == ["3", "1", "2"]


def test_the_history_is_bounded_and_keeps_the_latest_step_however_large():
    assert len(recorded([of_queries(range(count)) for count in range(MOST_STEPS + 9)]).past) == MOST_STEPS
    huge = of_queries(range(MOST_IMAGES + 1))
    history = recorded([of_queries([]), huge, of_queries([])])
    assert (len(history.past), history.undo(of_queries([]))) == (1, huge)
