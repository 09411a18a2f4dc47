// A Morton key for each point, or if ITEMS is 1 its Hilbert key.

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
extern "C" __global__ void __launch_bounds__(BLOCK)
morton_keys(const Point* __restrict__ points, int n, double x0, double y0, double z0, double size,
            int depth, int passes, const unsigned short* __restrict__ hilbert_table,
            Key* __restrict__ keys, int* digit_counts) {
    constexpr int MAX_PASSES = (sizeof(Key) * 8 / 3 * 3 + RADIX_BITS - 1) / RADIX_BITS;
    __shared__ int counts[MAX_PASSES * RADIX];
    for (int i = threadIdx.x; i < passes * RADIX; i += BLOCK) counts[i] = 0;
    __shared__ unsigned short table[HILBERT ? TABLE_SIZE : 1];
    if (HILBERT)
        for (int i = threadIdx.x; i < TABLE_SIZE; i += BLOCK) table[i] = hilbert_table[i];
    __syncthreads();

    Grid grid = {size, 0x1p31 / size, depth};
    for_each_point(points, n, [&](long long row, Point p) {
        Key key = DROPPED;
        if (p.finite()) {
            key = spread(grid.cell(p.x, x0)) << 2 | spread(grid.cell(p.y, y0)) << 1 |
                  spread(grid.cell(p.z, z0));
            if (HILBERT) key = to_hilbert(key, table);
#pragma unroll
            for (int pass = 0; pass < MAX_PASSES; pass++)
                if (pass < passes) atomicAdd(&counts[pass * RADIX + radix_digit(key, pass)], 1);
        }
        keys[row] = key;
    });

    __syncthreads();
    for (int i = threadIdx.x; i < passes * RADIX; i += BLOCK)
        if (counts[i]) atomicAdd(&digit_counts[i], counts[i]);
}
