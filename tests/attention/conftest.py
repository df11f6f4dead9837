import re
from pathlib import Path

import pytest
import torch


@pytest.fixture
def sparse(engine):
    """Builds a tensor whose samples are interleaved, with gaps in the batch indices and negative coordinates."""

    def build(sizes=(21, 1, 9, 66, 2, 9, 16, 75), channels=16, dtype=torch.float64, stride=2, extent=6):
        samples = []
        for i, size in enumerate(sizes):
            cells = torch.stack(torch.unravel_index(torch.randperm(extent**3)[:size], [extent] * 3), dim=1)
            samples.append(torch.column_stack([torch.full((size,), 3 * i // 2), (cells - i) * stride]))
        coordinates = torch.cat(samples).int()[torch.randperm(sum(sizes))]
        features = torch.randn(sum(sizes), channels, dtype=dtype, requires_grad=True)
        return engine.SparseTensor(features, coordinates, tensor_stride=stride)

    return build


@pytest.fixture
def trained():
    """Moves a block away from its start, where it is the identity and no comparison could fail."""

    def disturb(block):
        block.double()
        with torch.no_grad():
            for tensor in block.state_dict().values():
                if tensor.is_floating_point():
                    tensor += 0.3 * torch.rand_like(tensor) - 0.15
            block.gamma.fill_(0.7)
        return block

    return disturb


@pytest.fixture
def code_in_docs():
    def read(page, language):
        text = (Path(__file__).parents[2] / "docs" / page).read_text()
        return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))

    return read
