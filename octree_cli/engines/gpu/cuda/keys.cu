// A Morton key for each point.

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

// The cell rule of `Cube.cells`. Multiplying by a reciprocal would round differently.
__device__ inline Key cell(Real position, double origin, double size, int depth) {
    int cells = 1 << depth;
    return min(int((widen(position) - origin) / size * cells), cells - 1);
}

// Also counts each digit for each pass of the sort, which saves reading the keys again.
extern "C" __global__ void __launch_bounds__(BLOCK)
morton_keys(const Point* __restrict__ points, int n, double x0, double y0, double z0, double size,
            int depth, int passes, Key* __restrict__ keys, int* digit_counts) {
    constexpr int IN_FLIGHT = 4;
    constexpr int MAX_PASSES = (sizeof(Key) * 8 / 3 * 3 + RADIX_BITS - 1) / RADIX_BITS;
    __shared__ int counts[MAX_PASSES * RADIX];
    for (int i = threadIdx.x; i < passes * RADIX; i += BLOCK) counts[i] = 0;
    __syncthreads();

    long long stride = (long long)gridDim.x * BLOCK;
    for (long long row = thread_id(); row < n; row += IN_FLIGHT * stride) {
        Point batch[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) batch[i] = points[min(row + i * stride, n - 1ll)];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            if (row + i * stride >= n) break;
            Key key = DROPPED;
            if (Point p = batch[i]; p.finite()) {
                key = spread(cell(p.x, x0, size, depth)) << 2 |
                      spread(cell(p.y, y0, size, depth)) << 1 | spread(cell(p.z, z0, size, depth));
#pragma unroll
                for (int pass = 0; pass < MAX_PASSES; pass++)
                    if (pass < passes) atomicAdd(&counts[pass * RADIX + radix_digit(key, pass)], 1);
            }
            keys[row + i * stride] = key;
        }
    }

    __syncthreads();
    for (int i = threadIdx.x; i < passes * RADIX; i += BLOCK)
        if (counts[i]) atomicAdd(&digit_counts[i], counts[i]);
}
