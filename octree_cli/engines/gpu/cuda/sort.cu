// One pass of a stable radix sort of (key, row) pairs.
constexpr int WARPS = SORT_BLOCK / WARP;
constexpr int TILE = SORT_BLOCK * SORT_ITEMS;
constexpr int OWNED = (RADIX + SORT_BLOCK - 1) / SORT_BLOCK;  // digits that a thread keeps count of
constexpr unsigned SUMMED = 1u << 31;

union Shared {
    struct { int counts[WARPS][RADIX];
#if MODE == 1
    unsigned masks[WARPS][RADIX];
#endif
    };
    struct { Key keys[TILE]; int rows[TILE]; };
};

__device__ inline unsigned lanes_with_digit(int digit, unsigned peers) {
#pragma unroll
    for (int bit = 0; bit < RADIX_BITS; bit++) {
        unsigned agree;
        asm volatile("{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
            "vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
            : "=&r"(agree) : "r"(digit), "r"(1 << bit));
        peers &= agree;
    }
    return peers;
}

extern "C" __global__ void __launch_bounds__(SORT_BLOCK, SORT_RESIDENT)
sort_pass(const Key* __restrict__ keys, const int* __restrict__ rows, int n, int pass, int passes,
          int tiles, int* tally, Key* __restrict__ sorted_keys, int* __restrict__ sorted_rows) {
    extern __shared__ __align__(16) char raw[];
    Shared& shared = *reinterpret_cast<Shared*>(raw);
    __shared__ int shift_of_digit[RADIX];
    __shared__ int claimed;
    const int* digit_counts = tally + pass * RADIX;
    int* next_tile = tally + passes * RADIX + pass;
    volatile unsigned* status = (unsigned*)tally + (passes + 1 + (long long)pass * tiles) * RADIX;

    if (threadIdx.x == 0) claimed = atomicAdd(next_tile, 1);
    int* counts = shared.counts[warp_id()];
#pragma unroll
    for (int d = 0; d < RADIX / 4; d += WARP) {
        ((int4*)counts)[d + lane_id()] = make_int4(0, 0, 0, 0);
#if MODE == 1
        ((int4*)shared.masks[warp_id()])[d + lane_id()] = make_int4(0, 0, 0, 0);
#endif
    }
    __syncthreads();
    int tile = claimed;
    unsigned first = unsigned(tile) * TILE + warp_id() * WARP * SORT_ITEMS + lane_id();
    int left = n - int(first);
    keys += first;

    Key key[SORT_ITEMS];
    int rank[SORT_ITEMS];
#pragma unroll
    for (int i = 0; i < SORT_ITEMS; i++) key[i] = i * WARP < left ? keys[i * WARP] : DROPPED;
#pragma unroll
    for (int i = 0; i < SORT_ITEMS; i++) {
        bool kept = key[i] != DROPPED;
        int digit = radix_digit(key[i], pass);
#if MODE == 0
        unsigned peers = lanes_with_digit(digit, __ballot_sync(ALL_LANES, kept));
        rank[i] = counts[digit] + __popc(peers & lanes_below());
        __syncwarp();
        if (peers >> lane_id() == 1) counts[digit] = rank[i] + 1;
        __syncwarp();
#elif MODE == 1
        unsigned* masks = shared.masks[warp_id()];
        if (kept) atomicOr(&masks[digit], 1u << lane_id());
        __syncwarp();
        unsigned peers = masks[digit];
        rank[i] = counts[digit] + __popc(peers & lanes_below());
        __syncwarp();
        if (peers >> lane_id() == 1) counts[digit] = rank[i] + 1, masks[digit] = 0;
        __syncwarp();
#elif MODE == 2
        rank[i] = counts[digit];
        __syncwarp();
        if (kept) atomicAdd(&counts[digit], 1);
        __syncwarp();
        bool contested = kept && counts[digit] > rank[i] + 1;
        rank[i] += __popc(__match_any_sync(ALL_LANES, contested ? digit : -1) & (contested ? lanes_below() : 0));
#else
        if (kept) rank[i] = atomicAdd(&counts[digit], 1);
#endif
    }
    __syncthreads();

    int first_digit = threadIdx.x * OWNED;
    bool owner = first_digit < RADIX;
    int in_tile[OWNED] = {}, start[OWNED], before[OWNED] = {}, sum = 0;
    if (owner) {
#pragma unroll
        for (int d = 0; d < OWNED; d++) {
#pragma unroll
            for (int warp = 0; warp < WARPS; warp++) in_tile[d] += shared.counts[warp][first_digit + d];
            if (tile) status[(long long)tile * RADIX + first_digit + d] = in_tile[d] + 1;
            sum += in_tile[d];
        }
    }
    if (tile == 0) {
        int all = 0;
        if (owner) for (int d = 0; d < OWNED; d++) before[d] = all, all += digit_counts[first_digit + d];
        int lower = block_sum(all).before;
        if (owner) for (int d = 0; d < OWNED; d++) before[d] += lower, status[first_digit + d] = SUMMED | (before[d] + in_tile[d]);
    }
    auto [place, kept_in_tile] = block_sum(sum);
    if (owner) {
#pragma unroll
        for (int d = 0; d < OWNED; d++) {
            start[d] = place;
#pragma unroll
            for (int warp = 0; warp < WARPS; warp++) {
                int count = shared.counts[warp][first_digit + d];
                shared.counts[warp][first_digit + d] = place;
                place += count;
            }
        }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SORT_ITEMS; i++)
        rank[i] = key[i] != DROPPED ? rank[i] + counts[radix_digit(key[i], pass)] : -1;
    __syncthreads();
    int row[SORT_ITEMS];
#pragma unroll
    for (int i = 0; i < SORT_ITEMS; i++) {
        if (rank[i] >= 0) shared.keys[rank[i]] = key[i];
        row[i] = pass && rank[i] >= 0 ? (rows + first)[i * WARP] : first + i * WARP;
    }
#pragma unroll
    for (int i = 0; i < SORT_ITEMS; i++) if (rank[i] >= 0) shared.rows[rank[i]] = row[i];

    if (owner) {
        if (tile) {
            int earlier[OWNED];
#pragma unroll
            for (int d = 0; d < OWNED; d++) earlier[d] = tile - 1;
            for (bool more = true; more;) {
                unsigned word[OWNED][LOOK];
#pragma unroll
                for (int d = 0; d < OWNED; d++)
#pragma unroll
                    for (int k = 0; k < LOOK; k++)
                        word[d][k] = earlier[d] - k >= 0 ? status[(long long)(earlier[d] - k) * RADIX + first_digit + d] : 0;
                more = false;
#pragma unroll
                for (int d = 0; d < OWNED; d++) {
#pragma unroll
                    for (int k = 0; k < LOOK; k++) {
                        if (word[d][k] == 0) break;
                        if (word[d][k] & SUMMED) {
                            before[d] += word[d][k] & ~SUMMED;
                            status[(long long)tile * RADIX + first_digit + d] = SUMMED | (before[d] + in_tile[d]);
                            earlier[d] = -1;
                            break;
                        }
                        before[d] += word[d][k] - 1;
                        earlier[d]--;
                    }
                    more |= earlier[d] >= 0;
                }
            }
        }
#pragma unroll
        for (int d = 0; d < OWNED; d++) shift_of_digit[first_digit + d] = before[d] - start[d];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SORT_ITEMS; i++) {
        int at = i * SORT_BLOCK + threadIdx.x;
        if (at < kept_in_tile) {
            Key k = shared.keys[at];
            int target = at + shift_of_digit[radix_digit(k, pass)];
            sorted_keys[target] = k;
            sorted_rows[target] = shared.rows[at];
        }
    }
}
