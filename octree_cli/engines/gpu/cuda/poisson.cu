// The kernels of the Poisson solver. `cpu/poisson.py` does the same operations in the same order.
// A thread has one node or one sample.

#include "families.cuh"

struct Samples {
    const int* nodes;
    const float3* offsets;
    const int* at_node;
};

template <typename Offset>
__device__ inline float weight_of(Offset offset, int corner) {
    return (corner & 4 ? offset.x : 1 - offset.x) * (corner & 2 ? offset.y : 1 - offset.y) *
           (corner & 1 ? offset.z : 1 - offset.z);
}

extern "C" __global__ void __launch_bounds__(BLOCK)
splat(Families level, Samples samples, const float4* __restrict__ amounts, float4* field) {
    if (thread_id() >= level.nodes) return;
    int node = thread_id();
    float4 sum = {};
    bool is_at_rim = false;
#pragma unroll
    for (int corner = 0; corner < 8; corner++) {
        int cell = level.neighbour(node, SELF - corner_offset(corner));
        is_at_rim |= cell < 0;
        int sample = cell >= 0 ? samples.at_node[cell] : ABSENT;
        if (sample == ABSENT) continue;
        float weight = weight_of(samples.offsets[sample], corner);
        float4 own = amounts[sample];
        sum.x += weight * own.x, sum.y += weight * own.y;
        sum.z += weight * own.z, sum.w += weight * own.w;
    }
    field[node] = {sum.x, sum.y, sum.z, is_at_rim ? -1 : sum.w};
}

extern "C" __global__ void __launch_bounds__(BLOCK)
divergence(Families level, const float (*__restrict__ field)[4], float* result) {
    if (thread_id() >= level.nodes) return;
    int node = thread_id();
    float total = 0;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        int high = level.neighbour(node, SELF + stride_of(axis));
        int low = level.neighbour(node, SELF - stride_of(axis));
        if (high >= 0) total += field[high][axis];
        if (low >= 0) total -= field[low][axis];
    }
    result[node] = 0.5f * total;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
blur(Families level, const float* __restrict__ values, float* result) {
    if (thread_id() >= level.nodes) return;
    int node = thread_id();
    float total = 0;
#pragma unroll
    for (int column = 0; column < COLUMNS; column++) {
        int steps = (column / 9 != 1) + (column / 3 % 3 != 1) + (column % 3 != 1);
        int other = level.neighbour(node, column);
        total += 0.125f / (1 << steps) * (other >= 0 ? values[other] : 0);
    }
    result[node] = total;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
restrict_finer(Families level, const int* __restrict__ children, const float* __restrict__ finer,
               float* result) {
    if (thread_id() >= level.nodes) return;
    int node = thread_id();
    float total = 0;
#pragma unroll
    for (int corner = 0; corner < 8; corner++) {
        int cell = level.neighbour(node, SELF - corner_offset(corner));
        int family = cell >= 0 ? children[cell] : ABSENT;
        if (family == ABSENT) continue;
#pragma unroll
        for (int octant = 0; octant < 8; octant++)
            if ((octant & corner) == corner)
                total += 1.0f / (1 << __popc(octant)) * finer[8 * family + octant];
    }
    result[node] = total;
}

// The mean of the corners that differ from `low` only along the `spanned` axes.
__device__ inline float between(const float* corners, int low, int spanned) {
    int x = spanned & 4, y = spanned & 2, z = spanned & 1;
    auto face = [&](int at) {
        return (corners[at] + corners[at | z]) + (corners[at | y] + corners[at | y | z]);
    };
    return 0.125f * (face(low) + face(low | x));
}

// Each of eight siblings fetches one corner of their parent.
extern "C" __global__ void __launch_bounds__(BLOCK)
prolong(Families level, Families above, const float* __restrict__ coarse, float* values,
        float* beyond_rim) {
    __shared__ float fetched[BLOCK];
    int node = min(thread_id(), level.nodes - 1ll), family = node >> 3, octant = node & 7;
    int column = SELF + corner_offset(octant);
    fetched[threadIdx.x] = coarse[above.neighbour(level.parents[family], column)];
    __syncwarp();
    if (thread_id() >= level.nodes) return;

    const float* corners = fetched + (threadIdx.x & ~7);
    float beyond = 0;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        int bit = 4 >> axis;
        if (octant & bit && level.cousin(family, SELF + stride_of(axis)) < 0)
            beyond += between(corners, bit, octant ^ bit);
    }
    values[node] = between(corners, 0, octant), beyond_rim[node] = beyond;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
pull(Families level, Samples samples, int count, const float* __restrict__ weights,
     const float* __restrict__ values, double target, float4* pulls) {
    if (thread_id() >= count) return;
    int sample = thread_id(), node = samples.nodes[sample];
    if (node == ABSENT) return;
    float3 offset = samples.offsets[sample];
    float excess = -target;
#pragma unroll
    for (int corner = 0; corner < 8; corner++) {
        float value = values[level.neighbour(node, SELF + corner_offset(corner))];
        excess += weight_of(offset, corner) * value;
    }
    pulls[sample] = {offset.x, offset.y, offset.z, weights[sample] * excess};
}

extern "C" __global__ void __launch_bounds__(BLOCK)
relax(Families level, const float* __restrict__ sources, const float* __restrict__ stiffnesses,
      const int* __restrict__ at_node, const float4* __restrict__ pulls,
      const float* __restrict__ values, float momentum, float step, float* previous) {
    if (thread_id() >= level.nodes) return;
    int node = thread_id();
    float value = values[node], stiffness = stiffnesses[node];
    if (stiffness < 0) return;
    float residual = sources[node] - 6 * value;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        int high = level.neighbour(node, SELF + stride_of(axis));
        int low = level.neighbour(node, SELF - stride_of(axis));
        residual += values[low] + (high >= 0 ? values[high] : 0);
    }
    if (stiffness > 0) {
#pragma unroll
        for (int corner = 0; corner < 8; corner++) {
            int sample = at_node[level.neighbour(node, SELF - corner_offset(corner))];
            if (sample == ABSENT) continue;
            float4 own = pulls[sample];
            residual -= weight_of(own, corner) * own.w;
        }
    }
    float change = step * residual / (6 + stiffness);
    previous[node] = value + (momentum * (value - previous[node]) + change);
}
