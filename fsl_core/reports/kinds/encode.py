"""Encoding: its result is the cache."""

from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset
from fsl_core.reports.requests import Inputs, Kind
from fsl_core.specs.request import EncodingSpec


class EncodeKind(Kind[EncodingSpec]):
    reads_labels = False
    uses_all_cores = True
    checked_after = False

    def resolve(self) -> tuple[EncodingSpec, Inputs]:
        return self.spec, Inputs(encoders=self.encoders(self.spec.encoder))

    def run(self) -> Embeddings:
        return embed_dataset(self.dataset, self.spec.encoder, self.settings, self.progress)
