"""The CUDA source of each kernel file, and the launch shapes that it is compiled for."""

from pathlib import Path

from octree_cli.runtime.limits import MAX_DEPTH

FOLDER = Path(__file__).with_name("cuda")
_UNFUSED = "poisson", "contour", "levels", "orientation"  # they round each product, like the CPU

# The quickest of those timed on an H100.
BLOCK = 256
GATHER_ITEMS = 2  # points for each thread
SPANS = 8192  # warps that share the search for splits
SCAN_BLOCK = 1024
EMIT_SLICES = 16
LINK_BLOCK = 216  # a multiple of a neighbour row (27) and of a family's 16-byte stores (54)
LINK_FAMILIES = 16
LINK_ROUND = 4096  # blocks whose reads are fetched together
RADIX_BITS = 8
SORT_BLOCK = 512
_MOST_SORT_ITEMS = 16  # more do not fit in registers
WITHIN_BLOCK = 128
MOST_CANDIDATES = 2048  # of a group whose lists a block makes
TRAIL_BYTES = 1024  # for each group of queries

_SHAPES = {
    "MAX_DEPTH": MAX_DEPTH,
    "BLOCK": BLOCK,
    "GATHER_ITEMS": GATHER_ITEMS,
    "SPANS": SPANS,
    "SCAN_BLOCK": SCAN_BLOCK,
    "LINK_BLOCK": LINK_BLOCK,
    "LINK_FAMILIES": LINK_FAMILIES,
    "LINK_ROUND": LINK_ROUND,
    "RADIX_BITS": RADIX_BITS,
    "SORT_BLOCK": SORT_BLOCK,
    "WITHIN_BLOCK": WITHIN_BLOCK,
    "MOST_CANDIDATES": MOST_CANDIDATES,
    "TRAIL_BYTES": TRAIL_BYTES,
}


def options(file: str) -> tuple[str, ...]:
    return "--std=c++17", *["--fmad=false"] * (file in _UNFUSED)


def sort_items(key_size: int, shared_memory: int) -> int:
    """Pairs for each thread of the sort, where a block may have `shared_memory` bytes."""
    counters, largest_tile = 10 << 10, 72 << 10
    fitting = min(shared_memory - counters, largest_tile) // (SORT_BLOCK * (key_size + 4))
    return min(fitting, _MOST_SORT_ITEMS)


def source(file: str, real_size: int, key_size: int, items: int) -> str:
    """One file's whole text. CuPy's cache would not notice a change in an `#include`."""
    return "\n".join(
        [
            f"using Real = {'float' if real_size == 4 else 'double'};",
            f"using Key = {'unsigned' if key_size == 4 else 'unsigned long long'};",
            f"#define ITEMS {items}",
            *(f"#define {name} {value}" for name, value in _SHAPES.items()),
            _text("common.cuh"),
            _text(f"{file}.cu"),
        ]
    )


def _text(name: str) -> str:
    """A file with those that it includes, and with its own line numbers for the compiler."""
    lines = [f'#line 1 "{name}"']
    for number, line in enumerate((FOLDER / name).read_text(encoding="utf-8").splitlines(), 1):
        if line.startswith("#include"):
            line = _text(line.split('"')[1]) + f'\n#line {number + 1} "{name}"'
        lines.append(line)
    return "\n".join(lines)
