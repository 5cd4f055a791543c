"""No network is tested on what it was trained or validated on."""

import shlex
import shutil

import msgspec
import numpy as np
import pytest

from fsl_core import UserError, assess, compare, diagnose, open_data
from fsl_core.encoders.embeddings.embed import embed_dataset
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.encoders.networks.seen import seen_by
from fsl_core.specs.request import TrainingSpec
from fsl_core.studies.compare.single import run_episode
from fsl_core.training.train import Training
from fsl_core.validation.episodes.building import episode_plan, random_episode
from fsl_core.validation.folds import group_folds
from fsl_core.validation.plan import TrialPlan, plan_trial
from tests.helpers import blob_data, photo, settings, write_photos

BRIEF = {"steps": 2, "validations": 1, "validation_episodes": 3}
SMALL = BRIEF | {"size": 16, "shots": 2, "queries": 2}


def train(dataset, out, network="encoder", changes=SMALL, **what):
    return Training(dataset, TrainingSpec(network, str(out), changes=changes, **what), settings("cpu")).run()


@pytest.fixture
def data(tmp_path):
    return write_photos(tmp_path / "data", classes="abcd", each=8)


@pytest.fixture
def encoder(data, tmp_path):
    return str(train(open_data(data), tmp_path / "net.safetensors").path)


def add_new_photos(data, each=6):
    for kind, name in enumerate("abcd"):
        for number in range(each):
            photo(1000 + 10 * kind + number, kind).save(data / name / f"new-{name}{'x' * number}.png")


def test_with_nothing_unseen_no_command_gives_a_figure(data, encoder, tmp_path, fewshot):
    renamed = shutil.copytree(data, tmp_path / "another name")
    for study, encoders in ((assess, ["pixels", encoder]), (compare, ["pixels", encoder]), (diagnose, encoder)):
        with pytest.raises(UserError, match="Nothing is left to test on"):
            study(open_data(renamed), **{"encoder" if study is diagnose else "encoders": encoders})
    model = tmp_path / "model.safetensors"
    assert fewshot("fit", renamed, "--encoder", encoder, "--out", model)["calibration"]["accuracy"] is None
    fewshot("fit", data, "--where", "label=a", "--where", "label=b", "--encoder", encoder, "--out", model)
    assert fewshot("assess", data, "--encoder", encoder, "--no-guess", "seen", "--group", "none")["accuracy"]


def test_only_the_rest_is_tested(data, encoder, tmp_path, fewshot):
    add_new_photos(data)
    dataset = open_data(data)
    embeddings, new = embed_dataset(dataset, encoder, settings("cpu")), {id_ for id_ in dataset.ids if "new" in id_}
    plan = plan_trial(embeddings, "label", group="none")
    assert len(plan) == 56 and set(plan.ids[np.any(group_folds(plan, 10), 0)]) == new
    assert (
        set(random_episode(episode_plan(embeddings, "label", "none", (), 0).tested_part(), 4, 2, 4, 0).classes_by_id)
        == new
    )
    compared = compare(dataset, encoders=["pixels", encoder], methods="protonet", group="none", episodes=20)
    assert all(set(result.episodes.ids) == new for result in compared.results)
    assert "32 are not tested on" in " ".join(diagnose(dataset, encoder=encoder, group="none").to_dict()["notes"])

    by_hand = random_episode(TrialPlan.of_labels(dataset, "label"), 4, 2, 12, 0)
    scored = run_episode(embeddings, by_hand, ["protonet"]).episode.queries
    assert {id_ for id_, name in scored.items() if name} == new & by_hand.queries.keys()

    model = tmp_path / "model.safetensors"
    fewshot("fit", data, "--exclude", "*1.png", "--exclude", "*xxx.png", "--encoder", encoder, "--out", model)
    assert fewshot("predict", model, data, "--out", tmp_path / "out.csv")["score"]["images"] == 4 * 3


def test_other_shots_of_a_seen_object_are_seen_even_where_a_filter_hides_it(data, encoder):
    add_new_photos(data)
    dataset = open_data(data)
    clips = {id_: f"{id_[0]} seen" if "x" not in id_ else id_ for id_ in dataset.ids}
    dataset = dataset.relabel({"clip": clips})
    new = dataset.take(np.flatnonzero(["new" in id_ for id_ in dataset.ids]))
    plan = plan_trial(embed_dataset(new, encoder, settings("cpu")), "label", group="clip")
    assert plan.teach_only == {f"{name}/new-{name}.png" for name in "abcd"}


def test_a_checkpoint_inherits_what_its_teacher_or_frozen_encoder_saw(data, tmp_path):
    supervised = BRIEF | {"size": 16}
    teacher = train(open_data(data), tmp_path / "teacher.safetensors", changes=supervised, method="cross-entropy")
    add_new_photos(data)
    new = open_data(data, exclude=["*[0-9].png"])
    student = train(
        new, tmp_path / "s.safetensors", changes=supervised, method="distillation", teacher=str(teacher.path)
    )
    on_top = train(new, tmp_path / "v.safetensors", "vfh", BRIEF | {"width": 4}, encoder=str(teacher.path))
    assert len(new) == 24 and not seen_by(teacher, new).any()
    assert seen_by(student, open_data(data)).all() and seen_by(on_top, open_data(data)).all()


def test_an_earlier_checkpoint_has_seen_all_of_its_classes_in_its_own_data(data, encoder, tmp_path):
    trained = Checkpoint.open(tmp_path / "net.safetensors")
    earlier = Checkpoint(trained.path, msgspec.structs.replace(trained.info, seen=""))
    assert seen_by(earlier, open_data(write_photos(tmp_path / "moved" / "data", classes="abcde", each=2))).sum() == 8
    other = embed_dataset(open_data(write_photos(tmp_path / "other", classes="abcd", each=2)), "pixels", settings())
    plan = plan_trial(other, "label", group="none", networks=[earlier])
    assert not plan.teach_only and "does not record" in plan.notices[0].text


def test_a_method_that_has_seen_everything_is_skipped_and_the_others_run(tmp_path):
    dataset = blob_data(each=8)
    path = train(dataset, tmp_path / "v.safetensors", "vfh", BRIEF | {"width": 4}).path
    compared = compare(dataset, methods=["protonet", f"vfh:checkpoint={path}"])
    assert [result.method for result in compared.results] == ["protonet"]
    assert "Nothing is left" in str(compared.to_dict()["skipped"])


def test_train_prints_a_command_that_compares_on_the_held_out_classes(tmp_path, fewshot):
    data = write_photos(tmp_path / "my data", classes="abcdef", each=8)
    changes = [word for name, value in (BRIEF | {"width": 4}).items() for word in ("--set", f"{name}={value}")]
    said = fewshot("train", "hallucinator", data, "--vector", "--encoder", "pixels", *changes, text=True)
    compared = fewshot(*shlex.split(said.partition("held-out classes: fewshot ")[2]))
    assert len(compared["results"]) == 2 and "trained on classes" not in str(compared)


def test_with_only_the_test_split_unseen_every_study_offers_it(data, encoder):
    add_new_photos(data)
    dataset = open_data(data)
    dataset = dataset.relabel({"split": {id_: "test" if "new" in id_ else "train" for id_ in dataset.ids}})
    for study, option in ((assess, "encoders"), (compare, "encoders"), (diagnose, "encoder")):
        with pytest.raises(UserError, match=r"Nothing is left.*without the data's test split.*--no-guess test"):
            study(dataset, **{option: encoder})
