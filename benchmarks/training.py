"""Time a training step beside transformers', on the same real batches, and time making a batch.

A step is the forward pass, the loss, the backward pass and AdamW, at each paper's batch and crop.
"""

import argparse
import statistics
import time
from contextlib import closing
from pathlib import Path

import torch
import transformers

from mansard.datasets.reading import read_dataset
from mansard.models.card import Card, Scale
from mansard.runtimes.pytorch import normalise
from mansard.training.batches import Share, fresh_batches
from mansard.training.crops import Crops
from mansard.training.processes import make_accelerator
from mansard.training.recipe import load_recipe
from mansard.training.scenes import Scenes
from mansard.training.starting import starting_network
from mansard.training.stepping import Stepper


def their_network(name, classes):
    if name == "segformer":
        config = transformers.SegformerConfig(num_labels=classes)
        return transformers.SegformerForSemanticSegmentation(config)
    swin = transformers.SwinConfig(
        embed_dim=128,
        depths=[2, 2, 18, 2],
        num_heads=[4, 8, 16, 32],
        window_size=12,
        drop_path_rate=0.3,
        out_features=[f"stage{n}" for n in range(1, 5)],
    )
    config = transformers.Mask2FormerConfig(backbone_config=swin, num_labels=classes)
    return transformers.Mask2FormerForUniversalSegmentation(config)


def their_step(name, card, bfloat16):
    network = their_network(name, len(card.classes)).train()
    optimiser = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)

    def step(batch):
        ids = batch.ids.long()
        labels = {"labels": ids}
        if name == "mask2former":
            present = [one[one != 255].unique() for one in ids]
            masks = [(one == p[:, None, None]).float() for one, p in zip(ids, present, strict=True)]
            labels = {"class_labels": present, "mask_labels": masks}
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            loss = network(normalise(batch.pixels, card.normalisation).contiguous(), **labels).loss
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return step


def compare(name, folder, scale, runs, bfloat16):
    data, recipe = read_dataset(folder), load_recipe(name)
    recipe = recipe.model_copy(update={"mixed_precision": bfloat16})
    card = Card(architecture=recipe.architecture, classes=data.classes, scale=scale)
    with closing(Scenes([data.splits["train"][:12]], card, 0)) as scenes:
        crops = Crops(scenes, recipe, card, 0)
        network, accelerator = starting_network(card, None, False), make_accelerator("cpu", recipe)
        stepper = Stepper(accelerator, network, recipe, card, torch.tensor(crops.meanings))
        steps = {
            "transformers": their_step(name, card, accelerator.mixed_precision == "bf16"),
            "Mansard": lambda batch: stepper(batch, 1e-5, 0),
        }
        batches = fresh_batches(crops, Share(recipe.batch), 0, 0, False)
        times = {key: [] for key in (*steps, "loading")}
        for _ in range(1 + runs):
            began = time.perf_counter()
            batch = next(batches)
            times["loading"].append(time.perf_counter() - began)
            for key, step in steps.items():
                began = time.perf_counter()
                step(batch)
                times[key].append(time.perf_counter() - began)
    theirs, ours, loading = (statistics.median(taken[1:]) for taken in times.values())
    precision = "bfloat16" if accelerator.mixed_precision == "bf16" else "float32"
    print(
        f"| {name}, {precision} | {theirs:.2f} | {ours:.2f} "
        f"| {theirs / ours:.2f} | {loading / ours:.1%} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds massachusetts and camvid")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--float32", action="store_true", help="both without mixed precision")
    parser.add_argument("--only", choices=["segformer", "mask2former"])
    arguments = parser.parse_args()
    print("| | transformers, s | Mansard, s | ratio | loading |\n| --- | --- | --- | --- | --- |")
    for name, folder, scale in (
        ("segformer", "massachusetts", Scale(metres_per_pixel=1)),
        ("mask2former", "camvid", Scale(short_side=512)),
    ):
        if arguments.only in (None, name):
            compare(name, arguments.data / folder, scale, arguments.runs, not arguments.float32)


if __name__ == "__main__":
    main()
