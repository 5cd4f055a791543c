"""Choosing a device, and knowing when its memory has run out."""

import subprocess
import threading
from types import SimpleNamespace

import pytest
import torch

from fsl_core import UserError, compare, open_data, train_encoder
from fsl_core.base import device
from fsl_core.base.device import fallback_notice, in_chunks, pick_device
from fsl_core.data.items import Images
from fsl_core.training import encoders
from tests.devices.pretend import Pretend, pretending
from tests.helpers import blob_data, settings


def test_a_gpu_that_cannot_run_gives_way_to_the_cpu_with_a_note(monkeypatch, caplog):
    def refuse(*_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for it")

    monkeypatch.setattr(Pretend, "_check", refuse)
    with pretending("cuda"):
        assert compare(blob_data(), methods="protonet", episodes=2).about.device.startswith("CPU")
        with pytest.raises(UserError, match="cuda:0 cannot be used: CUDA error: no kernel image"):
            pick_device(settings("cuda"))
    assert len(caplog.messages) == 1 and "runs on the CPU: CUDA error: no kernel image" in caplog.text


@pytest.fixture
def machine(monkeypatch):
    """Pretend which CUDA torch was built for, and what nvidia-smi prints. It returns the commands that were run."""

    def pretend(built_for, printed):
        commands = []

        def run(command, **_):
            commands.append(command)
            return SimpleNamespace(stdout=printed)

        monkeypatch.setattr(torch.version, "cuda", built_for)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
        monkeypatch.setattr(device, "shutil", SimpleNamespace(which=lambda name: printed and name))
        monkeypatch.setattr(subprocess, "run", run)
        return commands

    device._cuda_build_advice.cache_clear()
    yield pretend
    device._cuda_build_advice.cache_clear()


def test_a_card_that_this_torch_cannot_use_is_named_once_with_the_command(machine, caplog):
    commands = machine(None, b"GPU 0: NVIDIA GeForce RTX 4070 (UUID: GPU-1)\r\n")
    assert fallback_notice(settings("cpu")) is None and not commands
    assert [pick_device(settings()).type for _ in range(3)] == ["cpu"] * 3
    assert caplog.messages == [str(fallback_notice(settings()))] and len(commands) == 1
    assert caplog.messages[0].endswith(" -U torch torchvision -i https://download.pytorch.org/whl/cu130")
    with pytest.raises(UserError, match=r"PyTorch has no CUDA.* pip install"):
        pick_device(settings("cuda"))


@pytest.mark.parametrize(
    ("built_for", "printed", "runs"), [("13.0", b"GPU 0: A", 0), (None, None, 0), (None, b"No devices found.", 1)]
)
def test_other_machines_get_no_advice_about_torch(machine, built_for, printed, runs):
    commands = machine(built_for, printed)
    assert fallback_notice(settings()) is None and len(commands) == runs


@pytest.mark.parametrize(
    ("kind", "asked", "processes", "message"),
    [("cuda", "auto", 3, "--nproc-per-node 2"), ("mps", "auto", 2, "Mac's GPU")],
)
def test_torchrun_without_a_gpu_for_each_process_is_refused_by_every_rank(kind, asked, processes, message, monkeypatch):
    for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        monkeypatch.setenv(name, str(processes))
    for rank in range(processes):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        with pretending(kind, gpus=2):
            with pytest.raises(UserError, match=message):
                pick_device(settings(asked))
            assert pick_device(settings("cpu")).type == "cpu"
            assert kind == "mps" or pick_device(settings(f"cuda:{rank % 2}")).index == rank % 2


@pytest.mark.parametrize(
    "text",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes.",
        "DefaultCPUAllocator: can't allocate memory",
        "MPS backend out of memory",
        "Invalid buffer size: 20.00 GB",
        "std::bad_alloc",
    ],
)
def test_chunks_are_halved_whatever_memory_is_called(text):
    def work(part):
        if part.stop - part.start > 2:
            raise RuntimeError(text)
        return part.start

    assert list(in_chunks(work, 8, 8)) == [0, 2, 4, 6]
    with pytest.raises(RuntimeError):
        list(in_chunks(lambda _: torch.ones(2) @ torch.ones(3), 8, 8))


def test_training_decodes_on_several_threads(trained, monkeypatch):
    threads, met, decode = set(), threading.Event(), Images.image

    def image(*arguments):
        threads.add(threading.get_ident())
        if len(threads) > 1:
            met.set()
        assert met.wait(30)
        return decode(*arguments)

    monkeypatch.setattr(encoders, "decoders", lambda: 2)
    monkeypatch.setattr(Images, "image", image)
    train_encoder(open_data(trained["data"]), settings={"steps": 1, "validations": 1, "size": 16})
    assert len(threads) > 1
