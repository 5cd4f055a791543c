"""Encoders in files: this project's checkpoints, and a user's own state dict with its architecture named."""

import hashlib
import pickle
from dataclasses import asdict
from pathlib import Path

import safetensors
import torch
from torch import Tensor

from fsl_core.base.device import Compute
from fsl_core.base.errors import UserError
from fsl_core.encoders.encoder import Encoder, Preprocessing
from fsl_core.encoders.networks.backbones import BUILT_IN, Backbone, build_backbone, pools_by_mean, timm_config
from fsl_core.encoders.networks.checkpoint import Checkpoint, CheckpointInfo, Network, load_strictly
from fsl_core.encoders.networks.tensor_files import unmapped
from fsl_core.encoders.readout import Readout


def weights_digest(tensors: dict[str, Tensor]) -> str:
    """A digest of the weights that does not depend on the file that they are in."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].float().numpy().tobytes())
    return digest.hexdigest()[:32]


def _encoder(
    name: str, arch: str, preprocessing: Preprocessing, tensors: dict[str, Tensor], checkpoint: Checkpoint | None
) -> Encoder:
    def build() -> Backbone:
        backbone = build_backbone(arch, size=preprocessing.size)
        load_strictly(backbone.net, tensors, name)
        return backbone

    weights = weights_digest(tensors)
    canonical = f"{arch.removeprefix('timm:')}#{weights[:8]}"
    return Encoder(name, weights, preprocessing, build, pools_by_mean(arch), checkpoint, canonical_name=canonical)


def checkpoint_encoder(name: str, path: Path) -> Encoder:
    """An encoder that this project trained or imported."""
    try:
        checkpoint = Checkpoint.open(path)
    except UserError as error:
        advice = f"For your own weights, name the architecture: {path}:arch=resnet18."
        raise UserError(f"{error.notice.text} {advice}", *error.notice.remedies) from error
    if checkpoint.kind != "encoder":
        raise UserError(f"{path} is a {checkpoint.kind} checkpoint, not an encoder. Pass it as a method's checkpoint.")
    network = checkpoint.info.network
    preprocessing = Preprocessing(network.size, network.mean, network.std)
    return _encoder(name, network.arch, preprocessing, checkpoint.tensors("backbone.net."), checkpoint)


def default_preprocessing(arch: str, size: int | None) -> Preprocessing:
    """The architecture's usual preprocessing, at another image size if one is given."""
    size = Readout(size=size).size  # which refuses one outside the limits
    if arch in BUILT_IN:
        return Preprocessing(size or 84)
    config = timm_config(arch)
    return Preprocessing(size or config.input_size[-1], tuple(config.mean), tuple(config.std))


def state_dict_encoder(name: str, path: Path, arch: str, size: int | None) -> Encoder:
    """An encoder of the weights in a user's state dict, for the architecture `arch`."""
    encoder = _encoder(name, arch, default_preprocessing(arch, size), _read_state_dict(path, arch), None)
    # Refuse weights that do not fit now, not at the first image.
    encoder.network(Compute(torch.device("cpu"), torch.float32))
    return encoder


def import_weights(path: Path, arch: str, size: int | None, out: Path) -> None:
    """Copy a user's state dict into a checkpoint."""
    preprocessing = state_dict_encoder(path.name, path, arch, size).preprocessing
    tensors = {f"backbone.net.{key}": tensor for key, tensor in _read_state_dict(path, arch).items()}
    Checkpoint.write(out, CheckpointInfo("encoder", network=Network(arch, **asdict(preprocessing))), tensors)


def _read_state_dict(path: Path, arch: str) -> dict[str, Tensor]:
    """The backbone's weights, without a wrapper's prefix and without the classification head."""
    try:
        if path.suffix.lower() == ".safetensors":
            state = unmapped(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, safetensors.SafetensorError, RuntimeError, EOFError, OSError, KeyError) as error:
        raise UserError(
            f"{path} is missing, damaged, or holds more than weights (pickled code is never loaded). Save it with "
            "torch.save(model.state_dict(), path)."
        ) from error
    for wrapper in ("state_dict", "model_state_dict", "model"):
        if isinstance(state, dict) and isinstance(inner := state.get(wrapper), dict):
            state = inner
    if not isinstance(state, dict) or not all(isinstance(value, Tensor) for value in state.values()):
        raise UserError(f"{path} is not a state dict. Save it with torch.save(model.state_dict(), path).")
    head = () if arch in BUILT_IN else timm_config(arch).classifier or ()
    heads = tuple(f"{layer}." for layer in ([head] if isinstance(head, str) else head))
    bare = {key.removeprefix("module.").removeprefix("_orig_mod."): tensor for key, tensor in state.items()}
    return {key: tensor for key, tensor in bare.items() if not key.startswith(heads)}
