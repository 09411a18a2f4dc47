// Lists of up to K neighbours, for 32 queries to a warp.
//
// A hit is one word: the leading bits of its rough squared distance, then its name. Each lane
// queues its hits in shared memory, and all merge theirs into their lists at once, by a network.
// Exact distances settle the order of the rows, and which of any near ties comes last.

#include "group.cuh"
#include "networks.cuh"

constexpr int K = ITEMS;
constexpr int MERGED = K < 16 ? K : 16;  // hits that a merge takes; a longer queue is merged
constexpr int SEED_CHUNKS = WARP / CHUNK;
constexpr int MOST_LEAVES = K < 48 ? 128 : 256;
constexpr unsigned NAME = WARP * MOST_LEAVES - 1, NO_HIT = ~0u;
constexpr int SLICE = K < WARP ? power_of_two_from(K) : WARP;  // of each list, written at a time

// Warps for each processor. The walk waits on memory, so they get few registers beside the list.
constexpr int RESIDENT = 4 * (512 / (K + 56)), MOST_BLOCKS = __CUDA_ARCH__ == 900 ? 32 : 16;

using Source = Candidates<MOST_LEAVES>;

struct Shared {
    Source::Shared candidates;
    union {
        unsigned queues[MERGED + CHUNK][WARP];
        unsigned slices[WARP][SLICE + 1];
    };
};

__device__ inline unsigned hit_of(float square, Candidate candidate) {
    return bits_of(square) & ~NAME | candidate.name;
}

// The lists and queues of a warp's lanes. A list ends with one spare hit, and if fewer than K are
// wanted, it begins with zeros.
struct Selection {
    unsigned list[K + 1], ousted = NO_HIT;  // the least that has left the list
    // A lane's queue is a column of `queues`. Counting its length in bytes saves instructions.
    static constexpr int STEP = WARP * sizeof(unsigned);
    char* const queues;
    int end = sizeof(unsigned) * lane_id();

    __device__ unsigned& queued(int at) { return *reinterpret_cast<unsigned*>(queues + at); }

    __device__ Selection(Shared& shared, int wanted) : queues(reinterpret_cast<char*>(shared.queues)) {
#pragma unroll
        for (int i = 0; i <= K; i++) list[i] = i < K - wanted ? 0 : NO_HIT;
    }

    __device__ void offer(Candidate candidate, const Group& group, bool allowed) {
        float square = rough_square(candidate, group.query);
        if (square <= group.bound && allowed) {
            queued(end) = hit_of(square, candidate);
            end += STEP;
        }
    }

    __device__ bool any_queue_over(int length) const {
        return __any_sync(ALL_LANES, end >= STEP * (length + 1));
    }

    __device__ void merge() {
        unsigned hits[MERGED];
#pragma unroll
        for (int i = 0; i < MERGED; i++) hits[i] = end >= STEP * (i + 1) ? queued(end - STEP * (i + 1)) : NO_HIT;
        end = max(end - STEP * MERGED, int(sizeof(unsigned)) * lane_id());
        ousted = min(ousted, keep_least(list, hits));
    }

    // No less than the rough distance to the last hit wanted. NaN until there is one, which min ignores.
    __device__ float radius() const {
        float square = __uint_as_float(list[K - 1] | NAME), radius;
        asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(radius) : "f"(square));
        return radius;
    }
};

// Writes the rows of all lanes, the lanes side by side on a row so that stores are dense.
// Returns whether this lane's row may be out of order.
__device__ inline bool write_rows(const Index& index, const Batch& batch, const Lists& lists,
                                  Shared& shared, const Source& source, const unsigned (&list)[K + 1],
                                  int number, long long start, int length) {
    constexpr int IN_FLIGHT = SLICE < 4 ? SLICE : 4, ROWS_AT_ONCE = WARP / SLICE;
    Point query = batch.points[number];
    int entry = lane_id() % SLICE, home = batch.first_place / WARP + blockIdx.x;
    unsigned unsorted = K > SLICE ? ALL_LANES : 0;
#pragma unroll
    for (int first = (K - 1) % SLICE + 1 - SLICE; first < K; first += SLICE) {
        if (!__any_sync(ALL_LANES, first + SLICE > K - length)) continue;
        __syncwarp();
#pragma unroll
        for (int i = max(-first, 0); i < SLICE; i++) shared.slices[lane_id()][i] = list[first + i];
        __syncwarp();
#pragma unroll 1
        for (int owners = lane_id() / SLICE; owners < WARP; owners += IN_FLIGHT * ROWS_AT_ONCE) {
            int ranks[IN_FLIGHT], rows[IN_FLIGHT];
            Point points[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                int owner = owners + i * ROWS_AT_ONCE;
                ranks[i] = first + entry - K + __shfl_sync(ALL_LANES, length, owner);
                unsigned hit = ranks[i] < 0 ? 0 : shared.slices[owner][entry];
                bool self = ranks[i] == 0 && lists.lead;
                int leaf = self ? home : source.leaf_of(hit), lane = self ? owner : hit % WARP;
                points[i] = index.point(leaf, lane);
                rows[i] = __ldg(index.rows + WARP * leaf + lane);
            }
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                int owner = owners + i * ROWS_AT_ONCE;
                Square square = between(points[i], of_lane(query, owner));
                Square before = __shfl_up_sync(ALL_LANES, square, 1, SLICE);
                if (ranks[i] > 0 && square < before) unsorted |= 1u << owner;
                long long at = __shfl_sync(ALL_LANES, start, owner) + ranks[i];
                Real distance = root(square);
                if (ranks[i] >= 0) lists.distances[at] = distance, lists.indices[at] = rows[i];
            }
        }
    }
    __syncwarp();
    return warp_or(unsorted) >> lane_id() & 1;
}

// One lane's row, in which only near ties are out of order.
struct Row {
    Real* distances;
    int* indices;

    // Overwrites the entry `at`, and moves up those before it that are farther.
    __device__ void insert(int at, Real distance, int index) const {
        for (; at && bits_of(distance) < bits_of(distances[at - 1]); at--)
            distances[at] = distances[at - 1], indices[at] = indices[at - 1];
        distances[at] = distance, indices[at] = index;
    }

    __device__ void sort(int length) const {
        Square highest = 0;
        for (int at = 0; at < length; at++) {
            Real distance = distances[at];
            if (bits_of(distance) < highest) insert(at, distance, indices[at]);
            highest = max(highest, bits_of(distance));
        }
    }
};

// Answers the groups whose longest row, of those up to `longest`, is `shortest` to K long.
extern "C" __global__ void __launch_bounds__(WARP, RESIDENT < MOST_BLOCKS ? RESIDENT : MOST_BLOCKS)
nearest_together(const __grid_constant__ Index index, Batch batch, Real limit, Lists lists,
                 int shortest, int longest, Tasks* tasks) {
    __shared__ Shared shared;
    Group group(index, batch);
    int row = batch.rows[group.number], length = lists.length(row), wanted = length - lists.lead;
    int in_group = -warp_min(length <= longest ? -length : 0);
    if (in_group < shortest || in_group > K) return;

    float radius = root(bits_of(limit));
    bool searching = group.real && wanted > 0 && length <= K;
    group.set_radius(searching ? group.outer(radius) : -infinity());
    Source source(shared.candidates, group, group.home(batch));
    Selection selection(shared, wanted);

    unsigned self = batch.own() ? lane_id() : NO_HIT;  // its name, in the home leaf
    for (int chunks = 1;; chunks++) {
        bool more = source.fill(group);
        if (more && chunks <= SEED_CHUNKS)
            source.for_each_in_chunk([&](Candidate c) { selection.offer(c, group, c.name != self); });
        else if (more)
            source.for_each_in_chunk([&](Candidate c) { selection.offer(c, group, true); });

        int kept = !more || (chunks == SEED_CHUNKS && !lists.offsets) ? 0 : MERGED;
        if (selection.any_queue_over(kept)) {
            do selection.merge();
            while (selection.any_queue_over(kept));
            group.set_radius(searching ? group.outer(min(selection.radius(), radius)) : -infinity());
        }
        if (!more) break;
    }

    float last_radius = group.outer(selection.radius());
    bool bounded = searching && last_radius < WIDEST, answered = bounded && !source.gave_up();
    bool left = group.real && wanted > 0 && !answered;
    tasks->add_if(left, {group.number, bounded ? group.bound : float(infinity())});

    long long start = lists.start(row);
    if (!group.real || left) length = 0;
    Row own = {lists.distances + start, lists.indices + start};
    if (write_rows(index, batch, lists, shared, source, selection.list, group.number, start, length))
        own.sort(length);

    // Near ties with the last of a row: mostly none or the spare, and on a grid many more.
    auto challenge = [&](unsigned name) {
        int leaf = source.leaf_of(name), lane = name % WARP;
        Real distance = root(between(index.point(leaf, lane), batch.points[group.number]));
        if (bits_of(distance) < bits_of(own.distances[length - 1]))
            own.insert(length - 1, distance, index.rows[WARP * leaf + lane]);
    };
    auto ties = [&](unsigned hit) { return answered && __uint_as_float(hit & ~NAME) <= group.bound; };
    if (ties(selection.list[K])) challenge(selection.list[K]);
    bool contested = ties(selection.ousted);
    if (!__any_sync(ALL_LANES, contested)) return;
    group.set_radius(contested ? last_radius : -infinity());
    source.revisit(group, [&](Candidate candidate) {
        float square = rough_square(candidate, group.query);
        bool listed = hit_of(square, candidate) <= selection.list[K] || candidate.name == self;
        if (square <= group.bound && !listed) challenge(candidate.name);
    });
}
