"""Brings the checkpoints and configs of earlier releases up to date, so that no other module needs to know them.

Everything here works on stored plain data, before it is validated. The constants record what past releases did, so
they are written out and never follow today's defaults. The module imports no torch, because `--help` uses it.
"""

from collections import OrderedDict
from copy import deepcopy
from typing import Any

Values = dict[str, Any]

_FIRST_SUFFIXES = ".bin .csv .h5 .hdf5 .las .laz .npy .npz .obj .off .pcd .ply .pts .stl .txt .xyz"
# The keys that each release added, with the values that repeat a run from before that release. They are listed by
# section. "data/scenes" means the section `data` if its `kind` or `network` is `scenes`, and "" is the top level.
ADDED_KEYS: dict[str, dict[str, Values]] = {
    "0.1.0": {
        "": {"loss": {"name": "cross_entropy", "weight": 1.0}},
        "attention": {"after": None},
        "model/resnet": {"pooled_stages": 1, "head_width": 0},
        "model/unet": {"pooled_stages": 1, "head_width": 0},
        "data": {
            "bin_fields": None,
            "field_scale": None,
            "standardize": [],
            "suffixes": _FIRST_SUFFIXES.split(),
            "splits": None,
            "split_by": "file",
        },
        "data/scenes": {
            "layout": "folders",
            "other_codes": "refuse",
            "leave_out": [],
            "colours": None,
            "unit": "auto",
            "z_unit": "auto",
            "voxel_unit": "auto",
            "mix": 0.0,
        },
        "loss": {"weight": 1.0},
        "optim": {"rates": None, "frozen": [], "schedule": None, "schedule_every": "step"},
        "train": {"patience": None, "compile": False, "overlap": False, "voxelize_on_device": False},
    },
    "0.2.0": {
        "": {"task": {"name": "auto"}},
        "model/minkunet": {"norm_momentum": 0.1, "norm_eps": 1e-5},
        "model/ptv3": {"norm_momentum": 0.1, "norm_eps": 1e-5, "as_pointcept": False},
        "train": {"steps": None, "minutes": None},
        "data": {"text_fields": None, "reproject": True, "target_field": []},
        "data/objects": {"target_table": None},
        "data/synthetic": {"target_table": None},
        "data/scenes": {
            "instance_field": None,
            "asprs": True,
            "keep_codes": "auto",
            "height_version": 1,
            "allow_coarse": False,
            "crops_per_scene": None,
            "mix_mode": "overlay",
            "site_codes": None,
            "site_balance": 0.0,
            "ground_tolerance": 0.0,
            "optional_fields": [],
            "check_ground": False,
            "vegetation_heights": [],
            "crop_at_labels": False,
            "label_fraction": 1.0,
        },
        "optim": {"curve": "cosine", "decay_all": False},
    },
}
_EARLIER_SPLIT_BY_DEFAULTS = ("file", "name")
_RESERVED_LAS_CODES = {0, 7, 12, 18}  # unlabelled or noise since 0.2.0
_SEMANTICKITTI_CLASSES = 19


def migrate_checkpoint(content: Values) -> Values:
    """Return the content of a checkpoint file as this release would have written it."""
    content = content | {"config": _with_added_keys(content["config"])}
    if content.get("version") == "0.1.0":
        _ignore_split_lists(content["config"])
        _keep_learned_las_codes(content)
        _rescore_semantickitti(content)
    _assume_default_cross(content)
    return content


def migrate_config(config: Values, is_stored_run: bool) -> Values:
    """Return a complete training config with the keys that were added after it was written.

    Args:
        config: A run's config.yaml, or defaults that may come from a user's copy of an earlier release's files.
        is_stored_run: Whether it is a run's config.yaml, whose keys then keep the meaning that they had in that run.
    """
    migrated, data = _with_added_keys(config), config.get("data")
    if is_stored_run and isinstance(data, dict) and "reproject" not in data:  # config.yaml records no version
        _ignore_split_lists(migrated)
    return migrated


def without_added_keys(data: Values, since: str = "0.1.0") -> Values:
    """Return `data` settings without the keys that release `since` or a later one added, unless they were changed.

    A digest of the result stays the same when a key is added, so earlier output folders are still recognised.
    """
    releases = list(ADDED_KEYS)
    added = _added_to("data", data, releases[releases.index(since) :])
    return {key: value for key, value in data.items() if key not in added or value != added[key]}


def for_other_files(data: Values) -> Values:
    """Return a checkpoint's `data` settings for other files, which are split and sampled as in this release."""
    split_by = "auto" if data["split_by"] in _EARLIER_SPLIT_BY_DEFAULTS else data["split_by"]
    sampling: Values = {"crop_at_labels": True, "label_fraction": 1.0} if data["kind"] == "scenes" else {}
    sampling |= {"target_table": "auto"} if data.get("target_table") else {}  # the old one describes the old files
    return data | sampling | {"splits": data["splits"] or None, "split_by": split_by}


def splits_on_resume(stored: Any, requested: Any) -> Any:
    """Return `data.splits` for a resumed run. A file of release 0.1.0 says null where the checkpoint has {}."""
    return stored if stored == {} and requested is None else requested


def _with_added_keys(config: Values) -> Values:
    config = _filled("", config)
    return {name: _filled(name, section) for name, section in config.items()}


def _filled(name: str, section: Any) -> Any:
    """Return a copy of the section with its missing keys. Anything malformed is left for validation to report."""
    if not isinstance(section, dict):
        return section
    added = _added_to(name, section, list(ADDED_KEYS))
    return section | {key: deepcopy(value) for key, value in added.items() if key not in section}


def _added_to(name: str, section: Values, releases: list[str]) -> Values:
    scopes = name, f"{name}/{section.get('kind') or section.get('network')}"
    tables = (ADDED_KEYS[release].get(scope, {}) for release in releases for scope in scopes)
    return {key: value for table in tables for key, value in table.items()}


def _ignore_split_lists(config: Values) -> None:
    """Release 0.1.0 looked for neither lists of splits nor nested split folders, which `splits: {}` now expresses."""
    if config["data"]["splits"] is None:
        config["data"]["splits"] = {}


def _keep_learned_las_codes(content: Values) -> None:
    """Release 0.1.0 learned every LAS code as a class. Naming the classes keeps a reserved code among them."""
    data = content["config"]["data"]
    is_las = data.get("asprs") and (data.get("label_field") or "").lower() == "classification"
    if is_las and not data["classes"] and _RESERVED_LAS_CODES.intersection(content["codes"]):
        data["classes"] = {name: [code] for name, code in zip(content["classes"], content["codes"], strict=True)}


def _rescore_semantickitti(content: Values) -> None:
    """Release 0.1.0 left absent classes out of SemanticKITTI's mIoU, a score that a resumed run would never beat."""
    scores, layout = content.get("validation"), content["config"]["data"].get("layout")
    if not scores or layout != "semantickitti" or len(content["classes"]) != _SEMANTICKITTI_CLASSES:
        return
    rows = list(scores["per_class"].values())
    if present := [row["iou"] or 0 for row in rows if row["count"]]:
        miou = sum(row["iou"] or 0 for row in rows) / len(rows)
        content["validation"] = scores | {"miou": miou, "miou_present": sum(present) / len(present)}


def _assume_default_cross(content: Values) -> None:
    """Release 0.1.0 did not record the kind of `HYPER_CROSS` kernel, so its weights load with its default kind."""
    if content["config"]["engine"] != "builtin" or getattr(content.get("model"), "_metadata", None):
        return
    content["training"] = training = content.get("training") and dict(content["training"])
    for holder, key in (content, "model"), (training or {}, "unaveraged"):
        if isinstance(holder.get(key), dict):
            holder[key] = OrderedDict(holder[key])
            holder[key]._metadata = _DefaultCrossMetadata()


class _DefaultCrossMetadata(dict[str, Any]):
    """State-dict metadata for every module. The weights' names omit modules without weights, such as a pooling."""

    def get(self, _module: str, _default: Any = None, /) -> Any:
        return {"assumed_cross": "git"}

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, ()  # a checkpoint that is saved again must not name a class of this package
