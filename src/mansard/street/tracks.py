"""Positions from a GPX file: by the time of each photo, or by a waypoint's name."""

import bisect
import logging
from datetime import UTC, datetime, timedelta
from pathlib import Path
from xml.etree import ElementTree

from mansard.errors import MansardError
from mansard.street.metadata import Position, valid_position
from mansard.text import read_text

MAX_BYTES = 256 * 2**20
MAX_GAP_SECONDS = 30 * 60
MAX_OVERHANG_SECONDS = 60
# Hours ahead of UTC at which clocks are kept.
ZONES = sorted([*range(-12, 15), -9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5, 12.75])

log = logging.getLogger(__name__)


class Track:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.waypoints: dict[str, Position] = {}
        text = read_text(path, MAX_BYTES).lstrip()
        if "<!ENTITY" in text:
            raise MansardError(f"{path} defines XML entities, which GPX has none of.")
        try:
            fixes = sorted(self._read(ElementTree.fromstring(text)))
        except (ElementTree.ParseError, ValueError, OverflowError) as error:
            raise MansardError(f"{path} is not a whole GPX file: {error}.") from error
        if not fixes and not self.waypoints:
            raise MansardError(f"{path} has no track point with a time. Export it with its times.")
        self._times, self._places = [time for time, _ in fixes], [place for _, place in fixes]

    def _read(self, root: ElementTree.Element) -> list[tuple[float, Position]]:
        fixes = []
        for element in root.iter():
            kind = element.tag.rpartition("}")[2]
            if kind not in ("trkpt", "wpt"):
                continue
            place = valid_position(float(element.get("lon", "")), float(element.get("lat", "")))
            name, time = (element.findtext(f"{{*}}{tag}", "").strip() for tag in ("name", "time"))
            if place and kind == "wpt" and name:
                self.waypoints[name] = place
            elif place and kind == "trkpt" and time:
                moment = datetime.fromisoformat(time)
                fixes.append((moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), place))
        return fixes

    def at(self, seconds: float) -> Position | None:
        after = bisect.bisect_left(self._times, seconds)
        near = [index for index in (after - 1, after) if 0 <= index < len(self._times)]
        if (
            len(near) == 2
            and (gap := self._times[after] - self._times[after - 1]) <= MAX_GAP_SECONDS
        ):
            part = (seconds - self._times[after - 1]) / gap
            (x0, y0), (x1, y1) = self._places[after - 1 : after + 1]
            east = (x1 - x0 + 180) % 360 - 180
            return Position((x0 + part * east + 180) % 360 - 180, y0 + part * (y1 - y0))
        close = [i for i in near if abs(self._times[i] - seconds) <= MAX_OVERHANG_SECONDS]
        return self._places[close[0]] if close else None

    def place(self, times: dict[str, datetime], utc_offset: float | None) -> dict[str, Position]:
        """`utc_offset` is how many hours the camera's clock is ahead, whatever its files say."""

        def placed(photos: dict[str, datetime], hours: float | None) -> dict[str, Position]:
            def seconds(time: datetime) -> float:
                if hours is None:
                    return time.timestamp()
                return time.replace(tzinfo=UTC).timestamp() - timedelta(hours=hours).total_seconds()

            return {
                image: place for image, time in photos.items() if (place := self.at(seconds(time)))
            }

        if utc_offset is not None:
            return placed(times, utc_offset)
        zoned = placed({image: time for image, time in times.items() if time.tzinfo}, None)
        naive = {image: time for image, time in times.items() if not time.tzinfo}
        fits = {hours: placed(naive, hours) for hours in ZONES}
        most = max(map(len, fits.values()))
        best = [hours for hours in ZONES if len(fits[hours]) == most]
        if most and len(best) > 1:
            raise MansardError(
                f"The photos have no time zone, and fit {self.path} at several: "
                f"{', '.join(f'{hours:+g}' for hours in best)}. Give --utc-offset HOURS."
            )
        if most:
            log.info("The photos fit the track with the camera's clock at UTC%+g.", best[0])
        return zoned | fits[best[0]]
