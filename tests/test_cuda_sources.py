"""Every kernel file compiles, in every variant. NVRTC needs no card."""

import itertools

import pytest

from octree_cli.engines.gpu import sources

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")


@pytest.mark.parametrize("file", sorted(path.stem for path in sources.FOLDER.glob("*.cu")))
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_kernels_compile_without_warnings(file, architecture):
    options = [text.encode() for text in (*sources.OPTIONS, "--diag-suppress=177", f"--gpu-architecture={architecture}")]
    for real_size, key_size in itertools.product((4, 8), repeat=2):
        code = sources.source(file, real_size, key_size).encode()
        _, program = nvrtc.nvrtcCreateProgram(code, b"kernels.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        assert (status, log.decode().strip("\0")) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, "")
