// Lists of up to K neighbours, for 32 queries to a warp.
//
// A hit is one word: the leading bits of its rough squared distance, then its name. Each lane
// queues its hits in shared memory, and all merge theirs into their lists at once, by a network.
// If the first hit outside a list is clearly farther than the last inside, the list holds the right
// points. Their exact distances then settle the order.

#include "group.cuh"
#include "networks.cuh"

constexpr int K = ITEMS;
constexpr int MERGED = K < 16 ? K : K < 64 ? 16 : 32;  // hits that one merge takes from a queue
constexpr int FULL = MERGED + MERGED / 2;              // a longer queue is merged
constexpr int RESIDENT = K <= 16 ? 24 : K <= 32 ? 20 : K <= 64 ? 14 : 8;
constexpr int SEED_CHUNKS = WARP / CHUNK;
constexpr int MOST_LEAVES = K < 64 ? 128 : 256;
constexpr unsigned NAME = WARP * MOST_LEAVES - 1, NO_HIT = ~0u;
constexpr int SLICE = K < WARP ? K : WARP;  // entries of each list that are written at a time

using Source = Candidates<MOST_LEAVES>;

struct Shared {
    Source::Shared candidates;
    union {
        unsigned queues[FULL + CHUNK][WARP];
        unsigned slices[WARP][SLICE + 1];
    };
};

// The lists and queues of a warp's lanes. A list shorter than K begins with zeros.
struct Selection {
    unsigned list[K], runner_up = NO_HIT;
    // A lane's queue is a column of `queues`. Counting its length in bytes saves instructions.
    static constexpr int STEP = WARP * sizeof(unsigned);
    char* const queues;
    int end = sizeof(unsigned) * lane_id();

    __device__ unsigned& queued(int at) { return *reinterpret_cast<unsigned*>(queues + at); }

    __device__ Selection(Shared& shared, int wanted) : queues(reinterpret_cast<char*>(shared.queues)) {
#pragma unroll
        for (int i = 0; i < K; i++) list[i] = i < K - wanted ? 0 : NO_HIT;
    }

    __device__ void offer(Candidate candidate, const Group& group, bool allowed) {
        float square = rough_square(candidate, group.query);
        if (square <= group.bound && allowed) {
            queued(end) = bits_of(square) & ~NAME | candidate.name;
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
        runner_up = min(runner_up, keep_least(list, hits));
    }

    // No less than the rough distance to the list's last. NaN until it is full, which min ignores.
    __device__ float radius() const {
        float square = __uint_as_float(list[K - 1] | NAME), radius;
        asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(radius) : "f"(square));
        return radius;
    }
};

// Writes the rows of all lanes, the lanes side by side on a row so that stores are dense.
// Returns whether this lane's row may be out of order.
__device__ inline bool write_rows(const Index& index, const Batch& batch, const Lists& lists,
                                  Shared& shared, const Source& source, const unsigned (&list)[K],
                                  int number, long long start, int length) {
    constexpr int IN_FLIGHT = SLICE < 4 ? SLICE : 4, ROWS_AT_ONCE = WARP / SLICE;
    Point query = batch.points[number];
    int entry = lane_id() % SLICE, home = batch.first_place / WARP + blockIdx.x;
    unsigned unsorted = K > SLICE ? ALL_LANES : 0;
#pragma unroll
    for (int first = 0; first < K; first += SLICE) {
        if (!__any_sync(ALL_LANES, first + SLICE > K - length)) continue;
        __syncwarp();
#pragma unroll
        for (int i = 0; i < SLICE; i++) shared.slices[lane_id()][i] = list[first + i];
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

// An insertion sort, since only near ties are out of order.
__device__ inline void sort_row(Real* distances, int* indices, int length) {
    Square highest = 0;
    for (int next = 0; next < length; next++) {
        Real distance = distances[next];
        if (bits_of(distance) < highest) {
            int index = indices[next], at = next;
            for (; at && bits_of(distance) < bits_of(distances[at - 1]); at--)
                distances[at] = distances[at - 1], indices[at] = indices[at - 1];
            distances[at] = distance, indices[at] = index;
        }
        highest = max(highest, bits_of(distance));
    }
}

// `radius` is no less than the distance to any neighbour.
extern "C" __global__ void __launch_bounds__(WARP, RESIDENT)
nearest_together(const __grid_constant__ Index index, Batch batch, float radius, Lists lists,
                 Tasks* tasks) {
    __shared__ Shared shared;
    Group group(index, batch);
    int row = batch.rows[group.number], length = lists.length(row), wanted = length - lists.lead;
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

        int kept = !more || (chunks == SEED_CHUNKS && !lists.offsets) ? 0 : FULL;
        if (selection.any_queue_over(kept)) {
            do selection.merge();
            while (selection.any_queue_over(kept));
            group.set_radius(searching ? group.outer(min(selection.radius(), radius)) : -infinity());
        }
        if (!more) break;
    }

    bool bounded = group.outer(selection.radius()) < WIDEST;
    bool clear = !(__uint_as_float(selection.runner_up & ~NAME) <= group.bound);
    bool sure = searching ? bounded && clear && !source.gave_up() : wanted == 0;
    tasks->add_if(group.real && !sure,
                  {group.number, searching && bounded ? group.bound : float(infinity())});

    long long start = lists.start(row);
    if (!group.real || !sure) length = 0;
    if (write_rows(index, batch, lists, shared, source, selection.list, group.number, start, length))
        sort_row(lists.distances + start, lists.indices + start, length);
}
