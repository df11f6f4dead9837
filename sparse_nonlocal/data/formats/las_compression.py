"""Chooses the LAZ library: lazrs, which can use threads, except where only LASzip gives a correct result."""

import io
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import laspy
import laszip
import lazrs
import numpy as np
from laspy import LazBackend

TEXT_ERRORS = "replace"  # A header's text should be ASCII, and often is not.
_ITEMS_AT, _NEWEST_LAZRS_ITEM = 34, 3
_threaded_process: int | None = None


@contextmanager
def laz_on_threads(threads: int) -> Iterator[None]:
    """Let lazrs use `threads` threads within the block, and only in this process.

    Threads are off by default because they do not survive a fork, so a child process would hang.
    """
    global _threaded_process
    os.environ.setdefault("RAYON_NUM_THREADS", str(threads))
    _threaded_process = os.getpid() if threads > 1 else None
    try:
        yield
    finally:
        _threaded_process = None


def _has_threads() -> bool:
    return _threaded_process == os.getpid()


def reading_backend(settings: bytes, allow_threads: bool) -> LazBackend:
    """Choose the decompressor for a file whose LASzip record is `settings`.

    lazrs lacks version 4 of the record's items, which LASzip uses for LAS 1.5.
    """
    items = settings[_ITEMS_AT : _ITEMS_AT + 6 * struct.unpack_from("<H", settings, _ITEMS_AT - 2)[0]]
    if any(version > _NEWEST_LAZRS_ITEM for (version,) in struct.iter_unpack("<4xH", items)):
        return LazBackend.Laszip
    return LazBackend.LazrsParallel if allow_threads and _has_threads() else LazBackend.Lazrs


@contextmanager
def point_writer(file: IO[bytes], header: laspy.LasHeader, compress: bool) -> Iterator[Callable[[Any], Any]]:
    """Start a LAS or LAZ file, and yield a function that writes the bytes of some points into it.

    If `compress`, `header` gains LASzip's record. Files with waveforms go through LASzip, because lazrs 0.8 marks the
    waveform fields of point formats 4 and 5 with a version that LASzip refuses, and corrupts those of formats 9 and 10
    if the scanner has several channels.
    """
    if not compress:
        header.write_to(file, encoding_errors=TEXT_ERRORS)
        yield file.write
        return
    compressor = _laszip if header.point_format.has_waveform_packet else _lazrs
    try:
        yield from compressor(file, header)
    except (lazrs.LazrsError, laszip.LaszipError) as error:  # Both wrap the OSError of a full disk in their own.
        raise OSError(None, str(error)) from error


def _lazrs(file: IO[bytes], header: laspy.LasHeader) -> Iterator[Callable[[np.ndarray], Any]]:
    settings = lazrs.LazVlr.new_for_compression(header.point_format.id, header.point_format.num_extra_bytes)
    header.vlrs.append(laspy.vlrs.known.LasZipVlr(settings.record_data()))
    header.are_points_compressed = True
    header.write_to(file, encoding_errors=TEXT_ERRORS)
    compressor = (lazrs.ParLasZipCompressor if _has_threads() else lazrs.LasZipCompressor)(file, settings)
    yield compressor.compress_many
    compressor.done()


def _laszip(file: IO[bytes], header: laspy.LasHeader) -> Iterator[Callable[[np.ndarray], Any]]:
    header.write_to(uncompressed := io.BytesIO(), encoding_errors=TEXT_ERRORS)
    compressor = laszip.LasZipper(file, uncompressed.getvalue())
    yield compressor.compress
    compressor.done()
    file.seek(0)
    written = laspy.LasHeader.read_from(file)
    header.vlrs.extend(written.vlrs.get("LasZipVlr"))
    header.are_points_compressed, header.offset_to_point_data = True, written.offset_to_point_data
