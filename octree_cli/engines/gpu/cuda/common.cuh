// Put in front of every kernel file. The host defines Real (float or double), Key (32 or
// 64 bits, unsigned), ITEMS (a size that the file explains) and the upper-case launch shapes.

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline int lane_id() { return threadIdx.x % WARP; }
__device__ inline int warp_id() { return threadIdx.x / WARP; }
__device__ inline unsigned lanes_below() { return (1u << lane_id()) - 1; }
__device__ inline long long thread_id() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline void prefetch(const void* address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// The sum of `value` over this lane and those below it.
template <typename Integer>
__device__ inline Integer warp_running_sum(Integer value) {
#pragma unroll
    for (int step = 1; step < WARP; step *= 2) {
        Integer below = __shfl_up_sync(ALL_LANES, value, step);
        if (lane_id() >= step) value += below;
    }
    return value;
}

template <typename Integer>
__device__ inline Integer warp_min(Integer value) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(Integer) == 4) value = __reduce_min_sync(ALL_LANES, value);
    else
#endif
    for (int step = WARP / 2; step; step /= 2)
        value = min(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

__device__ inline unsigned warp_or(unsigned bits) {
#if __CUDA_ARCH__ >= 800
    return __reduce_or_sync(ALL_LANES, bits);
#else
    for (int step = WARP / 2; step; step /= 2) bits |= __shfl_xor_sync(ALL_LANES, bits, step);
    return bits;
#endif
}

struct BlockSum {
    int before;  // over the threads before this one
    int total;
};

// Every thread of the block must call this.
__device__ inline BlockSum block_sum(int value) {
    __shared__ int warp_totals[WARP];
    int in_warp = warp_running_sum(value);
    if (lane_id() == WARP - 1) warp_totals[warp_id()] = in_warp;
    __syncthreads();
    int warp_total = lane_id() < blockDim.x / WARP ? warp_totals[lane_id()] : 0;
    int of_warps = warp_running_sum(warp_total);
    __syncthreads();
    return {__shfl_sync(ALL_LANES, of_warps - warp_total, warp_id()) + in_warp - value,
            __shfl_sync(ALL_LANES, of_warps, WARP - 1)};
}

__device__ inline double widen(double value) { return value; }

// CuPy compiles with denormals flushed to zero, which a plain cast would obey.
__device__ inline double widen(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}

__device__ inline float narrow(float value) { return value; }

// A plain cast would take two more instructions to flush a denormal.
__device__ inline float narrow(double value) {
    float rounded;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(rounded) : "d"(value));
    return rounded;
}

// Each step is rounded, as on the CPU.
__device__ inline double unfused_square(double x, double y, double z) {
    return __dadd_rn(__dadd_rn(__dmul_rn(x, x), __dmul_rn(y, y)), __dmul_rn(z, z));
}

struct Point {
    Real x, y, z;
    __device__ bool finite() const { return isfinite(x) && isfinite(y) && isfinite(z); }
};

// Calls `visit(row, point)` for this thread's share of the points, with several loads in flight.
// Going BACKWARDS, a kernel starts on what the one before it left in the cache.
template <bool BACKWARDS = false, typename Visit>
__device__ inline void for_each_point(const Point* __restrict__ points, int n, Visit visit) {
    constexpr int IN_FLIGHT = 4;
    unsigned stride = gridDim.x * BLOCK, end = (n + WARP - 1u) / WARP * WARP, last = end - 1;
    for (unsigned turn = thread_id(); turn < end; turn += IN_FLIGHT * stride) {
        auto row = [&](int i) { return BACKWARDS ? last - turn - i * stride : turn + i * stride; };
        Point batch[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) batch[i] = points[min(row(i), n - 1u)];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (row(i) < n) visit(row(i), batch[i]);
    }
}

// The key of a row that the sort leaves out. No other key has its top bit set.
constexpr Key DROPPED = ~Key(0);

constexpr int RADIX = 1 << RADIX_BITS;

__device__ inline int radix_digit(Key key, int pass) {
    return int(key >> (pass * RADIX_BITS)) & (RADIX - 1);
}
