"""Finds the option of `data=` that reads a file or a folder."""

from contextlib import suppress
from pathlib import Path

from sparse_nonlocal.checkpoint.migration import migrate_config
from sparse_nonlocal.config.automatic import automatic_keys
from sparse_nonlocal.config.checking import checked
from sparse_nonlocal.config.commands import InspectConfig, TrainConfig
from sparse_nonlocal.config.composer import Composer
from sparse_nonlocal.config.data import ObjectSettings, SceneSettings
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.data.auto import Situation
from sparse_nonlocal.data.auto.fields import likely_label_fields
from sparse_nonlocal.data.auto.sampling import read_sample
from sparse_nonlocal.data.sources.benchmarks import LAYOUTS
from sparse_nonlocal.data.sources.benchmarks.layout import Benchmark
from sparse_nonlocal.data.sources.catalog import Catalog, object_catalog, scene_catalog
from sparse_nonlocal.data.sources.hdf5 import is_hdf5
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.data.sources.targets import find_tables
from sparse_nonlocal.errors import UserError

GLANCE = 0.2  # the share of a sample that tells scenes from objects


def recognize(config: InspectConfig) -> tuple[Values, Situation]:
    """Return the `data` section that names the input, and the situation of a run that sets nothing else."""
    source, given = Path(config.input), {key: value for key, value in config.data.items() if value is not None}
    if source.is_file() and not is_hdf5(source):
        if config.kind == "objects":
            raise UserError("kind=objects needs a folder, which has a folder for each class.")
        data = {"name": "scenes", "root": str(source.parent), "splits": {"train": [source.name]}} | given
        return data, _situation(data, Catalog([Item(source.name, "train")]))
    given = {"root": str(source if source.is_dir() else source.parent)} | given
    if config.kind != "scenes" and _has_targets(given):
        given = {"name": "folder", "target_table": "auto"} | given
    data = {"name": given.get("name") or _option(config.kind, given)} | given
    return data, _situation(data)


def _option(kind: str, given: Values) -> str:
    if kind != "auto":
        return {"scenes": "scenes", "objects": "folder"}[kind]
    paths = [path.as_posix() for path in Listing(Path(given["root"])).files]
    for name, layout in LAYOUTS.items():
        if issubclass(layout, Benchmark) and any(map(layout.pattern.search, paths)):
            with suppress(UserError):  # The names may look like a benchmark's by chance.
                situation = _situation({"name": name} | given)
                if read_sample(situation.catalog, situation.config.data, "train", GLANCE).files:
                    return name
    with suppress(UserError):  # Whatever is wrong is then reported for scenes.
        if _holds_objects(given):
            return "folder"
    return "scenes"


def _holds_objects(given: Values) -> bool:
    """Whether there are folders of several classes, whose files are no scenes."""
    catalog = _situation({"name": "folder"} | given).catalog
    if catalog.points or len(catalog.classes) < 2:
        return bool(catalog.points)
    return not _are_scenes(catalog, given)


def _has_targets(given: Values) -> bool:
    """Whether a table gives values for the other files. Beside scenes, such a table is only an index."""
    listing = Listing(Path(given["root"]))
    if not (tables := find_tables(listing)):
        return False
    items = [Item(path.relative_to(listing.root).as_posix(), "train") for path in listing.files if path not in tables]
    return not _are_scenes(Catalog(items), given)


def _are_scenes(catalog: Catalog, given: Values) -> bool:
    """Whether the files have labels of their own, or a place on earth."""
    files = read_sample(catalog, _situation({"name": "scenes"} | given, catalog).config.data, "train", GLANCE).files
    is_scene = any(file.labels is not None or file.is_georeferenced for file in files)
    return is_scene or bool(likely_label_fields(files, follows_asprs=True))


def _situation(data: Values, catalog: Catalog | None = None) -> Situation:
    keywords = {f"data.{key}": value for key, value in data.items() if key != "name"}
    values = Composer("train", [f"data={data['name']}"], migrate_config, keywords=keywords).compose()[1].values()
    config = checked(TrainConfig, values, import_model=False)
    return Situation(config, automatic_keys(values), catalog or _catalog(config.data))


def _catalog(settings: ObjectSettings | SceneSettings) -> Catalog:
    if isinstance(settings, SceneSettings):
        return scene_catalog(LAYOUTS[settings.layout](settings))
    return object_catalog(settings, needs_classes=not settings.target_table)
