"""Advice on the parts of a LAS or LAZ file that PDAL ignores unless it is given an option."""

from pathlib import Path

from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.las import open_las

_GEOTIFF_KEYS = ("LASF_Projection", [34735])


def pdal_advice(path: Path, has_new_dimensions: bool) -> list[str]:
    """Return a sentence for each PDAL option that a user needs to read all of the file at `path`."""
    with naming_file(path), open_las(path) as reader:
        header, advice = reader.header, []
    if has_new_dimensions and header.version.minor < 4 and header.point_format.num_extra_bytes:
        advice.append(
            "Before LAS 1.4, PDAL sees extra dimensions, such as confidence, only with --readers.las.use_eb_vlr=true."
        )
    if header.point_format.id > 5 and not header.global_encoding.wkt and header.vlrs.get_by_id(*_GEOTIFF_KEYS):
        advice.append(
            "In point formats 6 to 10, PDAL sees a CRS of GeoTIFF keys only with --readers.las.srs_vlr_order=geotiff."
        )
    return advice
