"""Generated panoramas in four plain colours, which the `primaries` model reads exactly."""

import numpy as np
from labels import save
from PIL import Image

NAMES = ["building", "vegetation", "sky", "car"]
COLOURS = np.uint8([(220, 30, 30), (30, 220, 30), (30, 30, 220), (30, 30, 30)])
BUILDING, VEGETATION, SKY, CAR = range(4)


def angles(width=1024, pitch=0, roll=0):
    """Each pixel's bearing and elevation in the world, for a camera posed by GPano's angles."""
    longitude, latitude = np.radians(
        np.meshgrid(
            (np.arange(width) + 0.5) * 360 / width - 180,
            90 - (np.arange(width // 2) + 0.5) * 360 / width,
        )
    )
    x, y, z = (
        np.cos(latitude) * np.sin(longitude),
        np.cos(latitude) * np.cos(longitude),
        np.sin(latitude),
    )
    p, r = np.radians([pitch, roll])
    # Rolled, the camera's right side dips. Pitched, its front rises.
    x, z = x * np.cos(r) + z * np.sin(r), z * np.cos(r) - x * np.sin(r)
    y, z = y * np.cos(p) - z * np.sin(p), z * np.cos(p) + y * np.sin(p)
    return np.degrees(np.arctan2(x, y)), np.degrees(np.arcsin(z.clip(-1, 1)))


def street(width=1024, **pose):
    """Sky above 30°, a quarter-turn of building across the seam, and a car below -50°."""
    bearing, elevation = angles(width, **pose)
    kinds = [elevation > 30, elevation < -50, (np.abs(bearing) > 135) & (elevation > 0)]
    return np.select(kinds, [SKY, CAR, BUILDING], VEGETATION).astype("uint8")


def band(low, high):
    return np.sin(np.radians(high)) - np.sin(np.radians(low))


STREET_SHARES = np.array(
    [band(0, 30) / 4, band(-45, 30) - band(0, 30) / 4, band(30, 90), 0]
) / band(-45, 90)


def save_panorama(path, ids=None, gps=None, taken=None, zone=None, **gpano):
    exif = Image.Exif()
    if gps:
        latitude, longitude = gps
        exif[0x8825] = {
            1: "NS"[latitude < 0],
            2: (int(abs(latitude)), abs(latitude) % 1 * 60, 0),
            3: "EW"[longitude < 0],
            4: (int(abs(longitude)), abs(longitude) % 1 * 60, 0),
        }
    if taken:
        exif[0x8769] = {0x9003: taken} | ({0x9011: zone} if zone else {})
    xmp = " ".join(f'GPano:{name}="{value}"' for name, value in gpano.items())
    pixels = COLOURS[street(256) if ids is None else ids]
    return save(
        path, pixels, exif=exif, xmp=f"<rdf:Description {xmp}/>".encode(), quality=98, subsampling=0
    )
