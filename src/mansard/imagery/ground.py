"""How large a raster's pixels are on the ground."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from mansard.errors import MansardError
from mansard.imagery.photo import Photo
from mansard.imagery.raster import Raster

MAX_SHEAR_DEGREES = 5
MAX_SCALE_SPREAD = 1.2
FINEST_METRES = 0.001


def check_gsd(gsd: float | None) -> None:
    if gsd is not None and not FINEST_METRES <= gsd < np.inf:
        raise MansardError(f"--gsd {gsd:g} is no pixel size. Give metres, such as --gsd 0.3.")


class Ground:
    """True ground metres, whatever the CRS's units and distortion.

    `gsd` gives the pixel size of a raster that has no CRS, and is otherwise unused.
    """

    def __init__(self, raster: Raster | Photo, gsd: float | None = None) -> None:
        self._path, self._transform = raster.path, raster.transform
        self.georeferenced = bool(raster.crs) and not raster.transform.is_identity
        self._to_degrees: Transformer | None = None
        check_gsd(gsd)
        if self._transform.is_degenerate:
            raise MansardError(f"{self._path} has pixels of no size. Put its georeference right.")

        if raster.crs and self.georeferenced:
            self._use_crs(CRS.from_wkt(raster.crs.to_wkt()))
        elif gsd is not None:
            self._metres_per_unit = gsd / abs(self._transform.determinant) ** 0.5
        elif raster.has_control_points:
            raise MansardError(
                f"{self._path} is placed by control points or RPCs only. Warp it to a grid with "
                "gdalwarp, or give --gsd METRES for results in pixel coordinates."
            )
        else:
            lack = (
                "georeference" if self._transform.is_identity else "CRS, so its units are unknown"
            )
            raise MansardError(f"{self._path} has no {lack}. Give its pixel size: --gsd METRES.")
        self.pixel_size = self._even_pixel_size(*raster.shape)
        """Metres down and across a pixel at the raster's centre."""

    @property
    def on_earth(self) -> bool:
        """False for pixel coordinates, and for a site's own grid."""
        return self._to_degrees is not None

    def _use_crs(self, crs: CRS) -> None:
        geodetic, geod = crs.geodetic_crs, crs.get_geod()
        if geodetic is None or geod is None:
            self._metres_per_unit = crs.axis_info[0].unit_conversion_factor
            return
        try:
            self._to_degrees = Transformer.from_crs(crs, geodetic, always_xy=True)
        except ProjError as error:
            raise MansardError(
                f"{self._path} has a CRS that cannot be inverted. Warp it to UTM with gdalwarp."
            ) from error
        # Some French systems count in grads.
        self._degrees_per_unit = np.degrees(geodetic.axis_info[0].unit_conversion_factor)
        self._geod = geod

    def _steps(self, columns: ArrayLike, rows: ArrayLike) -> NDArray[np.complex128]:
        """One pixel down and one across from each point, as ground vectors: (2, points)."""
        column = np.asarray(columns) + np.array([[0], [0], [1]])
        row = np.asarray(rows) + np.array([[0], [1], [0]])
        a, b, c, d, e, f = self._transform[:6]
        x, y = a * column + b * row + c, d * column + e * row + f
        if self._to_degrees is None:
            points = (x + 1j * y) * self._metres_per_unit
            return np.asarray(points[1:] - points[0])
        longitude, latitude = np.multiply(self._to_degrees.transform(x, y), self._degrees_per_unit)
        azimuth, _, metres = self._geod.inv(
            longitude[[0, 0]], latitude[[0, 0]], longitude[1:], latitude[1:]
        )
        return np.asarray(metres * np.exp(1j * np.radians(azimuth)))

    def _even_pixel_size(self, height: int, width: int) -> tuple[float, float]:
        right, bottom = width - 1, height - 1
        steps = self._steps([right / 2, 0, right, 0, right], [bottom / 2, 0, 0, bottom, bottom])
        sizes = np.abs(steps)
        if not (np.isfinite(sizes) & (sizes >= FINEST_METRES)).all():
            raise MansardError(
                f"The coordinates of {self._path} do not fit its CRS. Assign the right CRS."
            )
        shear = np.abs(np.abs(np.angle(steps[0] / steps[1], deg=True)) - 90).max()
        if shear > MAX_SHEAR_DEGREES:
            raise MansardError(
                f"The pixels of {self._path} are skewed by {shear:.0f}° on the ground. "
                "Warp it to UTM with gdalwarp."
            )
        spread = (sizes.max(axis=1) / sizes.min(axis=1)).max()
        if spread > MAX_SCALE_SPREAD:
            raise MansardError(
                f"The pixels of {self._path} (about {sizes[:, 0].max():.3g} m) vary in size by "
                f"{spread - 1:.0%} across it. Cut it into parts, or warp it to UTM with gdalwarp."
            )
        return float(sizes[0, 0]), float(sizes[1, 0])

    def pixel_areas(self, columns: ArrayLike, rows: ArrayLike) -> NDArray[np.float64]:
        """Square metres in a pixel at each point."""
        down, across = self._steps(columns, rows)
        return np.asarray(np.abs((down.conj() * across).imag))
