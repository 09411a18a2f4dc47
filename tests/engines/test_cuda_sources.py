"""Every kernel file compiles, in every variant. NVRTC needs no card."""

import itertools

import pytest

from octree_cli.engines.gpu import sources

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")


def variants(file, shared):
    if file == "nearest_together":
        return [(4, 4, 1), (8, 4, 2), (4, 4, 16), (8, 4, 24), (4, 4, 104), (8, 4, 200)]
    if file == "nearest_alone":
        return [(4, 4, 32), (8, 4, 32), (8, 4, 1024)]
    if file == "triangles":
        return [(8, 4, 0), (8, 4, 1)]
    if file in ("poisson", "contour", "levels", "offsets"):
        return [(4, 4, 0)]
    if file in ("pairs", "cylinders", "orientation", "within_together"):
        return [(4, 4, 0), (8, 4, 0)]
    if file == "keys":
        return [(4, 4, 0), (8, 4, 0), (4, 8, 0), (8, 8, 1)]
    sizes = itertools.product((4, 8), repeat=2)
    return [(real, key, sources.sort_items(key, shared)) for real, key in sizes]


@pytest.mark.parametrize("file", sorted(path.stem for path in sources.FOLDER.glob("*.cu")))
@pytest.mark.parametrize(("architecture", "shared"), [("sm_75", 64 << 10), ("sm_90", 227 << 10)])
def test_kernels_compile_without_warnings(file, architecture, shared):
    unused_helpers = "--diag-suppress=177"
    options = [
        o.encode() for o in (*sources.options(file), unused_helpers, f"-arch={architecture}")
    ]
    for real_size, key_size, items in variants(file, shared):
        code = sources.source(file, real_size, key_size, items).encode()
        _, program = nvrtc.nvrtcCreateProgram(code, b"kernels.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        assert (status, log.decode().strip("\0")) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, "")
