"""Pretrained encoders from the Hugging Face hub. A cached model is used without touching the network."""

import json
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors

from fsl_core.encoders.encoder import Encoder, Preprocessing
from fsl_core.errors import Offline, UserError
from fsl_core.networks.backbones import Backbone, TransformersBackbone, build_backbone, timm_config
from fsl_core.schema import Json
from fsl_core.storage import file_digest

ALIASES = {
    "resnet18": "timm:resnet18.a1_in1k",
    "resnet50": "timm:resnet50.a1_in1k",
    "dinov2-small": "hf:facebook/dinov2-small",
    "dinov2-base": "hf:facebook/dinov2-base",
    "siglip-base": "hf:google/siglip-base-patch16-224",
}


def fetch(repository: str, file: str) -> Path:
    """A file of a hub model, downloaded unless it is cached."""
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, file))
    except (errors.HfHubHTTPError, errors.HFValidationError, errors.LocalEntryNotFoundError) as error:
        # A refusal, such as a 403, arrives as the cause of a LocalEntryNotFoundError.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if isinstance(error, errors.LocalEntryNotFoundError) and response is None:
            raise Offline(
                f"The weights of {repository} are not cached, and the Hugging Face hub cannot be reached. Connect "
                "to the network once, or use the encoder `pixels` (--encoder pixels), which needs no download."
            ) from error
        raise UserError(
            f"The Hugging Face hub did not give {file} of {repository}. Check the name, and that the model is "
            "public (or log in with `hf auth login`) and has safetensors weights. `pixels` needs no download."
        ) from error
    except Exception as error:  # the HTTP client, the Xet client and a full disk each raise types of their own
        raise UserError(f"The download of {repository} broke off ({error}). Try again, or use `pixels`.") from error


def _read(repository: str, file: str) -> Json:
    return dict(json.loads(fetch(repository, file).read_bytes()))


def timm_files(model: str) -> tuple[Path, Preprocessing]:
    """The pretrained weights of a timm model, and their preprocessing."""
    # Importing timm takes seconds, so the models that have a short name skip its registry.
    repository = f"timm/{model}" if f"timm:{model}" in ALIASES.values() else timm_config(model).hf_hub_id
    if not repository:
        raise UserError(f"timm has no pretrained weights for '{model}'. Choose from timm.list_pretrained().")
    config = _read(repository, "config.json")["pretrained_cfg"]
    preprocessing = Preprocessing(config["input_size"][-1], tuple(config["mean"]), tuple(config["std"]))
    return fetch(repository, "model.safetensors"), preprocessing


def timm_encoder(name: str, model: str) -> Encoder:
    """A pretrained timm model, under the name that the user gave."""
    weights, preprocessing = timm_files(model)
    return Encoder(
        name,
        file_digest(weights),
        preprocessing,
        lambda: build_backbone(model, weights=str(weights)),
        vector_is_map_mean=model.startswith("resnet"),
    )


def transformers_encoder(name: str, repository: str) -> Encoder:
    """A transformers image model, under the name that the user gave."""
    fetch(repository, "config.json")
    config = _read(repository, "preprocessor_config.json")
    size = (config.get("do_center_crop", True) and config.get("crop_size")) or config.get("size")
    if not size:
        raise UserError(f"{repository} is not an image model: its preprocessing names no image size.")
    side = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
    statistics = config if config.get("do_normalize", True) else {"image_mean": (0, 0, 0), "image_std": (1, 1, 1)}
    mean, std = (tuple(statistics.get(key, (0.5, 0.5, 0.5))) for key in ("image_mean", "image_std"))
    weights = fetch(repository, "model.safetensors")
    return Encoder(
        name, file_digest(weights), Preprocessing(side, mean, std), lambda: _transformers_backbone(weights.parent)
    )


def _transformers_backbone(folder: Path) -> Backbone:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, loading = transformers.AutoModel.from_pretrained(
            folder, output_loading_info=True, trust_remote_code=False, dtype="float32"
        )
    except (ValueError, OSError) as error:
        raise UserError(f"transformers cannot load this model ({error}). Choose another encoder.") from error
    if any(key.startswith("pooler.") for key in loading["missing_keys"]):
        model.pooler = None  # a classifier's checkpoint has none, and a random one would scramble the class token
    return TransformersBackbone(getattr(model, "vision_model", model))
