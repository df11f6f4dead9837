"""Exporting a checkpoint for snl-export: to ONNX, or to a checkpoint that can be shared."""

import logging
from pathlib import Path
from typing import Any

from sparse_nonlocal.checkpoint.format import load_checkpoint
from sparse_nonlocal.checkpoint.sharing import write_shareable
from sparse_nonlocal.checkpoint.trained import Trained, open_trained
from sparse_nonlocal.config.commands import ExportConfig
from sparse_nonlocal.config.paths import BEST, LAST
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.export.graph import export_onnx
from sparse_nonlocal.pretrained import beside
from sparse_nonlocal.runtime.custom_models import importing_on

log = logging.getLogger(__name__)
_DESCRIBED = {"voxel_size", "up_axis", "normalize", "points", "field_scale", "standardize"}


def export(config: ExportConfig) -> None:
    """Write a shareable checkpoint, or the network as ONNX with what is needed to prepare its input as metadata."""
    source = Path(config.checkpoint)
    path = Path(config.output or beside(source, f"{source.stem}.onnx"))
    if path.suffix.lower() not in (".onnx", ".pt") or path.is_dir():
        raise UserError(f"output={path} must name a file that ends in .onnx, or in .pt for a checkpoint to share.")
    if path.resolve() == source.resolve() or (path.name in (BEST, LAST) and path.with_name(LAST).exists()):
        raise UserError(f"output={path} would replace a checkpoint that can be resumed. Choose another output=FILE.")
    if path.exists() and not config.overwrite:
        raise UserError(f"{path} exists already. Add overwrite=true, or choose another output=FILE.")
    if path.suffix.lower() == ".pt":
        if config.model:
            raise UserError("model is for ONNX files. A shared checkpoint keeps its own network.")
        write_shareable(load_checkpoint(source), path)
        log.info(f"Wrote {path}, {path.stat().st_size / 1e6:.1f} MB, without the optimizer's state and without paths.")
        return
    with importing_on(config.engine):
        trained = open_trained(source, config, {})
        model, channels = trained.inference.network.model, trained.inference.voxelizer.channels
        log.info("Exporting, which may take a minute.")
        error = export_onnx(model, path, channels, metadata=_metadata(trained))
    log.info(f"Wrote {path}. At three sizes, its logits in onnxruntime are within {error:.1g} of the checkpoint's.")


def _metadata(trained: Trained) -> dict[str, Any]:
    data, voxelizer = trained.config.data, trained.inference.voxelizer
    return (
        data.model_dump(include=_DESCRIBED)
        | trained.task.export_metadata()
        | {
            "task": "scenes" if data.kind == "scenes" else "objects",
            "classes": trained.classes.names,
            "codes": trained.classes.codes,
            "features": voxelizer.channel_names,
            "statistics": voxelizer.statistics,
            "preparation": trained.dataset.preparation,
        }
    )
