"""The programs that users open our files with: LASzip and PDAL."""

import csv
import ctypes
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import laspy
import laszip
import numpy as np
import pyproj
import pytest


def laszip_read(path):
    """LASzip decodes the points of a LAZ, and must accept the header of a LAS."""
    with path.open("rb") as file:
        laszip.LasUnZipper(file).close()
    return laspy.read(path, laz_backend=laspy.LazBackend.Laszip)


def write_in_compatibility_mode(source, destination):
    """Through LASzip's C interface, since its Python one cannot ask for this mode."""
    library = ctypes.CDLL(laszip.laszip_core.__file__)
    if not hasattr(library, "laszip_request_compatibility_mode"):
        pytest.skip("this build of laszip hides its C interface")

    def call(name, *arguments):
        assert getattr(library, f"laszip_{name}")(*arguments) == 0, name

    reader, writer, header, point = (ctypes.c_void_p() for _ in range(4))
    call("create", ctypes.byref(reader))
    call("create", ctypes.byref(writer))
    call("open_reader", reader, bytes(source), ctypes.byref(ctypes.c_int()))
    call("get_header_pointer", reader, ctypes.byref(header))
    call("get_point_pointer", reader, ctypes.byref(point))
    call("set_header", writer, header)
    call("request_compatibility_mode", writer, 1)
    call("open_writer", writer, bytes(destination), destination.suffix == ".laz")
    for _ in range(len(laspy.read(source))):
        call("read_point", reader)
        call("set_point", writer, point)
        call("write_point", writer)
    call("close_writer", writer)
    call("close_reader", reader)
    return destination


def pdal(*words):
    folders = os.pathsep.join([str(Path(sys.prefix, "pdal", "bin")), os.environ.get("PATH", "")])
    if not (program := shutil.which("pdal", path=folders)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PDAL is not installed: run scripts/install-pdal")
    result = subprocess.run([program, *map(str, words)], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


def pdal_read(path, *options):
    """Each dimension by PDAL's name for it, and the CRS or None."""
    table, notes = (path.with_name(f".pdal.{suffix}") for suffix in ("csv", "json"))
    pdal("translate", path, table, "--metadata", notes, "--writers.text.precision=6", *options)
    names, *rows = csv.reader(table.read_text().splitlines())
    stages = json.loads(notes.read_text(errors="replace"))["stages"]
    wkt = next(stage.get("comp_spatialreference") for name, stage in stages.items() if name.startswith("readers."))
    columns = np.array(rows, float).reshape(-1, len(names)).T
    return dict(zip(names, columns, strict=True)), pyproj.CRS(wkt) if wkt else None
