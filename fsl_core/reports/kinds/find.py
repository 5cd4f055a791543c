"""A search by words or by examples."""

import pandas as pd

from fsl_core.base.errors import counted, listing
from fsl_core.encoders.embeddings.embed import embed_dataset
from fsl_core.encoders.embeddings.features import Features
from fsl_core.encoders.embeddings.texts import no_text_side
from fsl_core.figures.origin import Origin
from fsl_core.reports.requests import Inputs, Kind, ResultView
from fsl_core.specs.request import FindSpec
from fsl_core.studies.find.search import Found, check_search, encoder_for, example_files, search


class FindKind(Kind[FindSpec]):
    reads_labels = False

    def resolve(self) -> tuple[FindSpec, Inputs]:
        return self.spec, Inputs(encoders=self.encoders(encoder_for(self.dataset, self.spec, self.settings)))

    def run(self) -> Found:
        dataset, spec, settings = self.dataset, self.spec, self.settings
        check_search(dataset, spec)
        example_files(dataset, (*spec.like, *spec.unlike), settings)  # a mistake is named before the data is encoded
        name = encoder_for(dataset, spec, settings)
        encoder = Features.of(dataset, name, settings).encoder
        if spec.text.strip() and encoder and not encoder.text_side:
            raise no_text_side(encoder.name)
        return search(embed_dataset(dataset, name, settings, self.progress), spec, self.progress)

    @staticmethod
    def view(found: Found) -> ResultView:
        about = f"{counted(len(found.matches), 'best match', 'best matches')} of {found.images:,} in {found.data}"
        return ResultView(
            summary=f"{about}: {listing(found.ids, 5)}",
            sentences=(),
            header=("id", "score"),
            rows=[(match.id, f"{match.score:z.3f}") for match in found.matches],
            caption=f"The {about}.",
            origin=Origin(found.data, (found.encoder,), found.notes),
            notes=found.notes,
            frame=pd.DataFrame({"id": found.ids, "score": [match.score for match in found.matches]}),
            charts=dict,
        )
