// The kernels of an alignment's loop, as in `cpu/pairs.py`.

#include "moments.cuh"

constexpr int PAIR_ROW = 8;

struct MatrixRow {
    double3 turn;
    double shift;
};

struct Matrix {
    MatrixRow rows[4];

    __device__ double3 turned(double3 p) const {
        return {dot(rows[0].turn, p), dot(rows[1].turn, p), dot(rows[2].turn, p)};
    }
};

struct Planes {
    const Point* points;
    const float3* normals;
    const float* reaches;
};

struct Pairs {
    const Point* points;
    const float3* normals;
    const int* nearest;
    const Real* distances;
};

__device__ inline double3 cross(double3 a, double3 b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

extern "C" __global__ void __launch_bounds__(BLOCK)
move(const Point* __restrict__ points, int count, Matrix pose, Point* moved) {
    if (thread_id() >= count) return;
    double3 p = pose.turned(widen(points[thread_id()]));
    moved[thread_id()] = {Real(p.x + pose.rows[0].shift), Real(p.y + pose.rows[1].shift),
                          Real(p.z + pose.rows[2].shift)};
}

// Each block gives its own sums, in an order that is the same on every run.
extern "C" __global__ void __launch_bounds__(BLOCK)
sum_pairs(Pairs pairs, int count, Planes planes, Matrix pose, double scale, double reach_per_height,
          double (*parts)[PAIR_ROW][PAIR_ROW]) {
    double sums[PAIR_ROW][PAIR_ROW] = {};  // only those from the diagonal on
    for (long long pair = thread_id(); pair < count; pair += gridDim.x * BLOCK) {
        int plane = pairs.nearest[pair];
        double3 point = widen(pairs.points[pair]), theirs = widen(planes.normals[plane]);
        double3 step = point - widen(planes.points[plane]);
        double trust = sqrt(dot(theirs, theirs)), height = dot(step, theirs) / trust;
        double distance = pairs.distances[pair], reach = planes.reaches[plane];
        double added = reach_per_height * height;
        if (!(distance * distance - height * height <= reach * reach + added * added)) continue;

        double3 own = pose.turned(widen(pairs.normals[pair]));
        double own_trust = sqrt(dot(own, own)), agreement = dot(own, theirs);
        double cosine = own_trust ? agreement / (trust * own_trust) : 1;
        double sign = copysign(1.0, agreement);
        double3 normal = {theirs.x + sign * own.x, theirs.y + sign * own.y,
                          theirs.z + sign * own.z};
        double inverse = rsqrt(dot(normal, normal));
        normal = {inverse * normal.x, inverse * normal.y, inverse * normal.z};
        double3 turn = cross(point, normal);
        double row[] = {turn.x, turn.y, turn.z, normal.x, normal.y, normal.z, dot(step, normal), 1};
        double spread = 1 + (row[6] / scale) * (row[6] / scale), square = cosine * cosine;
        double weight = trust * (1 - own_trust * (1 - square * square)) / (spread * spread);
#pragma unroll
        for (int i = 0; i < PAIR_ROW; i++)
#pragma unroll
            for (int j = i; j < PAIR_ROW; j++) sums[i][j] += weight * row[i] * row[j];
    }

    __shared__ double of_warps[BLOCK / WARP][PAIR_ROW][PAIR_ROW];
#pragma unroll
    for (int i = 0; i < PAIR_ROW; i++)
#pragma unroll
        for (int j = i; j < PAIR_ROW; j++) {
            double sum = sums[i][j];
            for (int gap = WARP / 2; gap; gap /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, gap);
            if (lane_id() == 0) of_warps[warp_id()][i][j] = of_warps[warp_id()][j][i] = sum;
        }
    __syncthreads();
    if (int i = threadIdx.x / PAIR_ROW, j = threadIdx.x % PAIR_ROW; i < PAIR_ROW) {
        double total = 0;
        for (int warp = 0; warp < BLOCK / WARP; warp++) total += of_warps[warp][i][j];
        parts[blockIdx.x][i][j] = total;
    }
}
