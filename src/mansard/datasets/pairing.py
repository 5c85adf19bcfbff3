"""Matching images with their masks."""

from pathlib import Path

from mansard.errors import MansardError
from mansard.imagery.gdal import open_raster_file

SUFFIXES = {".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".bmp"}
MAX_SHIFT_PX = 0.5


def rasters_by_stem(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise MansardError(f"{folder} is not a folder.")
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
            if path.stem in found:
                raise MansardError(f"{path} and {found[path.stem].name} share a name. Rename one.")
            found[path.stem] = path
    return found


def _check_same_grid(image_path: Path, mask_path: Path) -> None:
    with open_raster_file(image_path) as image, open_raster_file(mask_path) as mask:
        if image.shape != mask.shape:
            raise MansardError(
                f"{mask_path} is {mask.width} × {mask.height} px, but {image_path.name} is "
                f"{image.width} × {image.height}. Save the mask on the image's grid."
            )
        if image.transform.is_identity or mask.transform.is_identity:
            return
        to_image = ~image.transform @ mask.transform
        for corner in ((0, 0), (mask.width, mask.height)):
            if abs(complex(*to_image @ corner) - complex(*corner)) > MAX_SHIFT_PX:
                raise MansardError(
                    f"{mask_path} lies on other ground than {image_path.name}. "
                    "Save the mask on the image's grid."
                )


def masks_for(images: list[Path], folder: Path) -> list[Path]:
    """Each image's mask in `folder`: the file of the same name, on the same grid."""
    masks = rasters_by_stem(folder)
    for image in images:
        if image.stem not in masks:
            raise MansardError(f"{image} has no mask of the same name in {folder}. Add one.")
        _check_same_grid(image, masks[image.stem])
    return [masks[image.stem] for image in images]
