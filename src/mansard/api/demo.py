"""`mansard demo`."""

from dataclasses import dataclass
from pathlib import Path

from mansard.aerial.synthetic import make_suburb
from mansard.api.arguments import AnyPath, as_path
from mansard.api.footprints import Footprints, footprints
from mansard.imagery.staging import refuse_to_replace, staged, writing
from mansard.report.overlay import overlay_png
from mansard.runtimes.loading import Device


@dataclass(frozen=True)
class Demo:
    scene: Path
    planted: int
    footprints: Footprints
    picture: Path


def demo(
    output: AnyPath = "mansard-demo", *, device: Device = "auto", overwrite: bool = False
) -> Demo:
    """Generate a synthetic suburb, find its buildings, and draw them. Needs no network."""
    names = ("synthetic-scene.tif", "footprints.gpkg", "footprints.png")
    scene, layer, picture = paths = [as_path(output) / name for name in names]
    for path in paths:
        refuse_to_replace(path, overwrite)

    suburb = make_suburb()
    with staged(scene) as draft, writing(scene):
        suburb.save(draft)
    found = footprints(scene, layer, device=device, overwrite=overwrite)
    caption = f"Synthetic scene with {suburb.count} buildings. Mansard outlined {found.count}."
    with staged(picture) as draft, writing(picture):
        draft.write_bytes(overlay_png(scene, layer, caption))
    return Demo(scene, suburb.count, found, picture)
