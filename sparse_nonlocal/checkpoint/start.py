"""The checkpoint that a training run starts from. It is loaded here, once."""

import logging
from dataclasses import dataclass
from pathlib import Path

from sparse_nonlocal.checkpoint import pointcept
from sparse_nonlocal.checkpoint.fine_tuning import Weights, plain_weights
from sparse_nonlocal.checkpoint.format import Checkpoint, DamagedCheckpointError, ForeignFileError, load_checkpoint
from sparse_nonlocal.checkpoint.migration import for_other_files, splits_on_resume
from sparse_nonlocal.config.automatic import AUTO
from sparse_nonlocal.config.commands import RunPaths, TrainConfig
from sparse_nonlocal.config.data import DataSettings
from sparse_nonlocal.config.paths import BEST, LAST
from sparse_nonlocal.config.request import Request
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.config.tasks import KEYS_OF_TASKS, without_keys_of_other_tasks
from sparse_nonlocal.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    """What a run starts from: nothing, the `resumed` checkpoint, or pretrained `weights`."""

    resumed: Checkpoint | None = None
    resumed_file: Path | None = None
    pretrained: Checkpoint | None = None
    weights: Weights | None = None  # those of `pretrained`, or a plain state dict
    is_from_pointcept: bool = False

    def settings(self) -> Values:
        """Return the settings that the run inherits from its checkpoint."""
        if self.pretrained:
            kept = keys_with(Role.FINE_TUNING, TrainConfig)
            settings = {key: value for key, value in self.pretrained.settings().items() if key in kept}
            # A shared model was augmented to suit anybody's data, which is harsher than suits one data set.
            return settings | {"data": settings["data"] | {"augment": AUTO}} if self.pretrained.is_shared else settings
        return self.resumed.settings() if self.resumed else {}

    def fits(self, config: TrainConfig) -> bool:
        """Whether the pretrained checkpoint has the network and the task of `config`, apart from its classes."""

        def network(config: TrainConfig) -> tuple[object, ...]:
            return config.task, config.model, config.attention, config.data.features

        return self.pretrained is not None and network(self.pretrained.config) == network(config)

    def resolve(self, request: Request) -> TrainConfig:
        """Apply the user's settings over the inherited ones. The same data keeps its splits, and new data does not."""
        inherited = self.settings()
        if self.pretrained and _names_other_data(request, self.pretrained.config.data):
            inherited["data"] = for_other_files(inherited["data"])
        if self.pretrained and inherited["data"].get("classes"):
            inherited["data"] = _for_classes(inherited["data"], request.values(inherited)["data"].get("classes"))
        if self.pretrained and (task := _task_asked_for(request)):
            inherited["data"] = without_keys_of_other_tasks(inherited["data"], task)
        config = request.resolve(TrainConfig, inherited)
        if self.is_from_pointcept:
            return _for_pointcept(config)
        if not self.resumed:
            return config
        splits = splits_on_resume(self.resumed.config.data.splits, config.data.splits)
        return config.model_copy(update={"data": config.data.model_copy(update={"splits": splits})})


def _for_pointcept(config: TrainConfig) -> TrainConfig:
    """With other options than the authors', their weights would load, and silently compute something else."""
    if getattr(config.model, "network", None) != "ptv3":
        raise UserError("init_from holds the weights of Pointcept's Point Transformer V3. Add model=ptv3.")
    options = " ".join(f"model.{key}={str(value).lower()}" for key, value in pointcept.OPTIONS.items())
    log.info(f"init_from holds the weights of Pointcept's Point Transformer V3, so the run has {options}.")
    return config.model_copy(update={"model": config.model.model_copy(update=pointcept.OPTIONS)})


def _for_classes(data: Values, classes: object) -> Values:
    """Turn off the inherited steps that need certain classes. A user's own class with the code 2 need not be ground."""
    if classes == data["classes"] or not isinstance(classes, dict):
        return data
    has_ground = "ground" in (str(name).lower() for name in classes)
    has_bands = has_ground and any(
        isinstance(codes, list) and all(code in codes for code in (3, 4, 5)) for codes in classes.values()
    )
    return data | ({} if has_ground else {"check_ground": False}) | ({} if has_bands else {"vegetation_heights": []})


def _task_asked_for(request: Request) -> str | None:
    """The shipped task that the user has chosen, by its name or by a key that only this task reads."""
    implied = (task for task, keys in KEYS_OF_TASKS.items() if any(request.value(f"data.{key}") for key in keys))
    return name if (name := request.value("task.name")) != AUTO else next(implied, None)


def _names_other_data(request: Request, before: DataSettings) -> bool:
    root = request.value("data.root")
    return bool(root) and Path(str(root)).expanduser().resolve() != Path(before.root or "").resolve()


def find_start(paths: RunPaths) -> Start:
    """Load the checkpoint to resume or to fine-tune, if there is one. Resuming takes precedence."""
    if paths.resume == "auto":
        if not paths.output:
            raise UserError("resume=auto continues the run in `output`. Add output=FOLDER, or use resume=FILE.")
        if start := _latest_in(Path(paths.output)):
            return start
    elif paths.resume:
        return Start(load_checkpoint(Path(paths.resume)), Path(paths.resume))
    return _pretrained(Path(paths.init_from)) if paths.init_from else Start()


def _pretrained(path: Path) -> Start:
    try:
        checkpoint = load_checkpoint(path)
    except (ForeignFileError, DamagedCheckpointError) as error:  # torch's old format has no checksums
        if (weights := plain_weights(path)) and pointcept.is_from_pointcept(weights):
            return Start(weights=pointcept.from_pointcept(weights, leading_ones=True), is_from_pointcept=True)
        if weights:
            return Start(weights=weights)
        if isinstance(error, ForeignFileError):
            raise UserError(
                f"{error} Nor does it hold a state dict. A whole model could run code, so it is not opened. "
                "Save the weights alone, with torch.save(model.state_dict(), FILE)."
            ) from error
        raise
    return Start(pretrained=checkpoint, weights=checkpoint.model)


def _latest_in(folder: Path) -> Start | None:
    present = [path for path in (folder / LAST, folder / BEST) if path.exists()]
    for path in present:
        try:
            start = Start(load_checkpoint(path), path)
        except DamagedCheckpointError:
            continue
        if path.name != LAST:
            log.warning(f"{folder / LAST} is damaged or missing, so the run goes on from {BEST}.")
        return start
    if present:
        names = " and ".join(path.name for path in present)
        raise UserError(
            f"Nothing in {folder} can be resumed: {names} cannot be read. Start again in another output=FOLDER."
        )
    return None
