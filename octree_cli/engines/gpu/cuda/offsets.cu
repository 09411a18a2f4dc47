// From the lengths of rows to where each starts. A block has a stretch of `each` rows.

struct Sum {
    long long total, longest;

    __device__ void add(Sum other) { total += other.total, longest = max(longest, other.longest); }
};

// Every thread of the block must call this, and gets the result.
__device__ inline Sum sum_of_block(Sum own) {
    __shared__ Sum of_warps[BLOCK / WARP];
    for (int step = WARP / 2; step; step /= 2)
        own.add({__shfl_xor_sync(ALL_LANES, own.total, step),
                 __shfl_xor_sync(ALL_LANES, own.longest, step)});
    __syncthreads();
    if (lane_id() == 0) of_warps[warp_id()] = own;
    __syncthreads();
    Sum all = {};
    for (Sum of_warp : of_warps) all.add(of_warp);
    return all;
}

__device__ inline Sum sum_of_stretches(const Sum* stretches, int count) {
    Sum own = {};
    for (int i = threadIdx.x; i < count; i += BLOCK) own.add(stretches[i]);
    return sum_of_block(own);
}

// The last block to finish tells the host. `finished` starts at zero and is left so.
extern "C" __global__ void __launch_bounds__(BLOCK)
sum_lengths(const int* __restrict__ lengths, int n, int each, Sum* stretches, unsigned* finished,
            Sum* reply) {
    Sum own = {};
    long long first = 1ll * blockIdx.x * each, end = min(first + each, 1ll * n);
#pragma unroll 4
    for (long long row = first + threadIdx.x; row < end; row += BLOCK)
        own.add({lengths[row], lengths[row]});
    own = sum_of_block(own);
    if (threadIdx.x == 0) stretches[blockIdx.x] = own, __threadfence();
    bool is_last = threadIdx.x == 0 && atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
    if (!__syncthreads_or(is_last)) return;
    __threadfence();
    Sum all = sum_of_stretches(stretches, gridDim.x);
    if (threadIdx.x == 0) *reply = all;
}

// A warp has a part of the stretch.
extern "C" __global__ void __launch_bounds__(BLOCK)
write_offsets(const int* __restrict__ lengths, int n, int each, const Sum* stretches,
              long long* offsets) {
    __shared__ long long of_warps[BLOCK / WARP];
    long long offset = sum_of_stretches(stretches, blockIdx.x).total, own = 0;
    int part = each / (BLOCK / WARP);
    long long first = thread_id() / WARP * part, end = min(first + part, 1ll * n);
#pragma unroll 4
    for (long long row = first + lane_id(); row < end; row += WARP) own += lengths[row];
    own = warp_running_sum(own);
    if (lane_id() == WARP - 1) of_warps[warp_id()] = own;
    __syncthreads();
    for (int warp = 0; warp < warp_id(); warp++) offset += of_warps[warp];

    if (thread_id() == 0) offsets[0] = 0;
#pragma unroll 4
    for (long long row = first + lane_id(); row - lane_id() < end; row += WARP) {
        long long sum = warp_running_sum(row < end ? 1ll * lengths[row] : 0);
        if (row < end) offsets[row + 1] = offset + sum;
        offset += __shfl_sync(ALL_LANES, sum, WARP - 1);
    }
}
