"""Two gloo ranks under torchrun, on this machine."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from fsl_core import embed, open_data
from fsl_core.encoders.embeddings import embed as embedding
from tests.helpers import damage_jpeg, photo

RANK = """
import itertools, os, signal, sys
import safetensors.torch
from fsl_core.cli import main
from fsl_core.data.pixels import files
from fsl_core.data.sources.folder import _Folder
from fsl_core.encoders.embeddings import embed
from fsl_core.encoders.embeddings.encoding import Encoding
from fsl_core.training.loop import TrainingLoop

rank, advance, encode = os.environ["RANK"], TrainingLoop.advance, Encoding._encode
doomed = os.environ.get("DOOMED") == rank

def watched(loop, *drawn):
    if doomed and loop.step == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    loss = advance(loop, *drawn)
    weights = {name: p.detach().contiguous() for name, p in loop.objective.named_parameters()}
    safetensors.torch.save_file(weights | {"images": drawn[1][0]}, f"{loop.out}-rank{rank}")
    return loss

def encoding(*arguments):
    if doomed and next(batches) == int(os.environ["DOOMED_BATCH"]):
        os.kill(os.getpid(), signal.SIGKILL)
    return encode(*arguments)

def logged(method):
    def call(folder, what, *arguments):
        with open(f"{sys.argv[0]}-{method.__name__}-{rank}", "a") as log:
            print(what, file=log)
        return method(folder, what, *arguments)
    return call

TrainingLoop.advance, Encoding._encode, batches = watched, encoding, itertools.count()
_Folder.__init__, _Folder.read = logged(_Folder.__init__), logged(_Folder.read)
embed._CHUNK_ROWS = files._FILES_AT_ONCE = 8
main(sys.argv[1:])
"""


def torchrun(folder, *arguments, doomed="", batch=0):
    for log in folder.glob("rank.py-*"):
        log.unlink()
    (folder / "rank.py").write_text(RANK)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    environment = os.environ | {
        "DOOMED": doomed,
        "DOOMED_BATCH": str(batch),
        "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1],
    }
    command = [*launcher, folder / "rank.py", *arguments, "--device", "cpu", "--json"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def logged(folder, call):
    """For each rank of the last launch, the folders that it listed (`__init__`) or the files that it `read`."""
    logs = [folder / f"rank.py-{call}-{rank}" for rank in range(2)]
    return [log.read_text().splitlines() if log.exists() else [] for log in logs]


@pytest.mark.long
def test_ranks_predict_as_one_process_and_recover_from_a_kill(photos, trained, home, tmp_path, monkeypatch, fewshot):
    monkeypatch.setattr(embedding, "_CHUNK_ROWS", 8)
    fewshot("fit", photos, "--encoder", trained["encoder"], "--out", model := tmp_path / "model.safetensors")
    (batch := tmp_path / "batch").mkdir()
    names = [f"{number:02d}.jpg" for number in range(37)]
    for number, name in enumerate(names):
        photo(100 + number, number % 4).save(batch / name)
    damage_jpeg(batch / names[10])
    (batch / names[-1]).write_bytes(b"")
    command = ["predict", model, batch, "--out", out := tmp_path / "shared.csv"]

    assert torchrun(tmp_path, *command, doomed="1", batch=1).returncode != 0
    assert not out.exists()
    assert logged(tmp_path, "__init__") == [[str(batch)], []]
    first, second = logged(tmp_path, "read")
    assert (set(first), set(second)) == ({*names[:8], *names[16:24], *names[32:]}, {*names[8:16], *names[24:32]})
    run = torchrun(tmp_path, *command)
    assert run.returncode == 0, run.stderr
    assert sorted(logged(tmp_path, "read")[1]) == names[24:32]
    assert not list(home.glob("cache/scratch/*"))

    answer, alone = json.loads(run.stdout), fewshot(*command[:-1], tmp_path / "alone.csv", "--device", "cpu")
    assert (answer["resumed"], len(answer["skipped"])) == (16, 2)
    assert out.read_bytes() == (tmp_path / "alone.csv").read_bytes()
    assert answer | {"out": "", "resumed": 0} == alone | {"out": ""}


@pytest.mark.slow
def test_ranks_share_the_encoding_and_recover_from_a_kill(photos, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")
    command = ["encode", photos, "--encoder", trained["encoder"], "--out", tmp_path / "shared.npz"]
    assert torchrun(tmp_path, *command, doomed="0").returncode != 0
    assert logged(tmp_path, "__init__") == [[str(photos)], []]
    run = torchrun(tmp_path, *command)
    assert run.returncode == 0, run.stderr
    assert 0 < json.loads(run.stdout)["encoded"] < 36
    assert embed(open_data(photos), trained["encoder"], device="cpu").encoding.encoded == 0
    monkeypatch.setenv("FEWSHOT_HOME", str(tmp_path / "alone"))
    np.testing.assert_allclose(
        open_data(tmp_path / "shared.npz").items.vectors,
        embed(open_data(photos), trained["encoder"], device="cpu").vectors,
        atol=1e-5,
    )


@pytest.mark.long
def test_ranks_keep_equal_weights_and_recover_from_a_kill(trained, tmp_path):
    command = [
        "train",
        "encoder",
        trained["data"],
        "--set",
        "steps=8",
        "--set",
        "validations=4",
        "--set",
        "size=16",
        "--out",
        tmp_path / "e",
    ]
    assert torchrun(tmp_path, *command, doomed="1").returncode != 0
    run = torchrun(tmp_path, *command)
    assert run.returncode == 0, run.stderr
    assert "Resuming" in run.stderr
    assert json.loads(run.stdout)["finished"]
    first, second = (safetensors.torch.load_file(tmp_path / f"e-rank{rank}") for rank in range(2))
    assert not torch.equal(first.pop("images"), second.pop("images"))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
