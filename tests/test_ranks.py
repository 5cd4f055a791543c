"""Two gloo ranks under torchrun, on this machine."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import safetensors.torch
import torch

from fsl_core import embed, open_data

RANK = """
import os, signal, sys
import safetensors.torch
from fsl_core.cli import main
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

TrainingLoop.advance = watched
Encoding._encode = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL) if doomed else encode(*arguments)
main(sys.argv[1:])
"""


def torchrun(folder, *arguments, doomed=""):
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
    environment = os.environ | {"DOOMED": doomed, "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    command = [*launcher, folder / "rank.py", *arguments, "--device", "cpu", "--json"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def test_ranks_share_the_encoding_and_recover_from_a_kill(photos, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")
    command = ["encode", photos, "--encoder", trained["encoder"], "--out", tmp_path / "shared.npz"]
    assert torchrun(tmp_path, *command, doomed="0").returncode != 0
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
