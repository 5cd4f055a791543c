"""Encoders from timm's pretrained models."""

from pathlib import Path

from fsl_core.base.errors import UserError
from fsl_core.base.storage import file_digest
from fsl_core.encoders.encoder import Encoder, Preprocessing
from fsl_core.encoders.hub import ALIASES, canonical_name, fetch, fetch_json
from fsl_core.encoders.networks.backbones import build_backbone, pools_by_mean, timm_config


def timm_files(model: str) -> tuple[Path, Preprocessing]:
    """The pretrained weights of a timm model, and their preprocessing."""
    repository = _repository(model)
    config = fetch_json(repository, "config.json")["pretrained_cfg"]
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
        vector_is_map_mean=pools_by_mean(model),
        canonical_name=canonical_name(f"timm:{_repository(model).removeprefix('timm/')}"),
    )


def _repository(model: str) -> str:
    """Where the hub has the weights. A name without a tag gets timm's default one."""
    if f"timm:{model}" in ALIASES.values():  # importing timm takes seconds
        return f"timm/{model}"
    if repository := timm_config(model).hf_hub_id:
        return str(repository)
    raise UserError(f"timm has no pretrained weights for '{model}'. Choose from timm.list_pretrained().")
