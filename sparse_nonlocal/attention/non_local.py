"""Non-local block: Wang, Girshick, Gupta and He, "Non-local Neural Networks", 2018."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal.attention.block import Block, require_choice, require_counts, sparse_input
from sparse_nonlocal.attention.grid import coarse_cells
from sparse_nonlocal.batch.buckets import run_in_buckets, softmax_attention
from sparse_nonlocal.batch.pairing import within_samples
from sparse_nonlocal.batch.sparse import Sparse, SparseT, cached_geometry, with_features
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.segments import upcast

# The pairwise functions that have no softmax are computed without their n x n matrix. Their tensors are
# `[samples, heads, length, width]`. `key_mask` is `[samples, length]` and False at the padding, or None.


def dot_product(q: Tensor, k: Tensor, v: Tensor, key_mask: Tensor | None) -> Tensor:
    """`y_i = mean_j (q_i . k_j) v_j`, computed as `q (k^T v)`."""
    with torch.autocast(q.device.type, enabled=False):
        return (upcast(q) @ (upcast(k).mT @ _values_over_count(v, key_mask))).to(v.dtype)


def concatenation(a: Tensor, b: Tensor, v: Tensor, key_mask: Tensor | None) -> Tensor:
    """`y_i = mean_j ReLU(a_i + b_j) v_j`, where `a_i + b_j = w . [q_i, k_j]`.

    With the keys in falling order of `b`, those that pass the ReLU come first, so running sums give every `y_i`.
    """
    a = upcast(a)
    b, order = upcast(b).sort(dim=2, descending=True)
    shares = _values_over_count(v, key_mask).gather(2, order.expand_as(v))
    sums = torch.nn.functional.pad(torch.cat([shares, b * shares], dim=3).cumsum(2), (0, 0, 1, 0))
    passing = torch.searchsorted(-b[..., 0].contiguous(), a[..., 0].contiguous())
    sum_v, sum_bv = sums.gather(2, passing[..., None].expand(-1, -1, -1, sums.shape[3])).chunk(2, dim=3)
    return (a * sum_v + sum_bv).to(v.dtype)


def _values_over_count(v: Tensor, key_mask: Tensor | None) -> Tensor:
    """Return each value divided by its sample's number of keys, and 0 at the padding."""
    if key_mask is None:
        return upcast(v) / v.shape[2]
    mask = key_mask[:, None, :, None]
    return upcast(v) * mask / mask.sum(2, keepdim=True)


SOFTMAX_FORMS = ("embedded_gaussian", "gaussian")
AVERAGING_FORMS = {"dot_product": dot_product, "concatenation": concatenation}
DENSE_NAMES = {"query": "cov1", "key": "cov2", "value": "cov3", "out": "out_conv"}


class NonLocal(Block):
    """Self-attention in which every voxel attends to every voxel of its sample.

        Q, K, V = three separate ReLU(BatchNorm(X W))
        result  = X + gamma * ReLU(BatchNorm(A V W_out))

    `pairwise` chooses `A`, for a sample of n keys:

        embedded_gaussian  softmax(Q K^T)        dot_product    Q K^T / n
        gaussian           softmax(X X^T)        concatenation  ReLU(w . [Q_i, K_j]) / n

    Args:
        channels: The number of channels, in the input and in the output.
        latent: The reduction factor: Q, K and V are `channels // latent` wide.
        pairwise: One of the four functions above.
        scaled: Whether to divide the scores by the square root of the queries' width.
        key_stride: If above 1, keys and values are max-pooled on a grid this many times coarser.
    """

    def __init__(
        self,
        channels: int,
        latent: int = 8,
        *,
        pairwise: str = "embedded_gaussian",
        scaled: bool = False,
        key_stride: int = 1,
    ) -> None:
        super().__init__()
        require_counts(channels=channels, latent=latent, key_stride=key_stride)
        require_choice("pairwise", pairwise, [*SOFTMAX_FORMS, *AVERAGING_FORMS])
        require_choice("scaled", scaled, [False, True])
        if latent > channels:
            raise UserError(f"The attention block's latent ({latent}) must not exceed its channels ({channels}).")
        width = channels // latent
        embedded = pairwise != "gaussian"
        self.pairwise = pairwise
        self.quadratic = pairwise in SOFTMAX_FORMS
        self.scale = (width if embedded else channels) ** -0.5 if scaled else 1.0
        self.key_stride = key_stride
        self.query = _projection(channels, width) if embedded else nn.Identity()
        self.key = _projection(channels, width) if embedded else nn.Identity()
        self.value = _projection(channels, width)
        self.out = _projection(width, channels)
        if pairwise == "concatenation":
            # Q and K are never negative, so weights of one sign could leave the ReLU dead. Centring mixes signs.
            weights = torch.randn(2, width) * (2 * width) ** -0.5
            self.pair_weight = nn.Parameter(weights - weights.mean())

    @classmethod
    def from_dense(cls, module: Any) -> "NonLocal":
        """Convert a dense non-local block, with its weights, statistics, device, dtype and training mode.

        Args:
            module: A module with a parameter `gamma` and the children `cov1`, `cov2`, `cov3` and `out_conv`, each a
                `Sequential(Conv1d, BatchNorm1d, ReLU)`.

        Returns:
            A block that shares no tensor with `module`.
        """
        parts = {ours: _from_dense_projection(module, theirs) for ours, theirs in DENSE_NAMES.items()}
        width, channels = parts["query"][0].get_parameter("weight").shape
        block = cls(channels, latent=max(channels // width, 1))
        for name, part in parts.items():
            setattr(block, name, part)
        block.gamma = nn.Parameter(module.gamma.detach().reshape(1).clone())
        return block.train(module.training)

    def forward(self, x: SparseT) -> SparseT:
        """Map a sparse tensor of `[rows, channels]` to one of the same shape, on the same coordinates."""
        x = sparse_input(x)
        attended = self._attend(x, self.query(x.F), self.key(x.F), self.value(x.F))
        return with_features(x, self.add(x.F, self.out(attended)))

    def _attend(self, x: Sparse, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Return `A V` for projections of `[rows, width]`."""
        if self.key_stride > 1:
            cells, pairing = cached_geometry(x, coarse_cells, self.key_stride)
            k, v = cells.reduce(k, "max"), cells.reduce(v, "max")
        else:
            pairing = cached_geometry(x, within_samples)
        q, k = self._score_terms(q, k)
        one_head = q[:, None], k[:, None], v[:, None]
        if self.pairwise in SOFTMAX_FORMS:
            return softmax_attention(*one_head, pairing, self.scale)[:, 0]
        return (run_in_buckets(AVERAGING_FORMS[self.pairwise], *one_head, pairing) * self.scale)[:, 0]

    @torch.no_grad()
    def attention_row(self, x: Sparse, row: int) -> Tensor:
        """Return `[rows]`: the weight that voxel `row` gives to each row in eval mode.

        The voxels of a pooled key share its weight equally.
        """
        x = sparse_input(x)
        cells, pairing = coarse_cells(x, self.key_stride)
        # On copies, so that looking neither moves the running statistics nor waits for other ranks.
        q, k = (copy.deepcopy(part).eval()(x.F) for part in (self.query, self.key))
        seen = pairing.keys.members(pairing.queries.group[row])
        q, k = map(upcast, self._score_terms(q[row, None], cells.reduce(k, "max")[seen]))
        scores = self.scale * ((q + k).relu() if self.pairwise == "concatenation" else q * k).sum(1)
        weights = scores.new_zeros(len(cells))
        weights[seen] = scores.softmax(0) if self.pairwise in SOFTMAX_FORMS else scores / len(seen)
        return cells.broadcast(weights / cells.counts)

    def _score_terms(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        if self.pairwise == "concatenation":
            return q @ self.pair_weight[0, :, None], k @ self.pair_weight[1, :, None]
        return q, k

    def extra_repr(self) -> str:
        return f"pairwise={self.pairwise}, scale={self.scale:.3g}, key_stride={self.key_stride}"


def _projection(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


def _from_dense_projection(module: nn.Module, name: str) -> nn.Sequential:
    match list(getattr(module, name, nn.Identity()).children()):
        case [
            nn.Conv1d(kernel_size=(1,), stride=(1,), padding=(0,) | str(), groups=1) as conv,
            nn.BatchNorm1d() | nn.SyncBatchNorm() as norm,
            nn.ReLU(),
        ]:
            linear = nn.Linear(conv.in_channels, conv.out_channels, bias=False, device="meta")
            linear.weight = nn.Parameter(conv.weight.detach()[:, :, 0].clone())
            norm = copy.deepcopy(norm)
            if conv.bias is not None and norm.running_mean is not None:
                # A bias before a norm only shifts the mean that the norm takes away.
                norm.running_mean -= conv.bias.detach()
            return nn.Sequential(linear, norm, nn.ReLU())
    raise ValueError(f"from_dense needs `{name}` to be Sequential(Conv1d of size 1, BatchNorm1d, ReLU)")
