"""Augmentation that makes one survey's imagery look like other light and other sensors."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Image = NDArray[Any]
"""RGB (H, W, 3), uint8."""
Paint = NDArray[np.float64]
"""An affine map of colours (3, 4)."""

LUMA = np.array([0.299, 0.587, 0.114])
TERRACOTTA = np.array([1.3, 0.8, 0.62])
SAND = np.array([1.12, 1, 0.82])
GREY_CHANCE = 0.15
ROOF_CHANCE = 0.3
GROUND_CHANCE = 0.15


def _factor(random: Generator, most: float, size: int | None = None) -> Any:
    """A multiplier between 1/`most` and `most`, as likely to halve as to double."""
    return most ** random.uniform(-1, 1, size)


def recolour(image: Image, built: NDArray[np.bool_] | None, random: Generator) -> Image:
    """Other roofs, ground, hue, saturation, exposure and haze. Some go grey, like a pan band."""
    if built is not None and random.random() < ROOF_CHANCE:
        image = _repaint(image, built, _roof_paint(random), random)
    if built is not None and random.random() < GROUND_CHANCE:
        image = _repaint(image, ~built, _dry_ground_paint(random), random)

    if random.random() < GREY_CHANCE:
        # A panchromatic band sees near-infrared, in which leaves are bright.
        mix = np.tile(LUMA + random.uniform(0, 1) * np.array([-0.6, 1.2, -0.6]), (3, 1))
        cast, tint = np.ones(3), np.ones(3)
    else:
        hue = cv2.Rodrigues(np.ones(3) / np.sqrt(3) * random.normal(0, 0.3))[0]
        saturation = _factor(random, 2)
        mix = (saturation * np.eye(3) + (1 - saturation) * LUMA) @ hue
        cast, tint = _factor(random, 1.12, 3), _factor(random, 1.12, 3)
    levels = np.linspace(0, 1, 256)[:, None] ** (_factor(random, 1.6) * tint)
    haze = random.uniform(-0.13, 0.22)
    levels = (haze + levels * (1 - haze)) * _factor(random, 1.45) * cast
    table = np.rint(levels.clip(0, 1) * 255).astype(np.uint8)
    return cv2.LUT(cv2.transform(image, mix), table[None])


def _roof_paint(random: Generator) -> Paint:
    """White, dark or clay red."""
    gain = _factor(random, 1.3 if random.random() < 0.5 else 1, 3)
    kind = random.choice(["pale", "dark", "tiled"], p=[0.45, 0.25, 0.3])
    if kind == "pale":
        gain, lift = gain * random.uniform(0.7, 1.6), np.full(3, random.uniform(0, 110))
    elif kind == "dark":
        gain, lift = gain * random.uniform(0.3, 0.7), np.full(3, random.uniform(0, 20))
    else:
        clay = TERRACOTTA ** random.uniform(0.4, 1.2) * np.sqrt(gain)
        gain, lift = clay * random.uniform(0.6, 1), clay * random.uniform(0, 60)
    return np.column_stack([np.diag(gain), lift])


def _dry_ground_paint(random: Generator) -> Paint:
    """Pale soil or concrete, so that a roof is not known by being brighter than its yard."""
    sand, greyness = SAND ** random.uniform(0, 2), random.random()
    mix = ((1 - greyness) * np.eye(3) + greyness * LUMA) * random.uniform(0.7, 1.5)
    return np.column_stack([sand[:, None] * mix, sand * random.uniform(0, 70)])


def _repaint(image: Image, where: NDArray[np.bool_], paint: Paint, random: Generator) -> Image:
    """In some districts only, and keeping the texture."""
    districts = cv2.resize(
        random.integers(0, 2, (4, 4), np.uint8), where.shape[::-1], interpolation=cv2.INTER_NEAREST
    )
    # Feathered, so that the paint does not give the label's outline away.
    cover = cv2.blur(np.logical_and(districts, where).astype(np.float32), (3, 3))
    return cv2.blendLinear(cv2.transform(image, paint), image, cover, 1 - cover)


def shade(image: Image, random: Generator) -> Image:
    """Patches of shadow, lit by the blue sky alone, as trees, towers and clouds cast them."""
    cells = random.integers(3, 24, 2)
    field = cv2.resize(
        random.standard_normal(cells, np.float32), image.shape[1::-1], interpolation=cv2.INTER_CUBIC
    )
    cover = ((field - random.uniform(0.2, 1.2)) * random.uniform(2, 30)).clip(0, 1)
    light = random.uniform(0.3, 0.75) ** (1 + random.uniform(0, 0.25) * np.array([1, 0, -1]))
    return cv2.blendLinear(cv2.transform(image, np.diag(light)), image, cover, 1 - cover)


def grass(size: int, random: Generator) -> Image:
    """A generated lawn, with tufts of several sizes and drier patches."""

    def noise(cell: float) -> Any:
        cells = [round(size / (cell * stretch)) + 2 for stretch in (random.uniform(0.5, 1.2), 1)]
        coarse = random.standard_normal(cells, np.float32)
        return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)[..., None]

    grain = random.uniform(1, 3)
    light = sum(noise(grain * 2.5**octave) * random.uniform(0.03, 0.2) for octave in range(4))
    dryness = (noise(25 * grain) + noise(4 * grain)) * random.uniform(0, 0.09)
    colour = np.array([random.uniform(0.65, 1), 1, random.uniform(0.15, 0.55)])
    colour = (colour + dryness * np.array([1, 0.2, 0.4])) * random.uniform(40, 140)
    return np.asarray((colour * np.exp(light)).clip(0, 255), np.uint8)


def change_optics(image: Image, random: Generator) -> Image:
    """Softer or sharper, sometimes noisy, sometimes compressed."""
    soft = cv2.GaussianBlur(image, (0, 0), random.uniform(0.5, 1.2))
    sharpening = random.uniform(0.3, 1.5)
    if random.random() < 0.5:
        image = soft
    else:
        image = cv2.addWeighted(image, 1 + sharpening, soft, -sharpening, 0)
    if random.random() < 0.3:
        noise = random.integers(0, 256, image.shape, np.uint8)
        strength = random.uniform(0.02, 0.1)
        image = cv2.addWeighted(image, 1, noise, strength, -127.5 * strength)
    if random.random() < 0.25:
        quality = (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 90)))
        image = np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR))
    return image
