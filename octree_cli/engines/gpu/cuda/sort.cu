// A stable radix sort of (key, row) pairs, in the manner of Onesweep (Adinets and Merrill, 2022):
// in each pass a block sorts a tile by one digit in shared memory, learns from the tiles before it
// where each digit's run goes, and writes the runs. DROPPED keys are left out.
//
// Unlike a library's sort it needs no row numbers as input and no counting pass, since
// `morton_keys` has counted the digits, and it leaves the keys sorted too.

constexpr int WARPS = SORT_BLOCK / WARP;
constexpr int TILE = SORT_BLOCK * ITEMS;  // a thread holds ITEMS pairs
static_assert(RADIX <= SORT_BLOCK, "each digit needs a thread to keep its counts");

// What a tile tells later tiles about a digit, in one word so that no fence is needed: 0 for
// nothing yet, then 1 + its own count, then END + where its run ends in the output.
constexpr unsigned END = 1u << 31;

// The lanes among `lanes` whose digit equals this lane's. Quicker than __match_any_sync.
__device__ inline unsigned lanes_with_digit(int digit, unsigned lanes) {
#pragma unroll
    for (int bit = 0; bit < RADIX_BITS; bit++) {
        // agree = the ballot of `digit & 1 << bit`, inverted where this lane's bit is clear.
        unsigned agree;
        asm volatile(
            "{ .reg .pred set; .reg .b32 own; and.b32 own, %1, %2; setp.ne.u32 set, own, 0;"
            "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
            : "=r"(agree)
            : "r"(digit), "r"(1 << bit));
        lanes &= agree;
    }
    return lanes;
}

// How many keys with this digit the warp has seen before this one. Adds it to `seen`.
__device__ inline int rank_in_warp(Key key, int pass, unsigned short* seen) {
    int digit = radix_digit(key, pass);
    unsigned peers = lanes_with_digit(digit, __ballot_sync(ALL_LANES, key != DROPPED));
    int rank = seen[digit] + __popc(peers & lanes_below());
    __syncwarp();
    if (peers >> lane_id() == 1) seen[digit] = rank + 1;  // the last of the peers
    __syncwarp();
    return rank;
}

// Where a tile's run of one digit starts in the output. `status` is the tile's own word.
__device__ inline int look_back(const volatile unsigned* status) {
    for (int between = 0;;) {
        status -= RADIX;
        unsigned word;
        do word = *status;
        while (word == 0);
        if (word & END) return between + (word - END);
        between += word - 1;
    }
}

struct Pairs {
    Key* keys;
    int* rows;
};

// `tally` has rows of RADIX words: each pass's digit counts, one row of counters, then a status
// row for each pass and each tile. All but the digit counts start at zero.
__device__ inline void sort_tile(Pairs even, Pairs odd, int n, int pass, int passes, int tile,
                                 unsigned* tally) {
    extern __shared__ Key staged_keys[];
    int* staged_rows = reinterpret_cast<int*>(staged_keys + TILE);
    __shared__ unsigned short of_warp[WARPS][RADIX];  // counts, later places in the tile
    __shared__ int to_output[RADIX];                  // from a place in the tile to the output

    unsigned short* own = of_warp[warp_id()];
    for (int digit = lane_id(); digit < RADIX; digit += WARP) own[digit] = 0;
    __syncwarp();

    // Rank each key among those of its digit in its warp, which holds a stretch of the tile.
    unsigned first = unsigned(tile) * TILE + warp_id() * WARP * ITEMS + lane_id();
    int left = n - first;
    const Key* keys = (pass % 2 ? odd : even).keys + first;
    Key key[ITEMS];
    int place[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
        key[i] = i * WARP < left ? keys[i * WARP] : DROPPED;
#pragma unroll
    for (int i = 0; i < ITEMS; i++) place[i] = rank_in_warp(key[i], pass, own);
    __syncthreads();

    // Thread d adds up digit d, tells later tiles, and gives each warp its place in the run.
    int digit = threadIdx.x, in_tile = 0, in_output = 0;
    bool keeps_digit = digit < RADIX;
    volatile unsigned* status = tally + (passes + 1ll + pass * gridDim.x + tile) * RADIX + digit;
    if (tile == 0) in_output = block_sum(keeps_digit ? tally[pass * RADIX + digit] : 0).before;
    if (keeps_digit) {
#pragma unroll
        for (int warp = 0; warp < WARPS; warp++) in_tile += of_warp[warp][digit];
        *status = tile == 0 ? END + in_output + in_tile : 1 + in_tile;
    }
    auto [run_start, kept] = block_sum(in_tile);
    if (keeps_digit) {
#pragma unroll
        for (int warp = 0, next = run_start; warp < WARPS; warp++) {
            int count = of_warp[warp][digit];
            of_warp[warp][digit] = next;
            next += count;
        }
    }
    __syncthreads();

    // Sort the tile in shared memory, which gives earlier tiles time before the look back.
    const int* rows = (pass % 2 ? odd : even).rows + first;
    int row[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
        place[i] = key[i] == DROPPED ? -1 : place[i] + own[radix_digit(key[i], pass)];
        if (place[i] >= 0) staged_keys[place[i]] = key[i];
        row[i] = pass > 0 && place[i] >= 0 ? rows[i * WARP] : first + i * WARP;
    }
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
        if (place[i] >= 0) staged_rows[place[i]] = row[i];
    if (keeps_digit) {
        if (tile > 0) {
            in_output = look_back(status);
            *status = END + in_output + in_tile;
        }
        to_output[digit] = in_output - run_start;
    }
    __syncthreads();

    // Neighbouring threads write neighbouring pairs of a run.
    Pairs sorted = pass % 2 ? even : odd;
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
        if (int at = i * SORT_BLOCK + threadIdx.x; at < kept) {
            int target = at + to_output[radix_digit(staged_keys[at], pass)];
            sorted.keys[target] = staged_keys[at];
            sorted.rows[target] = staged_rows[at];
        }
    }
}

// The passes go to and fro between the even and the odd pairs, and `kept` of the `n` keys are not
// DROPPED. There is a block for each tile. A launch makes the next pass, or else ALL_PASSES.
template <bool ALL_PASSES>
__device__ inline void sort(Pairs even, Pairs odd, int n, int kept, int passes, unsigned* tally) {
    unsigned *claimed = tally + passes * RADIX, *finished = claimed + WARP;
    __shared__ int pass, tile;
    for (int round = 0; round < (ALL_PASSES ? passes : 1); round++) {
        // Tiles are claimed in order, so a block only ever waits for blocks that are running.
        if (threadIdx.x == 0) {
            unsigned turn = atomicAdd(claimed, 1);
            pass = turn / gridDim.x, tile = turn % gridDim.x;
            while (ALL_PASSES && *(volatile unsigned*)finished < turn - tile) {}
            if (ALL_PASSES) __threadfence();  // the block's reads then see the pass before
        }
        __syncthreads();
        sort_tile(even, odd, pass ? kept : n, pass, passes, tile, tally);
        if (ALL_PASSES) {
            __syncthreads();
            if (threadIdx.x == 0) __threadfence(), atomicAdd(finished, 1);
        }
    }
}

extern "C" __global__ void __launch_bounds__(SORT_BLOCK, 2)
sort_next_pass(Key* even_keys, int* even_rows, Key* odd_keys, int* odd_rows, int n, int kept,
               int passes, unsigned* tally) {
    sort<false>({even_keys, even_rows}, {odd_keys, odd_rows}, n, kept, passes, tally);
}

// For so few tiles that a launch would take the host as long as a pass takes the card.
extern "C" __global__ void __launch_bounds__(SORT_BLOCK, 1)
sort_all_passes(Key* even_keys, int* even_rows, Key* odd_keys, int* odd_rows, int n, int kept,
                int passes, unsigned* tally) {
    sort<true>({even_keys, even_rows}, {odd_keys, odd_rows}, n, kept, passes, tally);
}
