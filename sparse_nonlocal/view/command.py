"""What `snl-view` does: from a file, and perhaps a checkpoint, to a page."""

import logging
from pathlib import Path

import numpy as np

from sparse_nonlocal.checkpoint.trained import Trained, open_trained
from sparse_nonlocal.config.commands import ViewConfig
from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.config.reading import reading_settings
from sparse_nonlocal.data.cleaning import to_model
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.scenes import SceneDataset
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES
from sparse_nonlocal.data.frames import read_georeference
from sparse_nonlocal.data.placeholders import valid_rows
from sparse_nonlocal.data.sources.benchmarks import LAYOUTS, Layout
from sparse_nonlocal.data.transforms import upright
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.runtime.custom_models import importing_on
from sparse_nonlocal.view.geometry import geometry_of
from sparse_nonlocal.view.layers import Layer, ValueLayer, code_layer, field_layers
from sparse_nonlocal.view.page import Page, write_page
from sparse_nonlocal.view.results import Results, results_of

log = logging.getLogger(__name__)
FIRST_LAYERS = ("classification", "colour", "height")  # by preference, after any results


def view(config: ViewConfig) -> None:
    """Write the page."""
    source, destination = _paths(config)
    if config.checkpoint:
        with importing_on(config.engine):
            trained = open_trained(Path(config.checkpoint), config, config.data, config.votes)
            settings, cloud = _as_trained(trained, source)
            results = results_of(trained, source, cloud, config.attention_point)
    else:
        settings = reading_settings(config.data)
        layout = LAYOUTS[settings.layout](settings)
        cloud, results = layout.read_whole(source), Results(_labels(layout, source))

    rows, notes = _shown_rows(cloud.points, config.max_points, results.query)
    stated, heights = read_georeference(source, settings), np.full(len(cloud.points), np.nan)
    with naming_file(source):
        projected = stated.project(Cloud(points := cloud.points[rows]))
    heights[rows] = upright(projected, settings.up_axis).points[:, 2]
    layers = results.layers | {"height": ValueLayer(heights)}
    for name, layer in field_layers(cloud.fields, settings, source.suffix.lower() in LAS_SUFFIXES):
        layers[f"{name} (field)" if name in layers else name] = layer
    first = next(name for name in [*results.layers, *FIRST_LAYERS] if name in layers)
    geometry = geometry_of(points, projected.points @ to_model(stated.units, settings, 1.0))
    page = Page(source.name, [*notes, *results.notes], rows, points, geometry, {first: layers[first]} | layers)
    write_page(destination, page, results.query)
    size = destination.stat().st_size / 1e6
    log.info("\n".join([*notes, f"Wrote {destination}, {size:.1f} MB. Open it in a browser."]))


def _paths(config: ViewConfig) -> tuple[Path, Path]:
    source = Path(config.input)
    destination = Path(config.output or f"{source.stem}.html")
    if source.is_dir():
        raise UserError(f"input={source} is a folder, and a page shows one file.")
    if destination.suffix.lower() not in (".html", ".htm") or destination.is_dir():
        raise UserError(f"output={destination} must name a file that ends in .html.")
    if destination.exists() and not config.overwrite:
        raise UserError(f"{destination} exists already. Add overwrite=true, or choose another output=FILE.")
    return source, destination


def _as_trained(trained: Trained, source: Path) -> tuple[SceneSettings, Cloud]:
    """The settings with which the checkpoint reads the file, and the rows that it gets."""
    if isinstance(dataset := trained.dataset, SceneDataset):
        return dataset.settings, dataset.layout.read_whole(source)
    return reading_settings(dataset.settings.model_dump(include={"up_axis", "reproject"})), dataset.steps.read(source)


def _labels(layout: Layout, source: Path) -> dict[str, Layer]:
    files = tuple(file for file in layout.companions(source) if file.exists())
    if not (files or layout.settings.label_field):
        return {}
    codes = layout.read_labelled(source, files)[1]
    return {} if codes is None else {"labels": code_layer(codes, {}, layout.settings)}


def _shown_rows(points: np.ndarray, most: int, query: int | None) -> tuple[np.ndarray, list[str]]:
    """The rows to draw, and sentences about the others. They are shuffled, so that any first part is an even sample."""
    rows, notes = np.flatnonzero(valid_rows(points)), []
    if missing := len(points) - len(rows):
        notes.append(f"{missing:,} rows are not shown, since their coordinates are not finite or are placeholders.")
    if len(rows) > most:
        notes.append(f"The cloud is thinned: a random {most:,} of its {len(rows):,} points are shown.")
    rows = np.random.default_rng(0).permutation(rows)[:most]
    if query is not None and query not in rows:
        rows[0] = query
    return rows, notes
