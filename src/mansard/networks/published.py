"""Published weights: where they are, and what their tensors are called here.

The names on the left are those in checkpoint files, which hold still while transformers' own
modules change.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from mansard.errors import MansardError
from mansard.models.card import Source

BACKBONES = {
    "swin-t": "microsoft/swin-tiny-patch4-window7-224",
    "swin-s": "microsoft/swin-small-patch4-window7-224",
    "swin-b": "microsoft/swin-base-patch4-window12-384",
    "swin-l": "microsoft/swin-large-patch4-window12-384",
    "dinov2-s": "facebook/dinov2-small",
    "dinov2-b": "facebook/dinov2-base",
    "dinov2-l": "facebook/dinov2-large",
}

_TRANSFORMER = {
    r"embeddings\.patch_embeddings\.projection": "embed",
    r"attention\.(self|attention)\.(query|key|value)": r"attention.\2",
    r"attention\.output\.dense": "attention.output",
}
SWIN = {
    r"^(backbone\.)?swin\.": r"\1",
    **_TRANSFORMER,
    r"embeddings\.norm": "embed_norm",
    r"encoder\.layers\.(\d)\.downsample": r"merges.\1",
    r"encoder\.layers\.(\d)\.blocks": r"stages.\1.blocks",
    r"self\.relative_position_bias_table": "offset_bias",
    r"layernorm_before": "attention_norm",
    r"layernorm_after": "ffn_norm",
    r"intermediate\.dense": "ffn.expand",
    r"output\.dense": "ffn.contract",
    **{rf"hidden_states_norms\.stage{level + 1}": f"norms.{level}" for level in range(4)},
    r"^layernorm": "norms.3",
}
DINOV2 = {
    **_TRANSFORMER,
    r"embeddings\.cls_token": "class_token",
    r"embeddings\.position_embeddings": "positions",
    r"encoder\.layer\.": "blocks.",
    r"norm1": "attention_norm",
    r"norm2": "ffn_norm",
    r"layer_scale1\.lambda1": "attention_scale",
    r"layer_scale2\.lambda1": "ffn_scale",
    r"mlp\.fc1": "ffn.expand",
    r"mlp\.fc2": "ffn.contract",
    r"^layernorm": "norm",
}
MASK2FORMER = {
    r"^model\.pixel_level_module\.encoder": "backbone",
    r"^model\.pixel_level_module\.decoder(\.encoder)?": "pixel_decoder",
    r"^model\.transformer_module(\.decoder)?": "query_decoder",
    r"^class_predictor": "classifier",
    **SWIN,
    r"^(pixel_decoder.*)self_attn_layer_norm": r"\1attention_norm",
    r"self_attn\.sampling_offsets": "attention.offsets",
    r"self_attn\.attention_weights": "attention.weights",
    r"self_attn\.(value|output)_proj": r"attention.\1",
    r"\.input_projections": ".project",
    r"\.adapter_1": ".lateral",
    r"\.layer_1": ".smooth",
    r"\.level_embed(\.weight)?": ".level_codes",
    r"queries_features\.weight": "queries",
    r"queries_embedder\.weight": "query_codes",
    r"(self|cross)_attn_layer_norm": r"\1_norm",
    r"(self|cross)_attn\.": r"\1_attention.",
    r"\.q_proj": ".query",
    r"\.k_proj": ".key",
    r"\.v_proj": ".value",
    r"\.out_proj": ".output",
    r"\.fc1": ".ffn.expand",
    r"\.fc2": ".ffn.contract",
    r"final_layer_norm": "ffn_norm",
    r"^query_decoder\.layernorm": "query_decoder.norm",
    **{rf"mask_predictor\.mask_embedder\.{n}\.0": f"mask_embedder.{2 * n}" for n in range(3)},
}
SEGFORMER = {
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


def published_source(backbone: str) -> Source | None:
    """The credit for a backbone's weights, if it has published ones."""
    if backbone.startswith("dinov2"):
        return Source(name=BACKBONES[backbone], terms="Backbone by Meta AI; Apache-2.0.")
    if backbone in BACKBONES or backbone.startswith("timm/"):
        terms = "Backbone pretrained on ImageNet; see its model card for terms."
        return Source(name=BACKBONES.get(backbone, backbone), terms=terms)
    return None


def fetch(source: str, file: str) -> Path | None:
    """A file of a folder or a Hugging Face repository, or None if that has none. Raises OSError."""
    if Path(source).is_dir():
        return path if (path := Path(source, file)).is_file() else None
    try:
        return Path(hf_hub_download(source, file))
    except EntryNotFoundError as error:
        if isinstance(error, FileNotFoundError):
            raise
        return None


def published_weights(source: str, renames: Mapping[str, str]) -> dict[str, Tensor]:
    try:
        if (path := fetch(source, "model.safetensors")) is None:
            raise OSError("it has no model.safetensors, and no other kind of weights is read")
        stored = load_file(path)
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise MansardError(f"Cannot load the checkpoint {source}: {reason}.") from error

    weights = {}
    for name, tensor in stored.items():
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name)
        if ".in_proj_" in name:
            for part, third in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                weights[name.replace("in_proj_", f"{part}.")] = third.clone()
        else:
            is_linear = name.startswith("head.project") and tensor.ndim == 2
            weights[name] = tensor[:, :, None, None] if is_linear else tensor
    return weights
