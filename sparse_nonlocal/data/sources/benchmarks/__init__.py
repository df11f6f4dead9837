"""Scene benchmarks, read as they are downloaded. A new one takes a module here, a line below and a `data=` config."""

from sparse_nonlocal.data.sources.benchmarks.layout import Layout
from sparse_nonlocal.data.sources.benchmarks.nuscenes import NuScenes
from sparse_nonlocal.data.sources.benchmarks.pointcept import Pointcept
from sparse_nonlocal.data.sources.benchmarks.s3dis import S3dis
from sparse_nonlocal.data.sources.benchmarks.scannet import ScanNet
from sparse_nonlocal.data.sources.benchmarks.semantickitti import SemanticKitti
from sparse_nonlocal.data.sources.benchmarks.shapenetpart import ShapeNetPart

LAYOUTS: dict[str, type[Layout]] = {
    "folders": Layout,
    "nuscenes": NuScenes,
    "pointcept": Pointcept,
    "s3dis": S3dis,
    "scannet": ScanNet,
    "semantickitti": SemanticKitti,
    "shapenetpart": ShapeNetPart,
}
