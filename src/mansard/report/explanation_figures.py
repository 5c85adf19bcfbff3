"""The figures of `explain`."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from mansard.explaining.maps import Map
from mansard.explaining.viewing import Seen
from mansard.report.figures import drawing
from mansard.report.pages import tinted

PANEL_INCHES, DPI = 3.2, 130
COLOURS = "inferno"
GAMMA = "\N{GREEK SMALL LETTER GAMMA}"
GRAD_CAM, ATTENTION = "grad-cam.png", "attention.png"


def _grid(
    rows: int, columns: int, pixels: NDArray[np.uint8], inches: float = PANEL_INCHES
) -> tuple[Figure, Any]:
    aspect = min(max(pixels.shape[0] / pixels.shape[1], 0.3), 2)
    figure = Figure(
        figsize=(columns * inches + 0.9, rows * (inches * aspect + 0.45) + 0.3),
        layout="constrained",
    )
    axes = figure.subplots(rows, columns, squeeze=False)
    for panel in axes.flat:
        panel.set(xticks=[], yticks=[])
    return figure, axes


def _heat(panel: Any, pixels: NDArray[np.uint8], values: Map, most: float, title: str) -> Any:
    height, width, _ = pixels.shape
    panel.imshow(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cmap="gray", vmin=0, vmax=255)
    panel.set_title(title)
    place = (-0.5, width - 0.5, height - 0.5, -0.5)
    style = {"cmap": COLOURS, "vmin": 0, "vmax": most or 1, "alpha": 0.72, "extent": place}
    return panel.imshow(values, interpolation="bilinear", **style)


def _grad_cam(views: list[Seen], class_name: str, has_truth: bool) -> Figure:
    figure, axes = _grid(2, 1 + len(views), views[0].pixels)
    # Its size says more of a network's gradients than of the class, so each map is normalised.
    cams = [view.explanation.cam / (view.explanation.cam.max() or 1) for view in views]
    pixels, region = views[0].pixels, views[0].explanation.region
    axes[0, 0].imshow(pixels)
    axes[0, 0].set_title("image")
    axes[1, 0].imshow(np.where(region[..., None], pixels, pixels // 4))
    source = "true" if has_truth else f"{views[0].name}'s"
    axes[1, 0].set_title("all of the image" if region.all() else f"{source} {class_name}")
    for column, (view, cam) in enumerate(zip(views, cams, strict=True), 1):
        axes[0, column].imshow(
            tinted(view.pixels, view.explanation.predicted, view.model.card.classes)
        )
        axes[0, column].set_title(view.name + ("" if view.iou is None else f": IoU {view.iou:.3f}"))
        drawn = _heat(axes[1, column], view.pixels, cam, 1, "Grad-CAM++")
    figure.colorbar(drawn, ax=axes[1], label="of each model's strongest response")
    return figure


def _attention(views: list[Seen]) -> Figure:
    found = [(view, attended) for view in views if (attended := view.explanation.attention)]
    figure, axes = _grid(
        len(found), 1 + max(len(a.queries) for _, a in found), views[0].pixels, 2.4
    )
    # As a multiple of even attention, which compares across grids. A few cells peak far higher.
    most = max(float(np.quantile(a.combined, 0.998)) * a.combined.size for _, a in found)
    for row, (view, attended) in zip(axes, found, strict=True):
        titles = [
            f"query {q}, p = {p:.2f}"
            for q, p in zip(attended.queries, attended.probabilities, strict=True)
        ]
        planes = [attended.combined, *attended.maps]
        for panel, plane, title in zip(row, planes, ["weighted by p", *titles], strict=False):
            drawn = _heat(panel, view.pixels, plane * plane.size, most, title)
        row[0].set_ylabel(f"{view.name}\nlayer {attended.layer}")
    figure.colorbar(drawn, ax=axes, label="times even attention", extend="max")
    return figure


def _lgfe(view: Seen) -> Figure:
    blocks = view.explanation.enhancements
    figure, axes = _grid(len(blocks), 5, view.pixels, 2.4)
    for row, block in zip(axes, blocks, strict=True):
        for panel, (name, plane) in zip(row[[0, 1, 3, 4]], block.maps.items(), strict=True):
            panel.imshow(plane, cmap=COLOURS, interpolation="nearest")
            panel.set_title(f"{name}, up to {plane.max():.2g}")
        row[2].fill_between(range(len(block.gate)), np.sort(block.gate), color="#8a226a")
        row[2].set(title="gate, by channel", ylim=(0, 1), yticks=[0, 0.5, 1])
        row[2].set_box_aspect(view.pixels.shape[0] / view.pixels.shape[1])
        depth = f", block {block.block}" if blocks[-1].block > 1 else ""
        facts = f"{GAMMA} = {block.gamma:+.3f}\nrelative L2 {block.relative_l2:.3f}"
        row[0].set_ylabel(f"level {block.level}{depth}\n{facts}")
    figure.suptitle(f"LGFE in {view.name}. Each map has its own scale.")
    return figure


def write_figures(folder: Path, views: list[Seen], class_name: str, has_truth: bool) -> list[str]:
    with drawing():
        figures = {GRAD_CAM: _grad_cam(views, class_name, has_truth)}
        if any(view.explanation.attention for view in views):
            figures[ATTENTION] = _attention(views)
        for number, view in enumerate(views, 1):
            if view.explanation.enhancements:
                figures[f"lgfe-{number}.png"] = _lgfe(view)
        for name, figure in figures.items():
            figure.savefig(folder / name, dpi=DPI)
    return list(figures)
