// The box around the finite points, and their number.

#include "forest.cuh"

constexpr int FIELDS = 7;  // low x y z, high x y z, count

__device__ inline double combine(int field, double a, double b) {
    return field < 3 ? fmin(a, b) : field < 6 ? fmax(a, b) : a + b;
}

__device__ inline double combine_lanes(int field, double value) {
    for (int step = WARP / 2; step; step /= 2)
        value = combine(field, value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

// Each block writes one column of `parts` (FIELDS x blocks).
__device__ inline void find_bounds(const Point* __restrict__ points, int n, double* parts) {
    const double inf = __longlong_as_double(0x7ff0000000000000);
    double own[FIELDS] = {inf, inf, inf, -inf, -inf, -inf, 0};

    for_each_point(points, n, [&](unsigned, Point p) {
        if (!p.finite()) return;
        double position[3] = {widen(p.x), widen(p.y), widen(p.z)};
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            if (position[axis] < own[axis]) own[axis] = position[axis];
            if (position[axis] > own[3 + axis]) own[3 + axis] = position[axis];
        }
        own[6] += 1;
    });

    __shared__ double of_warp[BLOCK / WARP][FIELDS];
#pragma unroll
    for (int field = 0; field < FIELDS; field++) {
        double value = combine_lanes(field, own[field]);
        if (lane_id() == 0) of_warp[warp_id()][field] = value;
    }
    __syncthreads();
    if (int field = threadIdx.x; field < FIELDS) {
        double value = of_warp[0][field];
        for (int warp = 1; warp < BLOCK / WARP; warp++)
            value = combine(field, value, of_warp[warp][field]);
        parts[field * gridDim.x + blockIdx.x] = value;
    }
}

// The last block to finish combines the columns, for both the card and the host. `finished` starts
// at zero and is left so.
extern "C" __global__ void __launch_bounds__(BLOCK)
bounds(const Point* __restrict__ points, int n, unsigned* finished, double* joined, double* reply) {
    double* parts = joined + FIELDS;
    find_bounds(points, n, parts);
    if (threadIdx.x < FIELDS) __threadfence();
    __syncthreads();
    bool is_last = threadIdx.x == 0 && atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
    if (!__syncthreads_or(is_last) || warp_id() >= FIELDS) return;

    __threadfence();
    int field = warp_id();
    const double* row = parts + field * gridDim.x;
    double value = field < 6 ? row[0] : 0;
#pragma unroll 16
    for (int column = lane_id(); column < gridDim.x; column += WARP)
        value = combine(field, value, row[column]);
    value = combine_lanes(field, value);
    if (lane_id() == 0) joined[field] = reply[field] = value;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
forest_bounds(const Point* __restrict__ points, const Tree* __restrict__ trees, double* parts) {
    const Tree& tree = trees[blockIdx.y];
    find_bounds(points + tree.first_row, tree.rows, parts + blockIdx.y * FIELDS * gridDim.x);
}
