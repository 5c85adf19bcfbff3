"""`mansard demo`."""

from dataclasses import dataclass
from pathlib import Path

from mansard.aerial.synthetic import make_suburb
from mansard.api.arguments import AnyPath, as_path
from mansard.api.footprints import Footprints, footprints
from mansard.api.survey import MASKS, Survey, survey
from mansard.imagery.staging import (
    refuse_to_replace,
    refuse_to_replace_folder,
    staged,
    staged_folder,
    writing,
)
from mansard.report.overlay import overlay_png, survey_png
from mansard.runtimes.loading import Device, open_model
from mansard.street.synthetic import write_street


@dataclass(frozen=True)
class Demo:
    scene: Path
    planted: int
    footprints: Footprints
    picture: Path
    survey: Survey
    survey_picture: Path


def demo(
    output: AnyPath = "mansard-demo", *, device: Device = "auto", overwrite: bool = False
) -> Demo:
    """Find the buildings of a synthetic suburb, and survey a synthetic street. Needs no network."""
    names = ("synthetic-scene.tif", "footprints.gpkg", "footprints.png", "survey.png")
    scene, layer, picture, street_picture = paths = [as_path(output) / name for name in names]
    for path in paths:
        refuse_to_replace(path, overwrite)
    photos, site = as_path(output) / "synthetic-street", as_path(output) / "survey"
    refuse_to_replace_folder(as_path(output), overwrite, (photos.name, site.name))

    suburb = make_suburb()
    with staged(scene) as draft, writing(scene):
        suburb.save(draft)
    found = footprints(scene, layer, device=device, overwrite=overwrite)
    caption = f"Synthetic scene with {suburb.count} buildings. Mansard outlined {found.count}."
    with staged(picture) as draft, writing(picture):
        draft.write_bytes(overlay_png(scene, layer, caption))

    with staged_folder(photos) as draft, writing(photos):
        write_street(draft)
    surveyed = survey(photos, site, device=device, overwrite=overwrite)
    point = surveyed.viewpoints[len(surveyed.viewpoints) // 2]
    shown = photos / point.image, site / MASKS / f"{point.name}.png"
    with staged(street_picture) as draft, writing(street_picture):
        draft.write_bytes(survey_png(*shown, point.shares, open_model("street").card.classes))
    return Demo(scene, suburb.count, found, picture, surveyed, street_picture)
