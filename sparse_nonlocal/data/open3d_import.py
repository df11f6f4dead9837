"""Imports Open3D on demand, so that work which does not need it starts quickly and runs without its libraries."""

from types import ModuleType

from sparse_nonlocal.errors import MissingLibraryError

# What Open3D links against on Linux besides the C and C++ runtimes. Servers and slim images often lack them.
_APT_PACKAGES = "libegl1 libgl1 libgomp1 libidn2-0 libudev1 libusb-1.0-0 libx11-6"


def import_open3d() -> ModuleType:
    """Return the `open3d` module, or raise a `MissingLibraryError` that says what to install."""
    try:
        import open3d
    except ModuleNotFoundError as error:
        raise MissingLibraryError(
            f"Open3D is needed, but cannot be imported ({error}). Run: pip install open3d"
        ) from error
    except (ImportError, OSError) as error:
        raise MissingLibraryError(
            f"Open3D is needed, but cannot load ({error}). "
            f"Install its system libraries; on Debian or Ubuntu: apt-get install {_APT_PACKAGES}"
        ) from error
    return open3d
