"""With no network and no weights, each command gives advice that works, which is shown by following it."""

import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants

from fsl_core import UserError, load_model
from fsl_core.encoders import names
from tests.helpers import write_photos

COPY = re.compile(r"copy the folder (\S+) from another machine's Hugging Face cache into (\S+)\.")


@pytest.fixture
def disconnect(tmp_path, monkeypatch):
    """Gives a function that leaves this machine with an empty cache and no network."""
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "photos", each=3)

    def cut():
        (tmp_path / "empty").mkdir()
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        names._named.cache_clear()

    yield cut
    names._named.cache_clear()


@pytest.mark.parametrize(
    "command",
    [
        "encode photos",
        "fit photos --method protonet --out model.safetensors",
        "compare photos --methods protonet --episodes 2 --shots 1 --queries 1",
        "find photos --like cat/cat00.png --encoder resnet18",
    ],
)
def test_a_command_that_can_use_pixels_says_so(disconnect, fewshot, command):
    disconnect()
    message = fewshot(*command.split(), fails=2)
    assert "cannot be reached" in message
    (advice,) = re.findall(r"\((--encoder \w+)\)", " ".join(message.split()))
    assert fewshot(*command.removesuffix("--encoder resnet18").split(), *advice.split())


def test_a_saved_model_asks_for_its_own_weights(pretrained, disconnect, fewshot):
    pretrained("resnet18")
    other_machine = Path(constants.HF_HUB_CACHE)
    fewshot("fit", "photos", "--encoder", "resnet18+32px", "--method", "protonet", "--out", "model.safetensors")
    disconnect()
    predict = "predict model.safetensors photos"
    write_photos(Path("new"), each=3, noise=30)
    others = ["evaluate model.safetensors new", "refit model.safetensors new --out new.safetensors"]
    for command in [*others, "export model.safetensors --out model.onnx", predict]:
        message = " ".join(fewshot(*command.split(), fails=2).split())
        assert COPY.search(message), command
        assert "pixels" not in message, command
    with pytest.raises(UserError, match=COPY) as refusal:
        load_model("model.safetensors").predict("photos")
    assert not refusal.value.notice.remedies
    folder, cache = COPY.search(str(refusal.value)).groups()
    shutil.copytree(other_machine / folder, Path(cache) / folder)
    assert fewshot(*predict.split())["images"] == 9


@pytest.mark.parametrize("command", ["find photos --text cat", "train hallucinator photos"])
def test_pixels_are_not_advised_for_work_that_they_cannot_do(disconnect, fewshot, command):
    disconnect()
    message = " ".join(fewshot(*command.split(), fails=2).split())
    assert COPY.search(message)
    assert "--encoder pixels" not in message
