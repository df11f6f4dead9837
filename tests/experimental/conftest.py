from tests.engine.kernels.conftest import compiled, interpret

__all__ = ["compiled", "interpret"]
