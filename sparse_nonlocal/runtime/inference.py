"""A network's outputs for prepared clouds. Validation, snl-eval and snl-predict all get theirs here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.transforms import Transform, augmented
from sparse_nonlocal.data.voxelizer import Voxelizer, Voxels, collate
from sparse_nonlocal.errors import DivergedError
from sparse_nonlocal.runtime.network import Network

ROW_FIELD = "_row"


@dataclass
class Inference:
    """With several `votes`, the activated outputs are averaged over the plain cloud and augmented views of it."""

    network: Network
    voxelizer: Voxelizer
    activate: Callable[[torch.Tensor], torch.Tensor]  # such as a softmax
    augment: Sequence[Transform] = ()
    votes: int = 1

    def of_clouds(self, clouds: Sequence[Cloud]) -> np.ndarray:
        """`[clouds, outputs]`, from a network that answers for each sample."""
        votes = [[self.voxelizer(self._view(cloud, vote)) for cloud in clouds] for vote in range(self.votes)]
        return np.mean([self._outputs(samples) for samples in votes], 0)

    def of_points(self, cloud: Cloud) -> np.ndarray:
        """`[points, outputs]`, from a network that answers for each voxel."""
        voxels = self.voxelizer(cloud)
        total, counts = self._outputs([voxels])[voxels.voxel_of_point], np.ones(len(cloud.points), np.float32)
        numbered = Cloud(cloud.points, cloud.fields | {ROW_FIELD: np.arange(len(total))})  # a view may drop points
        for vote in range(1, self.votes):
            view = self._view(numbered, vote)
            voxels = self.voxelizer(view)
            total[view.fields[ROW_FIELD]] += self._outputs([voxels])[voxels.voxel_of_point]
            counts[view.fields[ROW_FIELD]] += 1
        return total / counts[:, None]

    @torch.no_grad()
    def _outputs(self, samples: Sequence[Voxels]) -> np.ndarray:
        outputs = self.network.eval()(*collate(samples))
        if not outputs.isfinite().all():
            raise DivergedError(
                "The network's output is not finite. Check data.features, and try precision=fp32 or a lower optim.lr."
            )
        return self.activate(outputs).cpu().numpy()

    def _view(self, cloud: Cloud, vote: int) -> Cloud:
        # Seeded by the vote alone, so that an answer never depends on the other clouds.
        return augmented(cloud, self.augment, np.random.default_rng(vote)) if vote else cloud
