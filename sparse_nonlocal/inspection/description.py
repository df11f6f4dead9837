"""The text that `snl-inspect` prints."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median

import numpy as np
import pyproj
from tqdm import tqdm

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data import asprs
from sparse_nonlocal.data.auto import Situation, choice_lines, geometry
from sparse_nonlocal.data.auto.fields import code_counts, is_las_classification, likely_label_fields
from sparse_nonlocal.data.auto.sampling import FileSample
from sparse_nonlocal.data.auto.scenes import model_unit
from sparse_nonlocal.data.auto.situation import rounded
from sparse_nonlocal.data.drift.geometry import unit_name
from sparse_nonlocal.data.formats.columns import is_numeric
from sparse_nonlocal.data.formats.crs import StatedCrs
from sparse_nonlocal.data.sources.catalog import SPLITS
from sparse_nonlocal.errors import in_words
from sparse_nonlocal.inspection.contents import Contents

MAX_ROWS = 50  # of a table
MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".off", ".stl")


def description(name: str, situation: Situation, contents: Contents, problems: list[str], has_settings: bool) -> str:
    """The whole text, in sections."""
    sections = {
        name: _table(_overview(situation, contents), right=()),
        "Fields": _fields(contents.files),
        **_labels(situation, contents.files),
        "Problems": [line for problem in problems for line in f"- {problem}".splitlines()] or ["None was found."],
        "Settings that snl-train would choose": choice_lines(situation.choices) if has_settings else [],
    }
    return "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)


def printable(text: str) -> str:
    """Escape the control characters in names from the files, which a terminal would obey."""
    return "".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in text)


def _overview(situation: Situation, contents: Contents) -> Iterator[list[str]]:
    settings, catalog, outlines = situation.config.data, situation.catalog, list(contents.outlines.values())
    kind = "scenes, for a class at each point" if settings.kind == "scenes" else "objects, for one class each"
    yield ["Layout", f"data={settings.name}: {kind}"]
    splits = Counter(item.split for item in catalog.items)
    drawn = [split for split in SPLITS if split in catalog.made_splits and splits[split]]
    counts = ", ".join(f"{splits[split]:,} {split}" for split in SPLITS if splits[split])
    yield ["Splits", counts + (f" ({in_words(drawn)} drawn at random)" if drawn else "")]
    formats = _counted(Path(name).suffix.lower() for name in contents.sizes)
    yield ["Files", f"{formats}; {tqdm.format_sizeof(sum(contents.sizes.values()), 'B')}"]
    parts = sum(not file.is_whole for file in contents.files)
    read = f"{len(contents.files):,} of {len(catalog.items):,} {settings.kind}"
    headers = len(outlines) - len(contents.files)
    more = [f", {parts} of them in part" * bool(parts), f", and the headers of {headers:,} more" * bool(headers)]
    yield ["Sample", f"{read} were read{''.join(more)}"]
    if not outlines:
        return
    rows, is_all = [outline.rows for outline in outlines], len(outlines) == len(catalog.items)
    total = f"{sum(rows):,}" if is_all else f"about {float(f'{np.mean(rows) * len(catalog.items):.2g}'):,.0f}"
    meshes = settings.kind != "scenes" and any(name.lower().endswith(MESH_SUFFIXES) for name in contents.sizes)
    total += ", as sampled from the meshes" * meshes
    yield ["Points", total + (f"; {min(rows):,} to {max(rows):,} in each" if min(rows) < max(rows) else "")]
    yield ["CRS", _counted((crs_name(outline.crs) for outline in outlines), with_one=False)]
    if len(bounds := np.array([outline.bounds for outline in outlines if outline.bounds is not None])):
        extent = np.median(np.ptp(bounds, axis=1), 0)
        places = max(0, 3 - int(np.floor(np.log10(extent[:2].min() or 1))))  # which suit metres and degrees alike
        ranges = zip("xyz", bounds[:, 0].min(0), bounds[:, 1].max(0), strict=True)
        yield ["Bounds", ", ".join(f"{axis} {low:.{places}f} to {high:.{places}f}" for axis, low, high in ranges)]
        yield [
            "Extent",
            f"{' x '.join(f'{size:.4g}' for size in extent)} in a typical one",
        ]
    if isinstance(settings, SceneSettings) and situation.sample.files:
        yield ["Density", _density(situation, settings)]


def crs_name(stated: StatedCrs) -> str:
    """The name of a file's CRS, and its unit."""
    name = pyproj.CRS(stated.definition).name if stated.definition else "none stated"
    return f"{name} (in {unit_name(stated.units.horizontal)})" if stated.units.horizontal else name


def _density(situation: Situation, settings: SceneSettings) -> str:
    unit = unit_name(metres) if (metres := model_unit(situation.files, settings)) else "unit"
    spacing = median(geometry.spacing_of(scene.points) for scene in situation.scenes)
    column = 16 * spacing or 1
    density = median(max(geometry.density_of(scene.points, column), scene.header_density) for scene in situation.scenes)
    from_above = f"{rounded(density):,.10g} points to a square {unit}, seen from above"
    return f"{from_above}; neighbours are {rounded(spacing):g} {unit} apart"


def _fields(files: Sequence[FileSample]) -> list[str]:
    rows, constant = [], []
    for name in dict.fromkeys(name for file in files for name in file.cloud.fields):
        columns = [file.cloud.fields[name] for file in files if name in file.cloud.fields]
        where = f"in {len(columns)} of {len(files)} files" if len(columns) < len(files) else ""
        if not all(map(is_numeric, columns)):
            rows.append([name, "text", "", "", where])
            continue
        low, high = (float(ends.reduce([ends.reduce(column) for column in columns])) for ends in (np.fmin, np.fmax))
        if low < high:
            rows.append([name, np.result_type(*columns).name, f"{low:.9g}", f"{high:.9g}", where])
        else:
            constant.append(f"{name} ({low:g})" if low else name)
    lines = _table([["name", "type", "least", "most", ""], *rows], right=(2, 3)) if rows else []
    return [*lines, *([f"The same everywhere: {', '.join(constant)}."] if constant else [])]


def _labels(situation: Situation, files: Sequence[FileSample]) -> dict[str, list[str]]:
    settings, items = situation.config.data, situation.catalog.items
    if not isinstance(settings, SceneSettings):
        counts = Counter((item.class_name, item.split) for item in items)
        rows = [[name, *(f"{counts[name, split]:,}" for split in SPLITS)] for name in situation.catalog.classes]
        return {"Classes": _table([["class", *SPLITS], *rows], right=(1, 2, 3))}
    fields = [settings.label_field] if settings.label_field else likely_label_fields(files, settings.asprs)
    is_all = len(files) == len(items) and all(file.is_whole for file in files)
    return {
        f"Codes in {f'the field {field}' if field else 'the label files'}{'' if is_all else ', in the sample'}": lines
        for field in [None, *fields]
        if (lines := _codes(files, field, settings))
    }


def _codes(files: Sequence[FileSample], field: str | None, settings: SceneSettings) -> list[str]:
    by_split = {split: code_counts([file for file in files if file.item.split == split], field) for split in SPLITS}
    splits, counts = [split for split in SPLITS if by_split[split]], sum(by_split.values(), Counter())
    is_standard = settings.asprs and is_las_classification(files, field)
    names = (asprs.NAMES if is_standard else {}) | dict.fromkeys(settings.ignore, "(ignored)")
    names |= {code: name for name, codes in (settings.classes or {}).items() for code in codes}
    rows = [
        [str(code), names.get(code, ""), f"{count / counts.total():.2%}", *(f"{by_split[s][code]:,}" for s in splits)]
        for code, count in sorted(counts.items())
    ]
    return _table([["code", "", "share", *splits], *rows], right=(0, 2, 3, 4, 5)) if rows else []


def _counted(names: Iterable[str], with_one: bool = True) -> str:
    counts = Counter(names)
    return ", ".join(
        f"{count:,} {name}" if with_one or len(counts) > 1 else name for name, count in counts.most_common()
    )


def _table(rows: Iterable[list[str]], right: Sequence[int]) -> list[str]:
    """Aligned columns. `right` has the numbers of those that are aligned to the right."""
    rows = list(rows)
    shown, left_out = rows[: MAX_ROWS + 1], len(rows) - MAX_ROWS - 1
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = [
        "  ".join(cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row)).rstrip()
        for row in shown
    ]
    return [*lines, f"and {left_out:,} more"] if left_out > 0 else lines
