"""The process behind a Job: `python -m fsl_core.workspace.worker FOLDER`."""

import shutil
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from fsl_core.errors import UserError
from fsl_core.progress import Clock
from fsl_core.storage import save_json
from fsl_core.workspace.jobs import Job


class Cancelled(BaseException):
    pass


class Worker:
    def __init__(self, job: Job) -> None:
        self.job, self._clock, self._reported = job, Clock(), 0.0
        self.history = job.status().get("history", {})

    def progress(self, stage: str, done: int, total: int) -> None:
        text = self._clock.describe(stage, done, total) if stage else "Working"
        if time.monotonic() - self._reported > 0.3:
            self._reported = time.monotonic()
            if (self.job.folder / "cancel").exists():
                raise Cancelled
            self.job.report(state="running", text=text, share=done / max(total, 1), history=self.history)

    def run(self) -> None:
        ending: dict[str, Any] = {"state": "done"}
        try:
            self.progress("", 0, 1)
            self._work(self.job.request)
        except Cancelled:
            ending = {"state": "stopped"}
        except UserError as error:
            ending = {"state": "failed", "text": str(error)}
        except Exception as error:
            traceback.print_exc()
            ending = {
                "state": "failed",
                "text": f"Something unexpected went wrong ({error}). {self.job.folder / 'log.txt'} has details.",
            }
        self.job.report(**ending, history=self.history)

    def _work(self, request: dict[str, Any]) -> None:
        from fsl_core.data.opening import reopen

        dataset, settings, folder = reopen(request["data"], self.progress), request["settings"], self.job.folder
        device, progress = request["device"], self.progress
        match request["kind"]:
            case "encode":
                from fsl_core.embeddings.embed import embed

                embed(dataset, settings["encoder"], device=device, progress=progress)
            case "compare":
                from fsl_core.evaluation.compare import compare_as

                compare_as(dataset, settings, device, progress).save(folder / "results.npz")
            case "diagnose":
                from fsl_core.diagnostics.run import diagnose

                save_json(
                    folder / "diagnosis.json",
                    "results",
                    diagnose(dataset, **settings, device=device, progress=progress).to_dict(),
                )
            case "report":
                from fsl_core.figures.report import full_report

                full_report(folder / "report", dataset, settings["compare"], settings["against"], device, progress)
                shutil.make_archive(str(folder / "report"), "zip", folder, "report")
            case "predict":
                from fsl_core.classifier.model import load_model

                table = load_model(settings["model"]).predict(
                    dataset, unknown=settings["unknown"], device=device, progress=progress
                )
                save_json(folder / "predictions.json", "results", {"columns": table.to_dict("list")})
            case "train" | "estimate":
                from fsl_core.training.recipes import Request
                from fsl_core.training.train import Training

                training = Training(dataset, Request(**settings, device=device))
                if request["kind"] == "train":
                    training.run(progress, self.history.update)
                else:
                    save_json(folder / "estimate.json", "results", {"seconds": training.estimate()})


if __name__ == "__main__":
    job = Job(Path(sys.argv[1]))
    with job.lock:
        Worker(job).run()
