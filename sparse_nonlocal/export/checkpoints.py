"""Exporting a checkpoint to ONNX, for snl-export."""

import logging
from pathlib import Path
from typing import Any

from sparse_nonlocal.checkpoint.trained import Trained, open_trained
from sparse_nonlocal.config.commands import ExportConfig
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.export.graph import export_onnx
from sparse_nonlocal.runtime.custom_models import importing_on

log = logging.getLogger(__name__)
_DESCRIBED = {"voxel_size", "up_axis", "normalize", "points", "field_scale", "standardize"}


def export(config: ExportConfig) -> None:
    """Write the checkpoint's network as one ONNX file, with what is needed to prepare its input as metadata."""
    path = Path(config.output or Path(config.checkpoint).with_suffix(".onnx"))
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise UserError(f"output={path} must name a file that ends in .onnx.")
    if path.exists() and not config.overwrite:
        raise UserError(f"{path} exists already. Add overwrite=true, or choose another output=FILE.")
    with importing_on(config.engine):
        trained = open_trained(Path(config.checkpoint), config, {})
        model, channels = trained.inference.network.model, trained.inference.voxelizer.channels
        log.info("Exporting, which takes up to a few minutes.")
        error = export_onnx(model, path, channels, metadata=_metadata(trained))
    log.info(f"Wrote {path}. At three sizes, its logits in onnxruntime are within {error:.1g} of the checkpoint's.")


def _metadata(trained: Trained) -> dict[str, Any]:
    data, voxelizer = trained.config.data, trained.inference.voxelizer
    return data.model_dump(include=_DESCRIBED) | {
        "task": "scenes" if data.kind == "scenes" else "objects",
        "classes": trained.classes.names,
        "codes": trained.classes.codes,
        "features": voxelizer.channel_names,
        "statistics": voxelizer.statistics,
        "preparation": trained.dataset.preparation,
    }
