import inspect
from pathlib import Path

import pytest
import torch
import yaml
from hydra.utils import get_class

from sparse_nonlocal import attention
from sparse_nonlocal.attention import GlobalContext, MultiHead, NonLocal, Serialized, SqueezeExcite
from sparse_nonlocal.errors import UserError


def test_each_block_has_a_config_that_lists_its_defaults():
    configured = []
    for path in (Path(__file__).parents[2] / "configs" / "attention").glob("*.yaml"):
        config = yaml.safe_load(path.read_text())
        assert config["name"] == path.stem
        if options := config["block"]:
            kind = get_class(options.pop("_target_"))
            assert options == {p.name: p.default for p in list(inspect.signature(kind).parameters.values())[1:]}
            configured.append(kind.__name__)
    assert sorted(configured) == attention.__all__


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        (NonLocal, "latent", 0),
        (NonLocal, "latent", 17),
        (NonLocal, "pairwise", "cosine"),
        (NonLocal, "scaled", "no"),
        (NonLocal, "key_stride", 1.5),
        (MultiHead, "heads", -1),
        (MultiHead, "rotary_base", 0),
        (Serialized, "patch_size", 0),
        (Serialized, "curve", "peano"),
        (GlobalContext, "reduction", "four"),
        (SqueezeExcite, "reduction", 0),
    ],
)
def test_a_bad_option_is_named(kind, option, value):
    with pytest.raises(UserError, match=option):
        kind(16, **{option: value})


def test_which_blocks_are_quadratic():
    assert all(block.quadratic for block in (NonLocal(8), NonLocal(8, pairwise="gaussian"), MultiHead(8)))
    linear = [NonLocal(8, pairwise="dot_product"), NonLocal(8, pairwise="concatenation"), Serialized(8)]
    assert not any(block.quadratic for block in [*linear, GlobalContext(8), SqueezeExcite(8)])


@pytest.mark.parametrize("engine", ["builtin"], indirect=True)
def test_too_many_voxels_for_full_attention(sparse):
    x = sparse(sizes=(250_001,), channels=1, dtype=torch.float32, extent=64)
    with pytest.raises(UserError, match=r"250,000 voxels.*250,001.*data\.voxel_size.*later stage.*serialized"):
        NonLocal(1, latent=1)(x)
    assert torch.equal(NonLocal(1, latent=1, pairwise="dot_product")(x).F, x.F)
