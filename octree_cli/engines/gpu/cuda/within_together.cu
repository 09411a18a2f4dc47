// All neighbours within a radius, in rows of up to K, for 32 queries to a warp.
//
// A row is as long as its count, so nothing has to be selected. Each lane queues its hits along
// the count's trail and sorts them once, by their rough distances. Then the warp measures and
// writes them all, with a lane for each hit, so that rows of any length keep it busy.

#include "group.cuh"
#include "networks.cuh"
#include "row.cuh"
#include "trail.cuh"

// A hit is one word: its share of the squared radius, in STEPS, then its name. The query is step 0.
constexpr int K = ITEMS, NAMES = WARP * (Trail::LONGEST + 1);
constexpr float STEPS = 0x1p32f / NAMES - 8;
constexpr unsigned NO_HIT = ~0u;

using Queues = unsigned[K + 1][WARP];  // a column for each lane; the last row takes any overflow

struct alignas(16) Owner {
    Point query;
    long long shift;  // from a hit's place among the group's to its place in the result
};

// Returns how many hits this lane has. `self` is the name of its query, which is no hit.
__device__ inline int queue_hits(const Group& group, const Trail::Stop* stops, int length,
                                 unsigned self, bool leads, Ring ring, Queues& queues) {
    float scale = min(STEPS / group.bound, 1e38f);
    int found = leads;
    if (leads) queues[0][lane_id()] = self;
    auto offer = [&](Candidate candidate, bool allowed) {
        float square = rough_square(candidate, group.query);
        // Adding 2^23 leaves the nearest whole number in the low bits.
        unsigned step = bits_of(fmaf(square, scale, 0x1p23f + 1));
        if (square <= group.bound && allowed)
            queues[min(found++, K)][lane_id()] = step * NAMES + candidate.name;
    };

    Point ahead = group.index.point(stops[0].leaf, lane_id());
    for (int stop = 0; stop < length; stop++) {
        float3 p = group.local(ahead);
        ahead = group.index.point(stops[min(stop + 1, length - 1)].leaf, lane_id());
        unsigned lanes = stops[stop].lanes, name = WARP * stop + lane_id();
        ring.add({p.x, p.y, p.z, name}, lanes >> lane_id() & 1, lanes);
        if (stop + 1 == length) ring.pad();
        __syncwarp();
        while (ring.has_chunk()) {
            if (ring.head < WARP)  // the home leaf
                ring.for_each_in_chunk([&](Candidate c) { offer(c, c.name != self); });
            else
                ring.for_each_in_chunk([&](Candidate c) { offer(c, true); });
        }
        __syncwarp();
    }
    return found;
}

// Sorts each lane's hits, and lays them end to end from `first` on, as its number and their names.
template <int SIZE>
__device__ inline void sort_and_pack(Queues& queues, int found, int first) {
    constexpr int PADDED = power_of_two_from(SIZE);  // the compiler drops the steps on padding
    unsigned hits[PADDED], *packed = queues[0] + first;
#pragma unroll
    for (int i = 0; i < PADDED; i++)
        hits[i] = i < SIZE && i < found ? queues[i][lane_id()] : NO_HIT;
    sort<PADDED>(hits);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < SIZE; i++)
        if (i < found) packed[i] = lane_id() * NAMES + hits[i] % NAMES;
}

// The ends of a row share their sectors with other rows, which a write would have to wait for.
template <typename T>
__device__ inline void prefetch_ends(const T* row, int length) {
    if (length) prefetch(row), prefetch(row + length - 1);
}

// Rough distances leave near ties in any order, and a scan on a grid of millimetres has many.
// This is an odd-even sort of the lanes' hits, in which only those of one owner trade places.
__device__ inline void settle_ties(Square& square, int& row, int owner) {
    for (bool traded = true; __any_sync(ALL_LANES, traded);) {
        traded = false;
#pragma unroll
        for (int parity = 0; parity < 2; parity++) {
            bool is_lower = lane_id() % 2 == parity;
            int other = min(max(lane_id() + (is_lower ? 1 : -1), 0), WARP - 1);
            Square their_square = __shfl_sync(ALL_LANES, square, other);
            int their_row = __shfl_sync(ALL_LANES, row, other);
            bool is_reversed = is_lower ? their_square < square : square < their_square;
            if (__shfl_sync(ALL_LANES, owner, other) == owner && is_reversed)
                square = their_square, row = their_row, traded = true;
        }
    }
}

// Each round of 32 hits is written in order. Returns the lanes whose rows are out of order where
// two rounds meet.
__device__ inline unsigned write_hits(const Index& index, const Lists& lists,
                                      const Trail::Stop* stops, const Owner* owners,
                                      const unsigned* packed, int count) {
    constexpr int IN_FLIGHT = 4;
    unsigned disordered = 0;
    Square carried = 0;  // in lane 0, of the last hit of the round before
    for (int first = lane_id(); first - lane_id() < count; first += IN_FLIGHT * WARP) {
        Point points[IN_FLIGHT];
        int rows[IN_FLIGHT], lanes[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            unsigned hit = packed[min(first + i * WARP, count - 1)];
            int leaf = stops[hit % NAMES / WARP].leaf;
            points[i] = index.point(leaf, hit % WARP), lanes[i] = hit / NAMES;
            rows[i] = __ldg(index.rows + WARP * leaf + hit % WARP);
        }
        Square squares[IN_FLIGHT], last;
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) squares[i] = between(points[i], owners[lanes[i]].query);

        // The owners of this lane's hits that are nearer than the one before them.
        auto owners_of_late = [&] {
            unsigned late = 0;
            last = carried;
#pragma unroll
            for (int i = 0, at = first; i < IN_FLIGHT; i++, at += WARP) {
                Square rotated = __shfl_sync(ALL_LANES, squares[i], lane_id() - 1);
                bool is_nearer = at < count && squares[i] < (lane_id() ? rotated : last);
                if (is_nearer && packed[at - 1] / NAMES == lanes[i]) late |= 1u << lanes[i];
                last = rotated;
            }
            return late;
        };
        if (__any_sync(ALL_LANES, owners_of_late())) {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                settle_ties(squares[i], rows[i], first + i * WARP < count ? lanes[i] : NONE);
            disordered |= owners_of_late();
        }
        carried = last;

#pragma unroll
        for (int i = 0, at = first; i < IN_FLIGHT; i++, at += WARP) {
            if (at >= count) continue;
            long long place = owners[lanes[i]].shift + at;
            lists.distances[place] = root(squares[i]), lists.indices[place] = rows[i];
        }
    }
    return warp_or(disordered);
}

// Answers the groups whose longest row, or `longest` if that is less, is `shortest` to K long.
extern "C" __global__ void __launch_bounds__(WARP, K > 64 ? 10 : 16)
within_together(const __grid_constant__ Index index, Batch batch, Real limit, Reach reach,
                const Trail* __restrict__ trails, Lists lists, int shortest, int longest,
                Tasks* tasks) {
    __shared__ Trail::Stop stops[Trail::LONGEST];
    __shared__ Queues queues;
    __shared__ union {
        Candidate slots[Ring::SIZE];
        Owner owners[WARP];
    } shared;

    const Trail& trail = trails[blockIdx.x];
    if (trail.most_hits < shortest) return;  // sooner than from the rows, which lie far apart
    int stop_count = trail.most_hits == Trail::LOST ? 0 : trail.length;
    for (int i = lane_id(); i < stop_count; i += WARP) stops[i] = trail.stops[i];
    __syncwarp();

    Group group(index, batch);
    int row = batch.rows[group.number], length = group.real ? lists.length(row) : 0;
    int in_group = min(-warp_min(-length), longest);
    if (in_group < shortest || in_group > K) return;

    Point query = batch.points[group.number];
    float radius = group.outer(root(reach.squared(query, limit)));
    bool searching = length && length <= K && stop_count;
    group.bound = searching ? radius * radius : -infinity();
    unsigned self = batch.own() ? lane_id() : NO_HIT;
    bool leads = searching && lists.lead;
    int found = 0;
    if (__any_sync(ALL_LANES, searching))
        found = queue_hits(group, stops, stop_count, self, leads, {shared.slots}, queues);

    // A hit that is not in the count lies at the very edge of the ball. It is rare enough to leave.
    bool left = length && found != length;
    tasks->add_if(left, {group.number, float(infinity())});
    if (left) length = 0;

    int stop = warp_running_sum(length), count = __shfl_sync(ALL_LANES, stop, WARP - 1);
    long long start = lists.start(row);
    prefetch_ends(lists.distances + start, length), prefetch_ends(lists.indices + start, length);
    shared.owners[lane_id()] = {query, start - (stop - length)};
    if (in_group <= K / 2) sort_and_pack<K / 2>(queues, length, stop - length);
    else if (in_group <= 3 * K / 4) sort_and_pack<3 * K / 4>(queues, length, stop - length);
    else sort_and_pack<K>(queues, length, stop - length);
    __syncwarp();
    unsigned disordered = write_hits(index, lists, stops, shared.owners, queues[0], count);
    __syncwarp();
    Row own = {lists.distances + start, lists.indices + start};
    if (disordered >> lane_id() & 1) own.join_slices(WARP - (stop - length) % WARP, WARP, length);
}
