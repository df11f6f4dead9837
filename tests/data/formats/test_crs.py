import re
import struct

import laspy
import pyproj
import pytest
from laspy.vlrs.vlrlist import VLRList

from sparse_nonlocal.data.formats.crs import stated_crs
from sparse_nonlocal.errors import BadFileError

FOOT, US_FOOT = 0.3048, 1200 / 3937
BOUND = "+proj=utm +zone=10 +ellps=GRS80 +towgs84=1,2,3 +units=ft"


def wkt(crs, version="WKT1_GDAL"):
    return laspy.VLR("LASF_Projection", 2112, "", pyproj.CRS(crs).to_wkt(version).encode() + b"\0")


def geotiff(keys):
    """A float is stored among the doubles, as GeoTIFF has it."""
    doubles = [value for value in keys.values() if isinstance(value, float)]
    entries = [(key, 34736, 1, 0) if value in doubles else (key, 0, 1, value) for key, value in keys.items()]
    directory = b"".join(struct.pack("<4H", *entry) for entry in [(1, 1, 0, len(keys)), *entries])
    contents = {34735: directory, 34736: struct.pack(f"<{len(doubles)}d", *doubles)}
    return [laspy.VLR("LASF_Projection", number, "", content) for number, content in contents.items()]


@pytest.fixture
def units(tmp_path):
    def units(vlrs, evlrs=(), is_wkt=False):
        header = laspy.LasHeader(point_format=3, version="1.4")
        header.vlrs += vlrs
        header.evlrs = VLRList(evlrs)
        header.global_encoding.wkt = is_wkt
        laspy.LasData(header).write(tmp_path / "a.las")
        return tuple(stated_crs(tmp_path / "a.las").units)

    return units


@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
@pytest.mark.parametrize(
    ("crs", "expected"),
    [
        ("EPSG:2154", (1, None)),
        ("EPSG:2992", (FOOT, None)),
        ("EPSG:2991+6360", (1, US_FOOT)),
        ("EPSG:2263+5703", (US_FOOT, 1)),
        ("EPSG:4326", (None, None)),
        ("EPSG:4269+6360", (None, US_FOOT)),
        ("EPSG:26910+6357", (1, -1)),  # Depths.
        (BOUND, (FOOT, None)),
        (BOUND + " +geoidgrids=geoid.gtx +vunits=us-ft", (FOOT, US_FOOT)),
    ],
)
def test_wkt(units, crs, expected, version):
    assert units([wkt(crs, version)], is_wkt=True) == pytest.approx(expected, abs=1e-9)
    assert units([], [wkt(crs, version)]) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({3072: 2263}, (US_FOOT, None)),
        ({3072: 26910, 3076: 9002}, (FOOT, None)),
        ({3072: 32767, 3076: 9003}, (US_FOOT, None)),
        ({3072: 32767, 3076: 32767, 3077: 0.25}, (0.25, None)),
        ({3072: 32767}, (None, None)),
        ({3072: 26910, 4096: 6360}, (1, US_FOOT)),
        ({3072: 26910, 4096: 5703, 4099: 9002}, (1, FOOT)),
        ({3072: 1234, 4096: 5103}, (None, None)),
        ({1024: 2, 2048: 4326, 3076: 9001, 4099: 9001}, (None, 1)),
        ({3076: 9102}, (None, None)),  # Degrees.
    ],
)
def test_geotiff_keys(units, keys, expected):
    assert units(geotiff(keys)) == pytest.approx(expected, abs=1e-9)


def test_the_flag_decides_between_wkt_and_keys(units):
    both = [wkt("EPSG:2154"), *geotiff({3076: 9002, 4099: 9002})]
    assert (units(both, is_wkt=True), units(both)) == ((1, None), (FOOT, FOOT))


@pytest.mark.parametrize(("number", "content"), [(2112, b""), (2112, b'PROJCS["\xe9'), (34735, b"\1\0\1")])
def test_a_broken_crs_states_nothing(units, number, content):
    assert units([laspy.VLR("LASF_Projection", number, "", content)]) == (None, None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("crs", "expected"), [("EPSG:2263", (US_FOOT, None)), ("EPSG:2991+6360", (1, US_FOOT)), ("EPSG:2154", (1, None))]
)
@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
def test_a_stray_missing_or_misplaced_bracket_gives_the_unit_or_a_refusal(units, crs, expected, version):
    text, outcomes = pyproj.CRS(crs).to_wkt(version), set()
    for at in (bracket.start() for bracket in re.finditer(r"[][]", text)):
        missing, stray = text[:at] + text[at + 1 :], text[:at] + text[at] + text[at:]
        for broken in (missing, stray, missing + "]", stray[:-1]):
            try:
                found = units([laspy.VLR("LASF_Projection", 2112, "", broken.encode())])
                outcomes.add("right" if found == pytest.approx(expected) else broken)
            except BadFileError as error:
                outcomes.add("refused" if "broken WKT" in str(error) and "data.unit" in str(error) else str(error))
    assert outcomes == {"right", "refused"}


@pytest.mark.parametrize("number", [r"0\.3048\d*", r"\d+\.\d+"])
def test_a_wkt_with_decimal_commas_is_refused(units, number):
    text = re.sub(number, lambda found: found[0].replace(".", ","), pyproj.CRS(2263).to_wkt("WKT1_GDAL"))
    with pytest.raises(BadFileError, match="broken WKT"):
        units([laspy.VLR("LASF_Projection", 2112, "", text.encode())])


def test_keys_stand_in_for_a_broken_wkt(units):
    broken = laspy.VLR("LASF_Projection", 2112, "", wkt("EPSG:2263").record_data[:-2])
    assert units([broken, *geotiff({3072: 2263})], is_wkt=True) == pytest.approx((US_FOOT, None))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("simple.copc.laz", (1, US_FOOT)),
        ("1_4_w_evlr.laz", (US_FOOT, US_FOOT)),
        ("simple.las", (None, None)),
        ("autzen-utm.pcd", (None, None)),
    ],
)
def test_files_from_other_tools(shared_data, name, expected):
    assert tuple(stated_crs(shared_data / "formats" / name).units) == pytest.approx(expected, abs=1e-9)


def test_a_damaged_file_is_named(write, refusal):
    assert "damaged" in refusal(write("a.las", "not a tile"), stated_crs)
