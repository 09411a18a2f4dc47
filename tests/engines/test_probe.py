"""What a user is told about a card that cannot be used."""

import sys

import numpy as np
import pytest

from octree_cli import DeviceError, build
from octree_cli.engines import choice, effort
from octree_cli.engines.gpu import probe

LARGE = np.zeros((effort.LEAST_TO_SORT, 3))


@pytest.fixture
def card_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "octree_cli.engines.gpu.engine", None)
    for name in ("_gpu_or_reason", "gpu_is_usable"):
        monkeypatch.setattr(probe, name, getattr(probe, name).__wrapped__)
    monkeypatch.setattr(choice, "gpu_is_usable", probe.gpu_is_usable)


@pytest.mark.parametrize(
    ("driver", "capability", "advice"),
    [
        (12, (9, 0), "pip install 'cupy-cuda12x"),
        (13, (7, 5), "pip install 'cupy-cuda13x"),
        (13, (7, 0), "pip install 'cupy-cuda12x"),
        (13, (6, 1), "too old: its compute capability is 6.1, and 7.0 is needed"),
    ],
)
def test_the_advice_suits_the_card(
    card_without_cupy, monkeypatch, caplog, driver, capability, advice
):
    monkeypatch.setattr(probe, "cuda_version", lambda: driver)
    monkeypatch.setattr(probe, "compute_capability", lambda: capability)
    assert isinstance(build(LARGE, 1, neighbours=False).keys, np.ndarray)
    (line,) = caplog.messages
    assert advice in line
    with pytest.raises(DeviceError, match=advice):
        build(np.eye(3), device="gpu")
