"""What Windows does differently, as far as it can be shown elsewhere."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from fsl_core.encoders.networks.checkpoint import Checkpoint, CheckpointInfo
from fsl_core.workspace import jobs, umap_process
from fsl_core.workspace.jobs import Job, Status
from tests.helpers import settings


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_checkpoint_in_use_is_not_mapped(tmp_path):
    Checkpoint.write(tmp_path / "weights", CheckpointInfo("encoder"), {"a": torch.ones(5000)})
    tensors = Checkpoint.open(tmp_path / "weights").tensors("")
    assert str(tmp_path) not in Path("/proc/self/maps").read_text() and tensors["a"].all()


@pytest.mark.parametrize("step", ["replace", "read_bytes"])
def test_a_status_that_the_other_process_holds_is_waited_for(step, tmp_path, monkeypatch):
    denials, real = [PermissionError(13, "Access is denied")] * 3, getattr(Path, step)

    def held(*arguments):
        if denials:
            raise denials.pop()
        return real(*arguments)

    monkeypatch.setattr(Path, step, held)
    Job(tmp_path).report(Status("done"))
    assert Job(tmp_path).status().state == "done" and not denials


def test_a_worker_gets_a_console_of_its_own(tmp_path, monkeypatch):
    started = {}
    monkeypatch.setattr(subprocess, "Popen", lambda _, **options: started.update(options))
    monkeypatch.setattr(jobs, "sys", SimpleNamespace(platform="win32", executable="python"))
    jobs.launch_worker(Job(tmp_path), SimpleNamespace(kind="encode"), settings())
    create_new_process_group, create_no_window = 0x200, 0x8000000
    assert started["creationflags"] == create_new_process_group | create_no_window
    assert started["stdin"] == subprocess.DEVNULL


def test_umap_is_imported_before_a_thread_reads_stdin(monkeypatch):
    steps = []
    listener = SimpleNamespace(start=lambda: steps.append("listen"))
    monkeypatch.setattr(umap_process, "import_module", steps.append)
    monkeypatch.setattr(umap_process, "threading", SimpleNamespace(Thread=lambda **_: listener))
    monkeypatch.setattr(umap_process, "os", SimpleNamespace())
    monkeypatch.setattr(umap_process, "warm_up", sys.exit)
    monkeypatch.setattr(sys, "stdout", sys.stdout)
    with pytest.raises(SystemExit):
        umap_process._serve()
    assert steps == ["umap", "listen"]
