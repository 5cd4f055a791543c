"""fewshot fit"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fsl_core.cli import options as o
from fsl_core.cli.terminal import terminal


def fit(
    data: o.Data,
    out: Annotated[Path, Option(help="The model file to write.")],
    label: o.Label = None,
    method: Annotated[str, Option(help="A method, with options as in fsn:dim=4.")] = "auto",
    episode: o.EpisodeFile = None,
    plugin: o.Plugin = None,
    table: o.Table = None,
    file_column: o.FileColumn = None,
    where: o.Where = None,
    encoder: o.Encoder = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Save a classifier whose support is every labelled image, or an episode's support."""
    o.use_plugins(plugin)
    from fsl_core.classifier.model import fit_model
    from fsl_core.embeddings.embed import embed
    from fsl_core.episodes.episode import Episode
    from fsl_core.methods.registry import parse_method

    o.spare_inputs(out, data, table, episode, encoder)
    parse_method(method)
    with terminal(as_json) as output:
        dataset = output.open(data, table, where, file_column)
        column = dataset.column(label) if label or not episode else None
        support = Episode.load(episode).support if episode else dataset.classes_of(dataset.column(label))
        embeddings = embed(dataset.take(dataset.rows(support)), encoder, device=device, progress=output.progress)
        model = fit_model(embeddings, {id_: support[id_] for id_ in embeddings.dataset.ids}, method, column)
        model.save(out)
        output.say(f"Wrote {out}. {model.describe()}")
        output.answer(
            {"model": str(out), "method": method, "classes": model.classes, "calibration": model.about["calibration"]}
        )
