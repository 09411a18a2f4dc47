// All neighbours within a radius, for 32 queries to a block.
//
// A row is as long as its count, so nothing has to be selected. The block finds the hits of many
// rows along the count's trail, by their rough distances. Every later step has a thread for each
// hit, so that rows of any length keep it busy.

#include "group.cuh"
#include "pool.cuh"
#include "trail.cuh"

constexpr int MOST_HITS = Pool::SIZE - 16;  // the rest is for points just outside a ball

// The group's rows, one for each lane.
struct Rows {
    struct Owner {
        Point query;
        Square bound;
        float per_square, first_bucket;  // its buckets, among those of the whole group
    };

    Point origin;
    float4 balls[WARP];  // rough: a query from the origin, and minus its squared radius
    Owner owners[WARP];
    int lengths[WARP];       // 0 for those that are too long
    long long shifts[WARP];  // from a hit's place among the group's to its place in the result
};

// The points of the trail.
struct Nearby {
    struct Entry {
        unsigned place;
        int row;
    };

    Entry* entries;
    int count;
};

// Consecutive rows whose hits fit the pool.
struct Pass {
    unsigned lanes;
    int first_hit, hits;
};

// The ends of a row share their sectors with other rows, which a write would have to wait for.
template <typename T>
__device__ inline void prefetch_ends(const T* row, int length) {
    if (length) prefetch(row), prefetch(row + length - 1);
}

// For one warp. Returns whether this lane's row is too long.
__device__ inline bool describe(Rows& rows, const Index& index, const Batch& batch, Real limit,
                                Reach reach, const Lists& lists) {
    Group group(index, batch, int(WARP * blockIdx.x + lane_id()));
    int lane = lane_id(), row = batch.rows[group.number];
    long long start = lists.start(row);
    int length = group.real ? lists.length(row) : 0;
    bool is_too_long = length > MOST_HITS;
    if (is_too_long) length = 0;
    prefetch_ends(lists.distances + start, length), prefetch_ends(lists.indices + start, length);

    Point query = batch.points[group.number];
    Square bound = reach.squared(query, limit);
    float radius = group.outer(root(bound)), rough_bound = radius * radius;
    int before = warp_running_sum(length) - length;
    if (lane == 0) rows.origin = group.origin;
    rows.balls[lane] = {group.query.x, group.query.y, group.query.z, -rough_bound};
    rows.owners[lane] = {query, bound, min((length - 1) / rough_bound, 1e38f), float(before)};
    rows.lengths[lane] = length, rows.shifts[lane] = start - before;
    return is_too_long;
}

// For all other warps. Returns how many points the trail has, or 0 if they are lost or do not fit.
__device__ inline int list_places(Nearby::Entry* entries, int room, const Trail& trail) {
    int listed = 0, first = 0;
    do {
        Trail::Stop own = trail.stops[min(first + lane_id(), Trail::LONGEST - 1)];
        int stops = min(trail.length - first, WARP);
        int size = lane_id() < stops ? __popc(own.lanes) : 0, end = listed + warp_running_sum(size);
        listed = __shfl_sync(ALL_LANES, end, WARP - 1);
        if (listed > room) return 0;
        for (int stop = warp_id() - 1; stop < stops; stop += WARPS - 1) {
            unsigned lanes = __shfl_sync(ALL_LANES, own.lanes, stop);
            int at = __shfl_sync(ALL_LANES, end - size, stop) + __popc(lanes & lanes_below());
            int place = WARP * __shfl_sync(ALL_LANES, own.leaf, stop) + lane_id();
            if (lanes >> lane_id() & 1) entries[at].place = place;
        }
    } while ((first += WARP) < trail.length);
    return listed;
}

// Those of the `lanes` whose balls may hold the point.
__device__ inline unsigned owners_of(float3 p, const float4* balls, unsigned lanes) {
    constexpr int AT_ONCE = 4;
    int lowest = (__ffs(lanes) - 1) & -AT_ONCE;
    unsigned inside = 0;
#pragma unroll 1
    for (int first = (31 - __clz(lanes)) & -AT_ONCE; first >= lowest; first -= AT_ONCE) {
#pragma unroll
        for (int i = AT_ONCE - 1; i >= 0; i--) {
            float4 ball = balls[first + i];
            float x = p.x - ball.x, y = p.y - ball.y, z = p.z - ball.z;
            float beyond = fmaf(z, z, fmaf(y, y, fmaf(x, x, ball.w)));
            inside = __funnelshift_l(bits_of(beyond), inside, 1);  // takes in the sign
        }
    }
    return inside << lowest & lanes;
}

__device__ inline void find_hits(Pool& pool, const Index& index, const Point* __restrict__ points,
                                 const Rows& rows, Nearby nearby, Pass pass, bool skips_self) {
    for (int turn = threadIdx.x; turn - lane_id() < nearby.count; turn += THREADS) {
        Nearby::Entry& entry = nearby.entries[min(turn, nearby.count - 1)];
        int row = __ldg(index.rows + entry.place);
        float3 p = measured_from(rows.origin, points[entry.place]);
        unsigned owners = owners_of(p, rows.balls, pass.lanes);
        if (skips_self && turn < WARP) owners &= ~(1u << turn);
        if (turn < nearby.count) entry.row = row;
        pool.add(turn < nearby.count ? owners : 0, turn);
    }
}

// Gives each of `count` hits its exact square and its bucket.
__device__ inline void measure_hits(Pool& pool, const Point* __restrict__ points, const Rows& rows,
                                    Nearby nearby, Pass pass, int count) {
    constexpr int IN_FLIGHT = 3;
    // Adding 2^23 leaves the nearest whole number in the low bits.
    float to_pass = 0x1p23f - pass.first_hit;
    for (int first = threadIdx.x; first < count; first += IN_FLIGHT * THREADS) {
        Hit hits[IN_FLIGHT];
        Point found[IN_FLIGHT];
#pragma unroll
        for (int i = 0, at = first; i < IN_FLIGHT; i++, at += THREADS) {
            hits[i] = at < count ? pool.hits[at] : Hit{0};
            found[i] = points[nearby.entries[hits[i].candidate()].place];
        }
#pragma unroll
        for (int i = 0, at = first; i < IN_FLIGHT && at < count; i++, at += THREADS) {
            const Rows::Owner& owner = rows.owners[hits[i].owner()];
            Square square = between(found[i], owner.query);
            float shifted = fmaf(roughly(square), owner.per_square, owner.first_bucket + to_pass);
            bool is_outside = count > pass.hits && square >= owner.bound;
            unsigned bucket = is_outside ? Hit::NO_BUCKET : bits_of(shifted) & 0xffff;
            pool.assign(at, hits[i], square, bucket);
        }
    }
}

__device__ inline void write_hits(const Lists& lists, const Pool& pool, const Rows& rows,
                                  Nearby nearby, Pass pass) {
    for (int at = threadIdx.x; at < pass.hits; at += THREADS) {
        Hit hit = pool.hits[at];
        Square square = pool.squares[at];
        long long place = rows.shifts[hit.owner()] + (pass.first_hit + pool.rank(hit, square));
        lists.distances[place] = root(square);
        lists.indices[place] = nearby.entries[hit.candidate()].row;
    }
}

// `points` are the index's. The dynamic shared memory has `room` entries.
extern "C" __global__ void __launch_bounds__(THREADS, 8)
within_together(const __grid_constant__ Index index, const Point* __restrict__ points, Batch batch,
                Real limit, Reach reach, const Trail* __restrict__ trails, Lists lists, int room,
                Tasks* tasks) {
    extern __shared__ Nearby::Entry entries[];
    __shared__ int listed;
    __shared__ Rows rows;
    __shared__ Pool pool;

    bool is_left = false;  // in the first warp: whether this lane's row becomes a task
    if (warp_id() == 0) {
        is_left = describe(rows, index, batch, limit, reach, lists);
    } else if (int count = list_places(entries, room, trails[blockIdx.x]); threadIdx.x == WARP) {
        listed = count, pool.claimed = pool.ends[0] = 0;
    }
    __syncthreads();

    Nearby nearby = {entries, listed};
    int length = rows.lengths[lane_id()], end = warp_running_sum(length), first_hit = 0;
    if (!nearby.count) is_left |= length > 0, length = 0;
    for (unsigned waiting = __ballot_sync(ALL_LANES, length); waiting;) {
        unsigned lanes = waiting & __ballot_sync(ALL_LANES, end - first_hit <= MOST_HITS);
        Pass pass = {lanes, first_hit, __shfl_sync(ALL_LANES, end, 31 - __clz(lanes)) - first_hit};
        waiting ^= lanes, first_hit += pass.hits;

        pool.empty_buckets();
        find_hits(pool, index, points, rows, nearby, pass, batch.own() && !lists.lead);
        __syncthreads();
        int count = pool.claimed;
        if (count <= Pool::SIZE) measure_hits(pool, points, rows, nearby, pass, count);
        __syncthreads();
        if (threadIdx.x == 0) pool.claimed = 0;
        if (count <= Pool::SIZE && pool.fill_buckets(count))
            write_hits(lists, pool, rows, nearby, pass);
        else
            is_left |= lanes >> lane_id() & 1;
        if (waiting) __syncthreads();
    }
    int query = WARP * blockIdx.x + lane_id();
    if (warp_id() == 0) tasks->add_if(is_left, {query, float(infinity())});
}
