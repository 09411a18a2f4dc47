"""The CUDA source of each kernel file, and the launch shapes that it is compiled for."""

from pathlib import Path

FOLDER = Path(__file__).with_name("cuda")
OPTIONS = ("--std=c++17",)

BLOCK = 256
SPANS = 8192  # warps that share the search for splits
SCAN_BLOCK = 1024
LINK_BLOCK = 216  # a multiple of a neighbour row (27) and of a family's 16-byte stores (54)
LINK_FAMILIES = 32
RADIX_BITS = 8
SORT_BLOCK = 256
SORT_ITEMS = {4: 16, 8: 12}  # for each thread, by key size
SORT_RESIDENT = 3
EXTRA = "#define MODE 0\n#define LOOK 4\n#define STORE(p, v) *(p) = v\n#define GM 0\n"


def source(file: str, real_size: int, key_size: int) -> str:
    """One file's whole text. CuPy's cache would not notice a change in an `#include`."""
    constants = {
        "BLOCK": BLOCK,
        "SPANS": SPANS,
        "SCAN_BLOCK": SCAN_BLOCK,
        "LINK_BLOCK": LINK_BLOCK,
        "LINK_FAMILIES": LINK_FAMILIES,
        "RADIX_BITS": RADIX_BITS,
        "SORT_BLOCK": SORT_BLOCK,
        "SORT_ITEMS": SORT_ITEMS[key_size],
        "SORT_RESIDENT": SORT_RESIDENT,
    }
    return "\n".join(
        [
            EXTRA,
            f"using Real = {'float' if real_size == 4 else 'double'};",
            f"using Key = {'unsigned' if key_size == 4 else 'unsigned long long'};",
            *(f"#define {name} {value}" for name, value in constants.items()),
            (FOLDER / "common.cuh").read_text(encoding="utf-8"),
            f'#line 1 "{file}.cu"',
            (FOLDER / f"{file}.cu").read_text(encoding="utf-8"),
        ]
    )
