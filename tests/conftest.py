import pytest
from hypothesis import HealthCheck, settings

from octree_cli import DeviceError, engines, read_points

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def _require_gpu():
    try:
        engines.gpu_engine()
    except DeviceError as reason:
        pytest.skip(str(reason))


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu":
        _require_gpu()
    return request.param


@pytest.fixture
def cupy():
    _require_gpu()
    import cupy

    return cupy


@pytest.fixture
def read(tmp_path):
    """Writes a file and reads its points."""

    def read(content, columns=None, name="cloud.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_points(tmp_path / name, columns)

    return read
