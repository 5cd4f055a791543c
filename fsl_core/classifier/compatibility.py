"""Whether data suits a saved classifier, and how it is read for one."""

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.base.settings import Settings
from fsl_core.classifier.info import ModelInfo
from fsl_core.data.dataset import Dataset
from fsl_core.data.pixels.intensity import describe_bands, describe_range
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.names import load_encoder


def checked_encoders(model: ModelInfo, moved: str | None, settings: Settings) -> list[str]:
    """The names of the model's encoders, once they are known to be those that it was fitted with."""
    if model.encoder.name == STORED:
        raise UserError("This model was fitted on stored vectors. Give it vectors from the same encoder, not images.")
    names = model.encoder_names(moved)
    encoders = [load_encoder(name, settings) for name in names]
    if len(encoders) == len(model.encoders):
        pairs = zip(encoders, model.encoders, strict=True)
        if all(encoder.migrated(stored.identity) == encoder.identity for encoder, stored in pairs):
            return names
    if moved:
        fitted_with = ",".join(encoder.name for encoder in model.encoders)
        raise UserError(
            f"{','.join(names)} is not the encoder that this model was fitted with ({fitted_with}).",
            Remedy("Name that one", {"encoder": None}),
        )
    raise UserError(
        f"{','.join(names)} now gives other vectors than this model was fitted on: its weights have changed, or this "
        "release reads it more truly. Fit again.",
        Remedy("Or name the old weights", {"encoder": None}),
    )


def check_bands(model: ModelInfo, dataset: Dataset) -> None:
    """Refuse images that lack a band which the model reads. A grey image may stand in for a colour one."""
    needed = max(model.reading.bands or (1,))
    if needed > max(3, *dataset.images.band_counts):
        raise UserError(
            f"This model reads band {needed}, and the images in {dataset.name} have "
            f"{listing(sorted(dataset.images.band_counts))}. Give it images of the kind that it was fitted on."
        )


def reading_notices(model: ModelInfo, dataset: Dataset) -> list[Notice]:
    """Say where the images are read in another way than they are shown, or are not of the model's kind."""
    if not dataset.has_images:
        return []
    fitted, shown = model.reading, dataset.images.reading
    used, notices = fitted.applied_to(shown), []
    if used.version_1 and (shown.key(bool(dataset.images.scientific)) != used.key(False)):
        text = "An earlier release saved this model, so images are read as it read them. Fit again to change that."
        notices.append(warning("earlier-reading", text))
    elif shown.intensity and not fitted.intensity and used.intensity:
        text = f"The model has seen only 8-bit images. In these, {describe_range(used.intensity)}."
        notices.append(warning("deeper-images", text))
    elif shown.intensity != used.intensity and (shown.intensity or dataset.images.scientific):
        how = describe_range(used.intensity) if used.intensity else "no intensity range is applied"
        notices.append(info("model-intensity", f"Images are read as the model's were: {how}."))
    if fitted.bands and max(fitted.bands) > min(dataset.images.band_counts):
        text = f"Images that lack the model's band {max(fitted.bands)} cannot be read as its own were."
        notices.append(warning("missing-band", text))
    elif used.bands and shown.bands and used.bands != shown.bands:
        notices.append(info("model-bands", f"Bands are chosen as the model's were: {describe_bands(used.bands)}."))
    if fitted.context is not None and shown.context is None:
        text = "The model was fitted on boxes, so each of these images is taken for one object."
        notices.append(warning("whole-images", text))
    return notices
