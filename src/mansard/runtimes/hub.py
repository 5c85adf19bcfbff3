"""Importing transformers' SegFormer and MiT checkpoints."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers.utils.hub import cached_file

from mansard.classes import ClassTable, class_table
from mansard.errors import MansardError
from mansard.models.card import Architecture, Card, Normalisation, Source
from mansard.models.folder import WEIGHTS, Model

# From the names in checkpoint files, which hold still while the library's own change.
_RENAMES = {
    r"^segformer\.encoder\.patch_embeddings\.(\d)\.proj": r"backbone.stages.\1.embed",
    r"^segformer\.encoder\.patch_embeddings\.(\d)\.layer_norm": r"backbone.stages.\1.embed_norm",
    r"^segformer\.encoder\.layer_norm\.(\d)": r"backbone.stages.\1.norm",
    r"^segformer\.encoder\.block\.(\d)": r"backbone.stages.\1.blocks",
    r"layer_norm_1": "attention_norm",
    r"layer_norm_2": "ffn_norm",
    r"self\.sr": "reduce",
    r"self\.layer_norm": "reduce_norm",
    r"self\.(query|key|value)": r"\1",
    r"output\.dense": "output",
    r"mlp\.dense1": "ffn.expand",
    r"mlp\.dwconv\.dwconv": "ffn.depthwise",
    r"mlp\.dense2": "ffn.contract",
    r"^decode_head\.linear_c\.(\d)\.proj": r"head.project.\1",
    r"^decode_head\.linear_fuse": "head.fuse",
    r"^decode_head\.batch_norm": "head.norm",
    r"^decode_head\.classifier": "classifier",
}
_FIXED_SETTINGS = {"patch_sizes": [7, 3, 3, 3], "strides": [4, 2, 2, 2], "num_channels": 3}


def _convert(name: str, tensor: Tensor) -> tuple[str, Tensor]:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    is_linear = name.startswith("head.project") and tensor.ndim == 2
    return name, tensor[:, :, None, None] if is_linear else tensor


def _classes(labels: dict[int, str]) -> ClassTable:
    names = (labels[index].strip() for index in range(len(labels)))
    return class_table((name, None, "background" if name == "LABEL_0" else None) for name in names)


def _normalisation(name: str) -> Normalisation:
    path = cached_file(
        name, "preprocessor_config.json", _raise_exceptions_for_missing_entries=False
    )
    settings = json.loads(Path(path).read_bytes()) if path else {}
    if not settings.get("do_normalize", True):
        return Normalisation(mean=(0, 0, 0), std=(255, 255, 255))
    return Normalisation.model_validate(
        {
            field: [255 * value for value in settings[f"image_{field}"]]
            for field in ("mean", "std")
            if f"image_{field}" in settings
        }
    )


def _download(name: str) -> tuple[Any, set[str]]:
    """The checkpoint as a segmentation network, and the weights that it lacks."""
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    settings = json.loads(config.to_json_string(use_diff=False))
    if config.model_type != "segformer" or config.hidden_act != "gelu":
        raise ValueError(f"it is a {config.model_type}, and only standard SegFormers are read")
    for key, value in _FIXED_SETTINGS.items():
        if settings[key] != value:
            raise ValueError(f"its {key} is {settings[key]}, and only {value} is read")
    load: Any = transformers.SegformerForSemanticSegmentation.from_pretrained
    network, report = load(name, use_safetensors=True, output_loading_info=True)
    return network, set(report["missing_keys"])


def import_checkpoint(name: str) -> Model:
    """A temporary model folder. That of a bare encoder has weights for the backbone alone."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        network, missing = _download(name)
        if any(not key.startswith("decode_head.") for key in missing):
            raise ValueError("it lacks some of the encoder's weights")
        config = network.config
        mit = {
            "widths": list(config.hidden_sizes),
            "depths": list(config.depths),
            "heads": list(config.num_attention_heads),
            "reductions": list(config.sr_ratios),
            "mlp_ratios": list(config.mlp_ratios),
        }
        card = Card(
            architecture=Architecture(
                name="segformer", options={"backbone": mit, "width": config.decoder_hidden_size}
            ),
            classes=_classes({0: "background", 1: "object"} if missing else config.id2label),
            normalisation=_normalisation(name),
            training_data=(Source(name=Path(name).name, terms="See that checkpoint's own terms."),),
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise MansardError(f"Cannot load the checkpoint {name}: {reason}.") from error

    temporary = tempfile.TemporaryDirectory()
    folder = Path(temporary.name)
    network.float().save_pretrained(folder)
    weights = dict(
        _convert(key, tensor)
        for key, tensor in load_file(folder / "model.safetensors").items()
        if not (missing and key.startswith("decode_head."))
    )
    save_file(weights, folder / WEIGHTS)
    return Model(Path(name).name, folder, card, imported=temporary)
