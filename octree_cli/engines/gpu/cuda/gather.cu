// Copies of the points: in sorted order, or in float64.

#include "forest.cuh"

// A thread moves single coordinates, so that writes are dense and a point is one request.
// The grid is small and strides, which leaves room for the node kernels to run beside it.
extern "C" __global__ void __launch_bounds__(BLOCK)
gather(const Real* __restrict__ points, const int* __restrict__ rows, int n,
       Real* __restrict__ sorted) {
    constexpr int IN_FLIGHT = 3 * GATHER_ITEMS, STEP = GATHER_ITEMS * BLOCK;
    for (long long first = blockIdx.x * (long long)STEP; first < n; first += gridDim.x * STEP) {
        int coordinates = 3 * min(n - first, (long long)STEP);
        Real values[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            int at = min(i * BLOCK + int(threadIdx.x), coordinates - 1);
            values[i] = points[3ll * rows[first + at / 3] + at % 3];
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (int at = i * BLOCK + threadIdx.x; at < coordinates)
                sorted[3 * first + at] = values[i];
    }
}

// Also takes each tree's number off its keys, and counts its rows from its own first.
extern "C" __global__ void __launch_bounds__(BLOCK)
forest_gather(const Point* __restrict__ points, const Tree* __restrict__ trees, Key* keys,
              int* rows, Point* __restrict__ sorted) {
    const Tree& tree = trees[blockIdx.y];
    for (int i = thread_id(); i < tree.points; i += gridDim.x * BLOCK) {
        int at = tree.first_point + i;
        sorted[at] = points[rows[at]];
        rows[at] -= tree.first_row;
        keys[at] &= (1ull << 3 * tree.depth) - 1;
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK)
widen_points(const Real* __restrict__ coordinates, long long count, double* __restrict__ wide) {
    if (thread_id() < count) wide[thread_id()] = widen(coordinates[thread_id()]);
}
