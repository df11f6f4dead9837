"""Tasks as a user would write them."""

import numpy as np
import torch.nn.functional as F

from sparse_nonlocal.tasks import Task


class Flatness(Task):
    """How thin an object is, as one number for the whole of it."""

    num_outputs, per_point, uses_labels = 1, False, False
    primary_metric, higher_is_better = "close", True

    def __init__(self, data, tolerance=0.2):
        super().__init__(data)
        self.tolerance = tolerance

    def targets(self, cloud, labels, random):
        return cloud, np.ptp(cloud.points[:, 2:], axis=0)[None]

    def loss(self, outputs, targets):
        return F.mse_loss(outputs, targets)

    def metrics(self, outputs, targets):
        return {"close": ((outputs - targets).abs() < self.tolerance).float().mean()}


class Denoising(Task):
    num_outputs, uses_labels = 3, False

    def targets(self, cloud, labels, random):
        noise = random.normal(0, 0.05, cloud.points.shape)
        cloud.points += noise
        return cloud, noise

    def loss(self, outputs, targets):
        return F.mse_loss(outputs, targets)


class PlainSegmentation(Task):
    def __init__(self, data):
        self.num_outputs = len(data.classes.names)

    def loss(self, outputs, targets):
        return F.cross_entropy(outputs, targets)


class TooFewTargets(Denoising):
    def targets(self, cloud, labels, random):
        return cloud, np.zeros((2, 3))


class LossForEachRow(Denoising):
    def loss(self, outputs, targets):
        return (outputs - targets).square()


class UnknownMetric(Denoising):
    primary_metric = "psnr"


class NoOutputs(Task):
    def loss(self, outputs, targets):
        return outputs.sum()


class FlatTargets(Denoising):
    num_outputs = 1

    def targets(self, cloud, labels, random):
        return cloud, cloud.points[:, 2]


class UnreadField(Denoising):
    def targets(self, cloud, labels, random):
        return cloud, cloud.fields["moisture"]


class MetricNamedLoss(Denoising):
    def metrics(self, outputs, targets):
        return {"loss": outputs.mean()}


class WideValues(Denoising):
    def decode(self, outputs, cloud):
        return {"distance": np.full(len(outputs), 5_400_000.123), "id": np.full(len(outputs), 3_000_000_000)}


class NoDict(Denoising):
    def decode(self, outputs, cloud):
        return outputs
