// The box around the finite points, and their number.

constexpr int FIELDS = 7;  // low x y z, high x y z, count

__device__ inline double combine(int field, double a, double b) {
    return field < 3 ? fmin(a, b) : field < 6 ? fmax(a, b) : a + b;
}

// Each block writes one column of `parts` (FIELDS x blocks); the host combines the columns.
extern "C" __global__ void __launch_bounds__(BLOCK)
bounds(const Point* __restrict__ points, int n, double* parts) {
    constexpr int IN_FLIGHT = 4;
    const double inf = __longlong_as_double(0x7ff0000000000000);
    double own[FIELDS] = {inf, inf, inf, -inf, -inf, -inf, 0};

    long long stride = (long long)gridDim.x * BLOCK;
    for (long long row = thread_id(); row < n; row += IN_FLIGHT * stride) {
        Point batch[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) batch[i] = points[min(row + i * stride, n - 1ll)];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            if (row + i * stride >= n || !batch[i].finite()) continue;
            double x = widen(batch[i].x), y = widen(batch[i].y), z = widen(batch[i].z);
            if (x < own[0]) own[0] = x;
            if (y < own[1]) own[1] = y;
            if (z < own[2]) own[2] = z;
            if (x > own[3]) own[3] = x;
            if (y > own[4]) own[4] = y;
            if (z > own[5]) own[5] = z;
            own[6] += 1;
        }
    }

    __shared__ double of_warp[BLOCK / WARP][FIELDS];
#pragma unroll
    for (int field = 0; field < FIELDS; field++) {
        double value = own[field];
        for (int step = WARP / 2; step; step /= 2)
            value = combine(field, value, __shfl_xor_sync(ALL_LANES, value, step));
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
