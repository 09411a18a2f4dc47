// A warp's queue of points in shared memory, which every lane reads, CHUNK at a time.

struct alignas(16) Candidate {
    float x, y, z;
    unsigned name;  // 32 * the count of leaves before its own + its lane in that
};

constexpr int CHUNK = 16;

struct Ring {
    static constexpr int SIZE = 2 * WARP;

    Candidate* slots;
    unsigned head = 0, tail = 0;  // count the points that have left and entered

    __device__ bool has_chunk() const { return tail - head >= CHUNK; }
    __device__ const Candidate* chunk() const { return slots + head % SIZE; }

    // Every lane must call this.
    __device__ void add(Candidate own, bool is_wanted) {
        unsigned lanes = __ballot_sync(ALL_LANES, is_wanted);
        if (is_wanted) slots[(tail + __popc(lanes & lanes_below())) % SIZE] = own;
        tail += __popc(lanes);
    }

    // Fills up the last chunk with points at infinity.
    __device__ void pad() {
        unsigned spare = (head - tail) % CHUNK;
        if (lane_id() < spare) slots[(tail + lane_id()) % SIZE] = {float(infinity())};
        tail += spare;
    }

    template <typename Visit>
    __device__ void for_each_in_chunk(Visit visit) {
        constexpr int AT_ONCE = 4;
        const Candidate* taken = chunk();
        head += CHUNK;
#pragma unroll
        for (int first = 0; first < CHUNK; first += AT_ONCE) {
            Candidate some[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) some[i] = taken[first + i];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) visit(some[i]);
        }
    }
};
