"""fewshot fit and fewshot refit"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fsl_core.cli import options as o
from fsl_core.cli.outputs import check_file, files_read


def fit(
    output: o.PluginTerminal,
    data: o.Data,
    out: Annotated[Path, Option(help="The model file to write.")],
    label: o.Label = None,
    group: o.Objects = None,
    method: Annotated[
        str | None, Option(help="A method, with options as in fsn:dim=4; with --encoder, auto by default.")
    ] = None,
    episode: o.EpisodeFile = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.Reading(),
    encoder: o.Encoder = None,
    seed: o.Seed = 0,
) -> None:
    """Save a classifier whose support is every labelled image, or an episode's support.

    Unless a method or an encoder is named, it is the standard classifier of `assess`.
    """
    from fsl_core.base.schema import plain
    from fsl_core.classifier.model import is_model
    from fsl_core.specs.episode import EPISODE
    from fsl_core.specs.request import FitSpec
    from fsl_core.studies.assess.planning import usable_encoders
    from fsl_core.studies.assess.standard import missing_encoders
    from fsl_core.validation.confounds.confound import notices_of
    from fsl_core.validation.episodes.building import present_part
    from fsl_core.validation.split import without_test

    dataset = output.open(reading.spec(data), label)
    inputs = files_read(output.settings, episode, encoders=[encoder], methods=filter(None, [method]))
    check_file(out, dataset, inputs, overwrite, "a saved classifier", is_model)
    support = None
    if episode:
        saved = EPISODE.load(episode).checked(episode)
        present, notes = present_part(saved.without(saved.queries), dataset)
        output.notify(*notes)
        support = present.support
    else:
        output.notify(*without_test(dataset, dataset.column(label))[1])
    if not (method or encoder):
        output.notify(*missing_encoders(usable_encoders(dataset, (), output.settings)[1]))
    model, leak = output.run(dataset, FitSpec(label, support, method, encoder, group, seed=seed))
    output.notify(*notices_of(model.info.confounds), *leak.notices)
    model.save(out)
    output.say(f"Wrote {out}. {model.describe()}")
    calibration = plain(model.info.calibration)
    answer = {"model": str(out), "method": model.info.method, "classes": model.classes, "calibration": calibration}
    output.answer(answer | {"leak": plain(leak), "confounds": plain(model.info.confounds)})


def refit(
    output: o.PluginTerminal,
    model: o.Model,
    data: o.Data,
    out: Annotated[Path, Option(help="The model file to write.")],
    label: Annotated[str | None, Option(help="The labelling that holds the corrections.")] = None,
    encoder: o.MovedEncoder = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.Reading(),
    seed: o.Seed = 0,
) -> None:
    """Fit a saved classifier again with further labels, such as a corrected table of its predictions."""
    from fsl_core.classifier.inputs import data_for
    from fsl_core.classifier.model import is_model, load_model
    from fsl_core.specs.request import RefitSpec

    earlier = load_model(model).info
    dataset = data_for(earlier, reading.spec(data), lambda spec: output.open(spec, label))
    inputs = files_read(output.settings, model, encoders=earlier.encoder_names(encoder))
    check_file(out, dataset, inputs, overwrite, "a saved classifier", is_model)
    fitted = output.run(dataset, RefitSpec(str(model), label, encoder, seed))
    fitted.save(out)
    output.say(f"Wrote {out}. {fitted.describe()}")
    output.say(f"To compare the two on other labelled images: fewshot evaluate {out} DATA --against {model}")
    output.answer({"model": str(out), "classes": fitted.classes, "reviewed": len(fitted.info.reviewed)})
