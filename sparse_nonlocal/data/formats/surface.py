"""Triangle meshes, and uniform sampling of their surface through Open3D."""

import threading
from dataclasses import dataclass

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import MAX_POINTS
from sparse_nonlocal.data.formats.columns import COLOURS, NORMALS
from sparse_nonlocal.data.open3d_import import import_open3d
from sparse_nonlocal.errors import UserError

_GENERATOR_LOCK = threading.Lock()  # Open3D has one random generator for the whole process.


@dataclass(eq=False)
class Mesh:
    """A triangle mesh, as a reader returns it."""

    vertices: Cloud
    triangles: np.ndarray  # [faces, 3] indices into `vertices`.

    @classmethod
    def from_faces(cls, vertices: Cloud, faces: np.ndarray) -> "Mesh":
        """Build a mesh by cutting faces with any number of corners into triangles."""
        if len(faces) == 0:
            return cls(vertices, np.empty((0, 3), np.int64))
        from trimesh.geometry import triangulate_quads

        triangles = triangulate_quads(list(faces) if faces.dtype == object else faces).reshape(-1, 3)
        if len(triangles) == 0 or triangles.min() < 0 or triangles.max() >= len(vertices.points):
            raise UserError("The file has a face whose corners are not three or more of its vertices.")
        return cls(vertices, triangles)


def sample_surface(mesh: Mesh, count: int, seed: int) -> Cloud:
    """Sample `count` points uniformly, with their triangles' normals and interpolated vertex colours.

    A mesh without triangles is a cloud, and is returned as it is.
    """
    if len(mesh.triangles) == 0:
        return mesh.vertices
    if not 1 <= count <= MAX_POINTS:
        raise UserError(f"mesh_points must be from 1 to {MAX_POINTS:,}, not {count:,}.")
    open3d = import_open3d()
    vectors, fields = open3d.utility.Vector3dVector, mesh.vertices.fields
    triangles = open3d.utility.Vector3iVector(np.ascontiguousarray(mesh.triangles, np.int32))
    surface = open3d.geometry.TriangleMesh(vectors(np.array(mesh.vertices.points, order="C")), triangles)
    if not 0 < (area := surface.get_surface_area()) < np.inf:
        raise UserError(f"The file has no surface to sample: its area is {area}.")
    if set(COLOURS) <= set(fields):
        surface.vertex_colors = vectors(np.stack([fields[name] for name in COLOURS], axis=1, dtype=np.float64))
    surface.compute_triangle_normals()

    with _GENERATOR_LOCK:
        open3d.utility.random.seed(seed % 2**31)
        sample = surface.sample_points_uniformly(count, use_triangle_normal=True)
    drawn = dict(zip(NORMALS, np.asarray(sample.normals).T.copy(), strict=True))
    if sample.has_colors():
        drawn.update(zip(COLOURS, np.asarray(sample.colors).T.copy(), strict=True))
    return Cloud(np.array(sample.points), drawn)
