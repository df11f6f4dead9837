"""A short mixed-precision training of a ResNet with non-local blocks, on the Triton kernels."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from scripts.gpu_check.finding import Finding
from scripts.gpu_check.setting import Setting
from scripts.gpu_check.shapes import load_shapes, voxelize
from sparse_nonlocal import engine
from sparse_nonlocal.attention import NonLocal
from sparse_nonlocal.models import ResNet

VOXEL_SIZE = 0.05


def check(setting: Setting) -> Iterator[Finding]:
    name, points, labels = load_shapes(setting, "train")
    _, test_points, test_labels = load_shapes(setting, "test")
    steps, floor = (600, 0.6) if setting.data else (200, 0.9)  # the floors only tell learning from not learning
    steps, floor = setting.size((steps, floor), (2, None))
    sizes = setting.size({}, {"stem_width": 4, "widths": (8,), "depths": (0,), "attention_stages": (1,)})
    for precision in ("fp16", "bf16"):
        model = ResNet(engine, 3, int(labels.max()) + 1, attention=NonLocal, **sizes).to(setting.device)
        with setting.kernels(setting.tuned):
            train(setting, model, points.to(setting.device), labels.to(setting.device), steps, precision)
            with torch.no_grad(), setting.autocast(precision):
                parts = test_points.to(setting.device).split(64)
                logits = torch.cat([model.eval()(voxelize(part, VOXEL_SIZE)) for part in parts])
        accuracy = float((logits.argmax(1).cpu() == test_labels).float().mean())
        yield Finding(f"{name}, {steps} steps in {precision}, test accuracy", accuracy, at_least=floor)


def train(setting: Setting, model: nn.Module, points: Tensor, labels: Tensor, steps: int, precision: str) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    scaler = torch.GradScaler(setting.device.type, init_scale=1024, enabled=precision == "fp16")
    for _ in range(steps):
        chosen = torch.randperm(len(points), device=setting.device)[:32]
        shifted = points[chosen] + VOXEL_SIZE * torch.randn(len(chosen), 1, 3, device=setting.device)
        with setting.autocast(precision):
            loss = nn.functional.cross_entropy(model(voxelize(shifted, VOXEL_SIZE)), labels[chosen])
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
