"""An export of a saved classifier as an ONNX file."""

from pathlib import Path

from fsl_core.base.storage import file_digest, write_bytes
from fsl_core.classifier.info import MODEL
from fsl_core.classifier.onnx.export import Exported, run_export
from fsl_core.encoders.hub import no_substitute
from fsl_core.encoders.names import load_encoder
from fsl_core.encoders.networks.tensor_files import read_info
from fsl_core.reports.requests import Inputs, Kind, Watch
from fsl_core.specs.request import ExportSpec


class ExportKind(Kind[ExportSpec]):
    reads_data = False

    @no_substitute()
    def resolve(self) -> tuple[ExportSpec, Inputs]:
        model = Path(self.spec.model)
        names = read_info(model, MODEL).encoder_names(self.spec.encoder)
        encoders = {name: load_encoder(name, self.settings).identity for name in names}
        return self.spec, Inputs(encoders=encoders, model=file_digest(model))

    def run(self) -> Exported:
        return run_export(self.spec, self.settings, self.progress)

    def store(self, folder: Path, watch: Watch) -> None:
        write_bytes(folder / "model.onnx", self.run().content)

    @staticmethod
    def load(folder: Path) -> bytes:
        return (folder / "model.onnx").read_bytes()
