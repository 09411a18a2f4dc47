import pytest
from hypothesis import HealthCheck, settings

from octree_cli import DeviceError, engines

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
