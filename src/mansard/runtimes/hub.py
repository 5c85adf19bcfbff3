"""Importing transformers' SegFormer, MiT and Mask2Former checkpoints."""

import json
import tempfile
from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from mansard.classes import ClassTable, class_table
from mansard.errors import MansardError
from mansard.models.card import Architecture, Card, Normalisation, Source
from mansard.models.folder import WEIGHTS, Model
from mansard.networks import published
from mansard.networks.builders import build_network


def _require(config: Any, **settings: Any) -> None:
    stored = json.loads(config.to_json_string(use_diff=False))
    for key, value in settings.items():
        if stored.get(key, value) != value:
            raise ValueError(f"its {key} is {stored[key]}, and only {value} is read")


def _segformer(config: Any) -> Architecture:
    _require(
        config, hidden_act="gelu", patch_sizes=[7, 3, 3, 3], strides=[4, 2, 2, 2], num_channels=3
    )
    mit = {
        "widths": list(config.hidden_sizes),
        "depths": list(config.depths),
        "heads": list(config.num_attention_heads),
        "reductions": list(config.sr_ratios),
        "mlp_ratios": list(config.mlp_ratios),
    }
    return Architecture(
        name="segformer", options={"backbone": mit, "width": config.decoder_hidden_size}
    )


def _mask2former(config: Any) -> Architecture:
    swin, width = config.backbone_config, config.hidden_dim
    _require(
        config,
        feature_size=width,
        mask_feature_size=width,
        activation_function="relu",
        common_stride=4,
    )
    _require(config, pre_norm=False, enforce_input_projection=False)
    _require(
        swin,
        model_type="swin",
        hidden_act="gelu",
        use_absolute_embeddings=False,
        layer_norm_eps=1e-5,
    )
    backbone = {
        "width": swin.embed_dim,
        "depths": list(swin.depths),
        "heads": list(swin.num_heads),
        "window": swin.window_size,
    }
    options = {
        "backbone": backbone,
        "width": width,
        "queries": config.num_queries,
        "pixel_layers": config.encoder_layers,
        "query_layers": config.decoder_layers - 1,  # transformers counts the readout before them
        "heads": config.num_attention_heads,
        "hidden": [config.encoder_feedforward_dim, config.dim_feedforward],
    }
    return Architecture(name="mask2former", options=options)


_KINDS = {
    "segformer": (_segformer, published.SEGFORMER),
    "mask2former": (_mask2former, published.MASK2FORMER),
}


def _classes(labels: dict[int, str]) -> ClassTable:
    names = (labels[index].strip() for index in range(len(labels)))
    return class_table((name, None, "background" if name == "LABEL_0" else None) for name in names)


def _normalisation(name: str) -> Normalisation:
    path = published.fetch(name, "preprocessor_config.json")
    settings = json.loads(path.read_bytes()) if path else {}
    if not settings.get("do_normalize", True):
        return Normalisation(mean=(0, 0, 0), std=(255, 255, 255))
    return Normalisation.model_validate(
        {
            field: [255 * value for value in settings[f"image_{field}"]]
            for field in ("mean", "std")
            if f"image_{field}" in settings
        }
    )


def import_checkpoint(name: str) -> Model:
    """A temporary model folder. That of a bare encoder has weights for the backbone alone."""
    import transformers

    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.model_type not in _KINDS:
            raise ValueError(f"it is a {config.model_type}, not a SegFormer or a Mask2Former")
        describe, renames = _KINDS[config.model_type]
        architecture, weights = describe(config), published.published_weights(name, renames)
        is_encoder = all(key.startswith(("backbone.", "classifier.")) for key in weights)
        card = Card(
            architecture=architecture,
            classes=_classes({0: "background", 1: "object"} if is_encoder else config.id2label),
            normalisation=_normalisation(name),
            training_data=(Source(name=Path(name).name, terms="See that checkpoint's own terms."),),
        )
        wanted = build_network(architecture, len(card.classes)).state_dict()
        wanted = {k: v for k, v in wanted.items() if k.startswith("backbone.") or not is_encoder}
        for key, tensor in wanted.items():
            if key not in weights or weights[key].shape != tensor.shape:
                raise ValueError(f"its weights do not fit its config.json, at {key}")
    except (OSError, ValueError, RuntimeError, KeyError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise MansardError(f"Cannot load the checkpoint {name}: {reason}.") from error

    temporary = tempfile.TemporaryDirectory()
    folder = Path(temporary.name)
    save_file(
        {key: weights[key].to(like).contiguous() for key, like in wanted.items()}, folder / WEIGHTS
    )
    return Model(Path(name).name, folder, card, imported=temporary)
