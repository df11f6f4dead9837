"""Refuses configs whose expansion would never end, or would take too long.

OmegaConf copies whatever a YAML alias or an interpolation stands for, so a few lines can become millions of values.
"""

import os
import re
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import yaml
from hydra._internal.core_plugins import file_config_source
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sparse_nonlocal.config.presets import DEFAULTS
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.errors import UserError

MAX_DEPTH, MAX_COPIES = 30, 2_000
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
_REFERENCE = re.compile(r"(?<!\\)\$\{\s*(\.*)([^\s${}:]+)\s*\}")  # its leading dots, and its key
Node = TypeVar("Node", bound=Hashable)
Key = tuple[str, ...]


def load_yaml(path: Path) -> DictConfig | ListConfig:
    """Read a YAML file within the limits. Any fault raises a `UserError` that names the file."""
    try:
        with path.open("rb") as file:
            # In the parser's graph an alias is one more edge, not yet a copy.
            fault = _fault(yaml.compose(file, yaml.SafeLoader), _yaml_children, "aliases (*name)")
            file.seek(0)
            if not fault:
                return OmegaConf.load(file)
    except RecursionError:
        fault = TOO_DEEP
    except (yaml.YAMLError, OmegaConfBaseException, OSError, ValueError, LookupError, AttributeError) as error:
        raise UserError(f"{path} is not valid YAML. {error}") from error  # The last three come of tags, as `!!bool 2`.
    raise UserError(f"{path} {fault}.")


def check_interpolations(config: Values) -> None:
    """Refuse an unresolved config that exceeds the limits. Only references to plain keys are followed."""
    root: Key = ()
    if fault := _fault(root, partial(_config_children, _with_text_keys(config)), "interpolations (${key})"):
        raise UserError(f"The config {fault}.")


class FileConfigSource(file_config_source.FileConfigSource):
    """Checks the user's files before Hydra reads them. Hydra lets only a class of the same name stand for `file://`."""

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(os.path.join(self.path, self._normalize_file_name(config_path)))
        if DEFAULTS not in path.parents and path.is_file():
            load_yaml(path)
        return super().load_config(config_path)


def _fault(root: Node, children: Callable[[Node], Iterator[Node]], references: str) -> str | None:
    """Walk the tree that a graph expands to, no further than the limits."""
    seen, copies, pending = set[Node](), 0, [(root, tuple[Node, ...]())]
    while pending:
        node, above = pending.pop()
        copies += node in seen
        seen.add(node)
        if node in above:
            return f"has {references} that refer to themselves"
        if len(above) > MAX_DEPTH:
            return TOO_DEEP
        if copies > MAX_COPIES:
            return f"has {references} that stand for more than {MAX_COPIES:,} values"
        pending += [(child, (*above, node)) for child in children(node)]
    return None


def _yaml_children(node: yaml.Node | None) -> Iterator[yaml.Node | None]:
    if isinstance(node, yaml.SequenceNode):
        yield from node.value
    elif isinstance(node, yaml.MappingNode):
        yield from (part for pair in node.value for part in pair)


def _config_children(config: Values, key: Key) -> Iterator[Key]:
    value: Any = config
    for name in key:
        value = value.get(name) if isinstance(value, dict) else None
    if isinstance(value, dict):
        yield from ((*key, name) for name in value)
    elif isinstance(value, str):
        for dots, name in _REFERENCE.findall(value):
            yield (*(key[: -len(dots)] if dots else ()), *re.findall(r"[^.\[\]]+", name))


def _with_text_keys(value: Any) -> Any:
    """Lists too become mappings, since an interpolation spells an index as it does a key."""
    if not isinstance(value, dict | list):
        return value
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {str(name): _with_text_keys(item) for name, item in items}
