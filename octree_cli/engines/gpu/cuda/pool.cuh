// The hits of many rows in a block's shared memory, and their sort.
//
// It is a counting sort. A row has a bucket for each of its hits, and squared distances on a
// surface are spread evenly, so a hit is compared with only a few others.

constexpr int THREADS = WITHIN_BLOCK, WARPS = THREADS / WARP;

// A row, which is its `owner`'s, and a candidate. Hits at one distance are in the order of their
// bits. Among the index's own points, query i is candidate i, and so it leads its duplicates.
struct Hit {
    static constexpr unsigned NO_BUCKET = 0xffff;
    static_assert(MOST_CANDIDATES * WARP == 1 << 16);

    unsigned bits;

    __device__ static Hit of(int owner, int candidate) {
        return {owner * (MOST_CANDIDATES + 1u) ^ candidate};
    }
    __device__ Hit in(unsigned bucket) const { return {bucket << 16 | bits}; }
    __device__ unsigned bucket() const { return bits >> 16; }
    __device__ int owner() const { return bits / MOST_CANDIDATES % WARP; }
    __device__ int candidate() const { return (bits ^ owner()) % MOST_CANDIDATES; }
};

// Adds 1 to `rank` if the first pair comes before the second: if their difference has to borrow.
__device__ inline void count_if_before(int& rank, unsigned long long a, Hit of_a,
                                       unsigned long long b, Hit of_b) {
    int borrowed;
    asm("{ .reg .u32 rest; sub.cc.u32 rest, %1, %2; subc.cc.u32 rest, %3, %4;"
        "  subc.cc.u32 rest, %5, %6; subc.u32 %0, 0, 0; }"
        : "=r"(borrowed)
        : "r"(of_a.bits), "r"(of_b.bits), "r"(unsigned(a)), "r"(unsigned(b)),
          "r"(unsigned(a >> 32)), "r"(unsigned(b >> 32)));
    rank -= borrowed;
}

__device__ inline void count_if_before(int& rank, unsigned a, Hit of_a, unsigned b, Hit of_b) {
    rank += (1ull * a << 32 | of_a.bits) < (1ull * b << 32 | of_b.bits);
}

struct Pool {
    static constexpr int EACH = 9;  // hits for a thread; odd, against bank conflicts
    static constexpr int SIZE = THREADS * EACH, FULLEST = 64;

    Square squares[SIZE];
    Hit hits[SIZE];
    int ends[SIZE + 1];  // once they are filled, bucket b lies from ends[b] to ends[b + 1]
    int claimed;         // may be over SIZE

    __device__ void empty_buckets() {
#pragma unroll
        for (int i = 0; i < EACH; i++) ends[1 + i * THREADS + threadIdx.x] = 0;
    }

    // A hit of this lane's candidate for each of the `owners`. Every lane must call this.
    __device__ void add(unsigned owners, int candidate) {
        int end = warp_running_sum(__popc(owners)), first = 0;
        if (lane_id() == WARP - 1) first = atomicAdd(&claimed, end);
        end += __shfl_sync(ALL_LANES, first, WARP - 1);
        if (end > SIZE) return;
        for (Hit* next = hits + end; owners;) {
            int owner = 31 - __clz(owners);
            owners ^= 1u << owner;
            *--next = Hit::of(owner, candidate);
        }
    }

    __device__ void assign(int at, Hit hit, Square square, unsigned bucket) {
        if (bucket != Hit::NO_BUCKET) atomicAdd(&ends[bucket + 1], 1);
        squares[at] = square, hits[at] = hit.in(bucket);
    }

    // Moves `count` hits to their buckets, and drops those that have none. Every thread must call
    // this. Returns false if too many of a row's squares are about equal.
    __device__ bool fill_buckets(int count) {
        Square own_squares[EACH];
        Hit own_hits[EACH];
#pragma unroll
        for (int i = 0, at = threadIdx.x; i < EACH; i++, at += THREADS)
            own_squares[i] = squares[at], own_hits[i] = hits[at];
        if (__syncthreads_or(sizes_to_starts() > FULLEST)) return false;
#pragma unroll
        for (int i = 0, left = count - threadIdx.x; i < EACH; i++) {
            if (i * THREADS >= left || own_hits[i].bucket() == Hit::NO_BUCKET) continue;
            int at = atomicAdd(&ends[own_hits[i].bucket() + 1], 1);
            squares[at] = own_squares[i], hits[at] = own_hits[i];
        }
        __syncthreads();
        return true;
    }

    // The number of hits before this one.
    __device__ int rank(Hit hit, Square square) const {
        int rank = ends[hit.bucket()];
        const Square* other_square = squares + rank;
        const Hit *other = hits + rank, *end = hits + ends[hit.bucket() + 1];
#pragma unroll 1
        do count_if_before(rank, *other_square++, *other++, square, hit);
        while (other != end);
        return rank;
    }

private:
    // Returns the greatest of this thread's sizes.
    __device__ int sizes_to_starts() {
        int *own = ends + 1 + EACH * threadIdx.x, sizes[EACH], sum = 0, fullest = 0;
#pragma unroll
        for (int i = 0; i < EACH; i++) sum += sizes[i] = own[i], fullest = max(fullest, sizes[i]);
        int start = block_sum(sum).before;
#pragma unroll
        for (int i = 0; i < EACH; i++) own[i] = start, start += sizes[i];
        return fullest;
    }
};
