"""Exporting a network to an ONNX file, and checking that file against the network."""

import copy
import io
import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal import __version__, engine
from sparse_nonlocal.errors import MissingLibraryError, UserError
from sparse_nonlocal.export.folding import with_folded_norms
from sparse_nonlocal.export.probes import expected_of, logits_of, max_abs_error, probe_batches
from sparse_nonlocal.runtime.logits import Expected
from sparse_nonlocal.runtime.spconv_models import spconv_tensor_type
from sparse_nonlocal.utils.storage import writing


def export_onnx(
    network: nn.Module,
    path: str | os.PathLike[str],
    in_channels: int,
    *,
    dimension: int = 3,
    metadata: Mapping[str, Any] | None = None,
) -> float:
    """Export a network in eval mode as one ONNX file of standard operators.

    The file takes int32 `coordinates` `[rows, 1 + dimension]` and float32 `features` `[rows, in_channels]`, and returns
    `logits` with a row for each voxel or for each sample. It is written only after onnxruntime has reproduced the
    network's logits on three random batches.

    Args:
        network: A module that is built from the built-in engine's layers. It is not changed.
        path: The file to write.
        in_channels: The number of input channels.
        dimension: The number of spatial axes.
        metadata: Values to store in the file, each as JSON.

    Returns:
        The largest absolute difference between the file's logits and the network's.
    """
    try:
        import onnxruntime

        from sparse_nonlocal.export.primitives import OPSET, TRANSLATIONS
    except ImportError as error:
        raise MissingLibraryError(f"Exporting needs {error.name}. Run: pip install onnxruntime onnxscript") from error
    if not isinstance(network, nn.Module):
        raise UserError(f"export_onnx takes a module, not a {type(network).__name__}. snl-export takes a checkpoint.")
    if not isinstance(in_channels, Integral) or int(in_channels) < 1:
        raise UserError(f"in_channels must be a whole number above 0, not {in_channels!r}.")
    path, properties = Path(path), _as_json({"version": __version__, **(metadata or {})})
    if any(type(module).__module__.startswith("Minkowski") for module in network.modules()):
        raise UserError("Only the built-in engine's layers can be exported. Build the network under snl-run.")
    if spconv_tensor_type(network):
        raise UserError("A network of spconv's layers cannot be exported. Only MinkowskiEngine's layers can.")
    network = copy.deepcopy(network).to("cpu", torch.float32).eval().requires_grad_(False)
    probes = probe_batches(in_channels, dimension)
    expected = expected_of(network, *probes[-1])
    logits = partial(logits_of, expected)
    graph = _Graph(with_folded_norms(network, lambda folded: logits(folded, *probes[-1])), expected.per_voxel)

    shapes = [{0: torch.export.Dim(name)} for name in ("rows", "feature_rows")]  # the file checks that they are equal
    with _silenced(), graph.naming_the_failed_module():
        program = torch.export.export(graph, probes[-1], dynamic_shapes=tuple(shapes), strict=False)
        names: dict[str, Any] = {"input_names": ["coordinates", "features"], "output_names": ["logits"]}
        # The exporter's optimizer would take most of the time, and onnxruntime rewrites a file as it loads it anyway.
        exported: Any = torch.onnx.export(
            program, opset_version=OPSET, custom_translation_table=TRANSLATIONS, optimize=False, verbose=False, **names
        )
    content = _finished(exported.model, expected, properties)

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    worst = max_abs_error(session, partial(logits, network), probes)
    with writing(path) as file:
        file.write(content)
    return worst


class _Graph(nn.Module):
    def __init__(self, network: nn.Module, per_voxel: bool) -> None:
        from sparse_nonlocal.export import blocks, layers

        super().__init__()
        self.network, self.per_voxel = network, per_voxel
        self.running: list[str] = []
        forwards = layers.FORWARDS | blocks.FORWARDS
        for name, module in network.named_modules():
            forward = forwards.get(type(module).forward, type(module).forward)
            label = f"{name or 'the network'} ({type(module).__name__})"
            module.forward = partial(_run_as, self.running, label, partial(forward, module))

    def forward(self, coordinates: Tensor, features: Tensor) -> Tensor:
        from sparse_nonlocal.export.checks import checked, checked_input, row_count
        from sparse_nonlocal.export.geometry import GraphManager, distinct

        order, voxels = distinct(checked_input(coordinates, features))
        order = checked(order, row_count(order) == row_count(coordinates), "the rows of coordinates must be distinct")
        manager = GraphManager(coordinates.index_select(0, order))
        out = self.network(engine.SparseTensor(features.index_select(0, order), None, 1, manager.input_key, manager))
        logits = getattr(out, "F", out)
        return voxels.broadcast(logits) if self.per_voxel else logits

    @contextmanager
    def naming_the_failed_module(self) -> Iterator[None]:
        running = self.running
        try:
            yield
        except Exception as error:  # torch's exporters raise every kind
            while error.__cause__ and not running:
                error = error.__cause__  # type: ignore[assignment]
            cause = str(error).strip().partition("\n")[0]
            if "data-dependent" in cause:
                cause = "its Python reads the data or a row count, as len(x), lists of samples and new coordinates do"
            raise UserError(f"Cannot export {running[-1] if running else 'the network'}: {cause:.300}") from error


def _run_as(running: list[str], label: str, forward: Any, *arguments: Any, **options: Any) -> Any:
    """Run `forward` with `label` on the stack `running`. After an error it stays, to name the failed module."""
    running.append(label)
    out = forward(*arguments, **options)
    running.pop()
    return out


def _as_json(metadata: Mapping[str, Any]) -> dict[str, str]:
    try:
        return {key: json.dumps(value) for key, value in metadata.items()}
    except TypeError as error:
        raise UserError(f"metadata must hold plain values, such as an array's .tolist(): {error}") from error


def _finished(model: Any, expected: Expected, properties: Mapping[str, str]) -> bytes:
    import onnx_ir
    from onnx_ir.passes import common
    from onnxscript.optimizer import fold_constants

    from sparse_nonlocal.export.checks import name_checks

    common.InlinePass()(model)
    fold_constants(model, onnx_shape_inference=True)
    common.RemoveUnusedNodesPass()(model)
    common.RemoveUnusedOpsetsPass()(model)
    common.NameFixPass()(model)
    name_checks(model.graph)
    common.ClearMetadataAndDocStringPass()(model)  # stack traces, with the user's paths
    for value in model.graph.inputs:
        value.shape = onnx_ir.Shape(["rows", value.shape[1]])
    model.graph.outputs[0].shape = onnx_ir.Shape(["rows" if expected.per_voxel else "samples", expected.classes])
    model.metadata_props.update(properties)
    return onnx_ir.to_proto(model).SerializeToString()


@contextmanager
def _silenced() -> Iterator[None]:
    """Hide the exporters' logs and warnings. Any failure is reported as a `UserError` instead."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
