from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from panoramas import save_panorama
from test_parsers import seeded

from mansard import MansardError
from mansard.street.position_tables import read_rows
from mansard.street.tracks import Track


def gpx(*points, waypoint=""):
    fixes = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><time>2026-06-01T{time}Z</time></trkpt>'
        for time, lat, lon in points
    )
    namespace = "http://www.topografix.com/GPX/1/1"
    track = f"<trk><trkseg>{fixes}</trkseg></trk>"
    return f'<?xml version="1.0"?><gpx xmlns="{namespace}">{waypoint}{track}</gpx>'


WALK = gpx(("10:00:00", 50, 8), ("10:04:00", 50.004, 8.002))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("image,latitude,longitude\né.jpg,-33.5,-70.25\n", "utf-8"),
        ("sep=;\r\nMy walk\r\n\r\nLon;Lat;File name;\r\n-70,25;-33,5;é.JPG;\r\n;;;\r\n", "cp1252"),
        ("Photo\tLatitude (°)\tLongitude (°)\né\t33°30'00\"S\t70° 15.0\u2032 W\n", "utf-16"),
        ('SourceFile,GPSLatitude,GPSLongitude\nC:\\walk\\é.jpg,"\u221233,5",70.25W\n', "utf-8-sig"),
    ],
)
def test_a_table_as_spreadsheets_save_it_outranks_exif(tmp_path, survey, text, encoding):
    photo = save_panorama(tmp_path / "é.jpg", gps=(1, 1))
    (tmp_path / "where.csv").write_bytes(text.encode(encoding))
    assert survey(photo, positions=tmp_path / "where.csv").viewpoints[0].position == (-70.25, -33.5)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("x/a.jpg,6651411,500000", "line 2.*no latitude and longitude"),
        ("x/a.jpg,50,5,8,25", "line 2.*decimal comma"),
        ("x/a.jpg,8E,50N", "line 2.*'8E'"),
        ("x/a.jpg,50,", "only one"),
        ("a.jpg,50,8", "could be x/a.jpg or y/a.jpg"),
        ("x/a.jpg,50,8\nx/a,51,8", "two positions"),
        ("b.jpg,50,8", "none of the photos"),
    ],
)
def test_a_fault_in_a_table_is_named(tmp_path, survey, rows, cause):
    for folder in "xy":
        save_panorama(tmp_path / folder / "a.jpg")
    (tmp_path / "where.csv").write_text(f"image,lat,lon\n{rows}")
    with pytest.raises(MansardError, match=rf"where\.csv.*{cause}"):
        survey(tmp_path, positions=tmp_path / "where.csv")


@pytest.mark.parametrize(
    ("taken", "zone", "offset"),
    [("12:01:00", "+02:00", None), ("15:31:00", None, None), ("12:04:00", "+01:00", 2.05)],
)
def test_a_track_places_a_photo_by_its_time(tmp_path, survey, taken, zone, offset):
    save_panorama(tmp_path / "a.jpg", taken=f"2026:06:01 {taken}", zone=zone)
    save_panorama(tmp_path / "b.jpg", taken="2026:07:01 12:00:00")
    (tmp_path / "walk.gpx").write_text(WALK)
    on, off = survey(tmp_path, positions=tmp_path / "walk.gpx", utc_offset=offset).viewpoints
    assert on.position == pytest.approx((8.0005, 50.001), abs=1e-7)
    assert off.position is None


def test_a_time_that_fits_several_zones_asks_for_one(tmp_path):
    (tmp_path / "day.gpx").write_text(
        gpx(("10:00:00", 50, 8), ("10:05:00", 50, 8), ("11:02:00", 51, 8))
    )
    with pytest.raises(MansardError, match=r"\+1, \+2.*--utc-offset"):
        Track(tmp_path / "day.gpx").place({"a": datetime(2026, 6, 1, 12, 2)}, None)


def test_a_waypoint_places_the_photo_of_its_name(tmp_path, survey):
    (tmp_path / "a.gpx").write_text(gpx(waypoint='<wpt lat="1.5" lon="-2"><name>a</name></wpt>'))
    result = survey(save_panorama(tmp_path / "a.jpg"), positions=tmp_path / "a.gpx")
    assert result.viewpoints[0].position == (-2, 1.5)


@pytest.mark.parametrize(
    ("read", "sound"),
    [(Track, WALK), (read_rows, "image,lat,lon,heading\na.jpg,50°1'2\"N,8.5,90\n")],
)
@seeded
@given(start=st.floats(0, 1), lost=st.integers(0, 30), junk=st.text(max_size=6))
def test_any_damage_gives_a_result_or_names_the_file(
    tmp_path_factory, read, sound, start, lost, junk
):
    path, at = tmp_path_factory.getbasetemp() / "where.txt", int(start * len(sound))
    path.write_text(sound[:at] + junk + sound[at + lost :], encoding="utf-8")
    try:
        read(path)
    except MansardError as refusal:
        assert "where.txt" in str(refusal)
