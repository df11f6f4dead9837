from tests.kernels.conftest import compiled, interpret

__all__ = ["compiled", "interpret"]
