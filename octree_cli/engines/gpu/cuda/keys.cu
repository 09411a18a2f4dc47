// A key for each point: its Morton key, its Hilbert key if ITEMS is 1, or that of a lattice's cell.

#include "forest.cuh"
#include "grid.cuh"

// Moves bit i to bit 3i.
__device__ inline unsigned spread(unsigned bits) {
    bits = (bits | bits << 16) & 0x030000ffu;
    bits = (bits | bits << 8) & 0x0300f00fu;
    bits = (bits | bits << 4) & 0x030c30c3u;
    return (bits | bits << 2) & 0x09249249u;
}

__device__ inline unsigned long long spread(unsigned long long bits) {
    unsigned long long low = spread(unsigned(bits) & 1023);
    unsigned long long middle = spread(unsigned(bits >> 10) & 1023);
    return low | middle << 30 | (bits >> 20) << 60;
}

__device__ inline Key morton_key(Grid grid, Point p, double x0, double y0, double z0) {
    auto [x, y, z] = grid.cell(p, x0, y0, z0);
    return spread(Key(x)) << 2 | spread(Key(y)) << 1 | spread(Key(z));
}

constexpr bool HILBERT = ITEMS;
constexpr int STEP_BITS = 9, TABLE_SIZE = 12 << STEP_BITS;

// Through the table of `hilbert.py`, for a key of depth 21.
__device__ inline Key to_hilbert(unsigned long long key, const unsigned short* table) {
    constexpr unsigned MASK = (1 << STEP_BITS) - 1;
    Key place = 0;
    unsigned entry = 0;
#pragma unroll
    for (int shift = 63 - STEP_BITS; shift >= 0; shift -= STEP_BITS) {
        entry = table[entry & ~MASK | unsigned(key >> shift) & MASK];
        place = place << STEP_BITS | entry & MASK;
    }
    return place;
}

// Also counts each digit for each pass of the sort, which saves reading the keys again.
template <typename KeyOf>
__device__ inline void make_keys(const Point* __restrict__ points, int n, int passes,
                                 Key* __restrict__ keys, int* digit_counts, KeyOf key_of) {
    constexpr int MAX_PASSES = sizeof(Key) * 8 / RADIX_BITS;
    __shared__ int counts[MAX_PASSES * RADIX];
    for (int i = threadIdx.x; i < MAX_PASSES * RADIX; i += BLOCK) counts[i] = 0;
    __syncthreads();

    for_each_point<true>(points, n, [&](unsigned row, Point p) {
        Key key = DROPPED;
        if (p.finite()) {
            key = key_of(p);
#pragma unroll
            for (int pass = 0; pass < MAX_PASSES; pass++)  // a branch would cost more
                atomicAdd(&counts[pass * RADIX + radix_digit(key, pass)], 1);
        }
        keys[row] = key;
    });

    __syncthreads();
    for (int i = threadIdx.x; i < passes * RADIX; i += BLOCK)
        if (counts[i]) atomicAdd(&digit_counts[i], counts[i]);
}

// With `corners`, which `bounds` wrote, the cube is that of `Cube.around` them.
extern "C" __global__ void __launch_bounds__(BLOCK)
morton_keys(const Point* __restrict__ points, int n, int passes, Key* __restrict__ keys,
            int* digit_counts, double x0, double y0, double z0, double size, int depth,
            const unsigned short* __restrict__ hilbert_table, const double* __restrict__ corners) {
    if (corners) {
        x0 = corners[0], y0 = corners[1], z0 = corners[2];
        size = max(max(corners[3] - x0, corners[4] - y0), corners[5] - z0);
        if (size == 0) size = 1;
    }
    __shared__ unsigned short table[HILBERT ? TABLE_SIZE : 1];
    if (HILBERT)
        for (int i = threadIdx.x; i < TABLE_SIZE; i += BLOCK) table[i] = hilbert_table[i];

    Grid grid = {size, 0x1p31 / size, depth};
    make_keys(points, n, passes, keys, digit_counts, [&](Point p) {
        Key key = morton_key(grid, p, x0, y0, z0);
        return HILBERT ? to_hilbert(key, table) : key;
    });
}

// The tree's number, times `step`, lies above each key.
extern "C" __global__ void __launch_bounds__(BLOCK)
forest_keys(const Point* __restrict__ points, int, int passes, Key* __restrict__ keys,
            int* digit_counts, const Tree* __restrict__ trees, long long step) {
    const Tree& tree = trees[blockIdx.y];
    Grid grid = {tree.size, 0x1p31 / tree.size, tree.depth};
    int first = tree.first_row;
    make_keys(points + first, tree.rows, passes, keys + first, digit_counts, [&](Point p) {
        return Key(blockIdx.y * step) | morton_key(grid, p, tree.x0, tree.y0, tree.z0);
    });
}

// By the rule of `Lattice.cells`, and numbered as `CellNumbering` says.
extern "C" __global__ void __launch_bounds__(BLOCK)
cell_keys(const Point* __restrict__ points, int n, int passes, Key* __restrict__ keys,
          int* digit_counts, double cells_per_unit, double rounding, double least_slack,
          double most_slack, double x0, double y0, double z0, long long stride, int layer_bits) {
    auto cell = [&](Real position, double first) {
        double scaled = __dmul_rn(widen(position), cells_per_unit);
        double slack = min(rounding * abs(scaled) + least_slack, most_slack);
        return Key(floor(scaled + slack) - first);
    };
    make_keys(points, n, passes, keys, digit_counts, [&](Point p) {
        return (cell(p.x, x0) * Key(stride) + cell(p.y, y0)) << layer_bits | cell(p.z, z0);
    });
}
