"""A classifier on a support, with the method that the user chose or else the standard one."""

from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from fsl_core.base.errors import UserError
from fsl_core.base.formats import Format
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.classifier.fitting import fit_model, rows_to_fit
from fsl_core.classifier.model import Model, load_model
from fsl_core.encoders.embeddings.embed import embed_dataset
from fsl_core.methods.auto import Auto
from fsl_core.methods.registry import load_plugins, parse_method
from fsl_core.reports.requests import Inputs, Kind, Watch
from fsl_core.specs.request import AssessmentSpec, FitSpec
from fsl_core.studies.assess.planning import usable_encoders
from fsl_core.studies.assess.standard import fit_standard
from fsl_core.validation.leaks.given import given_groups
from fsl_core.validation.leaks.leak import Leak
from fsl_core.validation.split import in_test_split


class _Warnings(msgspec.Struct):
    notices: list[Notice]


_WARNINGS = Format("fit", _Warnings)


class FitKind(Kind[FitSpec]):
    def resolve(self) -> tuple[FitSpec, Inputs]:
        spec, plugins = self.spec, load_plugins(self.settings.plugins)
        if spec.label or spec.support is None:
            label = self.dataset.column(spec.label)
            given_groups(self.dataset, label, spec.group)  # a mistake in it is named before the images are encoded
            spec = replace(spec, label=label)
        elif spec.group:
            raise UserError("Groups can be kept apart only within a task.", Remedy("Name the task", {"label": None}))
        if spec.method or spec.encoder:
            spec = replace(spec, method=spec.method or Auto.name)
            return spec, Inputs(encoders=self.encoders(spec.encoder), plugins=plugins)
        encoders = usable_encoders(self.dataset, (), self.settings)[0]
        return spec, Inputs(encoders=self.encoders(*encoders))

    def run(self) -> tuple[Model, Leak]:
        dataset, spec = self.dataset, self.resolve()[0]
        if spec.label:  # a test image teaches only where the user has put it into the support
            rows = np.flatnonzero(~in_test_split(dataset, spec.label))
            dataset = dataset.take(np.union1d(rows, dataset.rows(spec.support or ())))
        support = dataset.classes_of(dataset.column(spec.label)) if spec.support is None else spec.support
        if spec.method is None:
            task = AssessmentSpec(spec.label, spec.group, ignore=spec.ignore, seed=spec.seed)
            return fit_standard(dataset, support, task, self.settings, self.progress)
        used = dataset.take(rows_to_fit(dataset, support, parse_method(spec.method), spec.label))
        embeddings = embed_dataset(used, spec.encoder, self.settings, self.progress)
        decoded = {id_: name for id_, name in support.items() if id_ in embeddings.dataset.row_of}
        return fit_model(
            embeddings,
            decoded,
            spec.method,
            spec.label,
            group=spec.group,
            ignore=spec.ignore,
            seed=spec.seed,
            progress=self.progress,
        )

    def store(self, folder: Path, watch: Watch) -> None:
        model, leak = self.run()
        save_fit(folder, model, [warning("repeat-shots", leak.sentence)] if leak.found else [])

    @staticmethod
    def load(folder: Path) -> tuple[Model, list[Notice]]:
        return load_model(folder / "model.safetensors"), _WARNINGS.load(folder / "fit.json").notices


def save_fit(folder: Path, model: Model, notices: list[Notice]) -> None:
    """Write what `FitKind.load` reads."""
    model.save(folder / "model.safetensors")
    _WARNINGS.save(folder / "fit.json", _Warnings(notices))
