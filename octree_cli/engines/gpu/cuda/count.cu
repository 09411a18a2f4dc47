// The number of points within a radius of each query.

#include "group.cuh"
#include "trail.cuh"

constexpr int MOST_LEAVES = 256;
using Source = Candidates<MOST_LEAVES>;

// `hit_lanes` has a word for each leaf of the walk. Those without a hit are left out.
__device__ inline void write_trail(Trail& trail, const Source& source, const unsigned* hit_lanes,
                                   bool seen_all) {
    __syncwarp();
    int length = 0;
    for (int slot = lane_id(); slot - lane_id() < source.leaves; slot += WARP) {
        unsigned lanes = hit_lanes[slot], kept = __ballot_sync(ALL_LANES, lanes);
        int at = length + __popc(kept & lanes_below());
        if (lanes && at < Trail::LONGEST) trail.stops[at] = {source.shared.leaves[slot], lanes};
        length += __popc(kept);
    }
    bool is_whole = __all_sync(ALL_LANES, seen_all) && length <= Trail::LONGEST;
    if (lane_id() == 0) trail.length = is_whole ? length : 0;
}

// For 32 queries to a warp. `trails` is null, or has one for each warp to write.
extern "C" __global__ void __launch_bounds__(WARP)
count_together(const __grid_constant__ Index index, Batch batch, Real limit, Reach reach,
               int most, int* counts, Tasks* tasks, Trail* trails) {
    __shared__ Source::Shared shared;
    __shared__ unsigned hit_lanes[MOST_LEAVES];
    for (int slot = lane_id(); trails && slot < MOST_LEAVES; slot += WARP) hit_lanes[slot] = 0;

    Group group(index, batch);
    group.nearest_first = false;
    Square bound = reach.squared(batch.points[group.number], limit);
    float radius = root(bound);
    group.set_radius(group.outer(radius));
    float inner = min(group.inner(radius), WIDEST), inner_bound = inner * abs(inner);
    Source source(shared, group, group.home(batch));

    float surely = 0;  // floats keep the integer units free
    int perhaps = 0;
    while (__any_sync(ALL_LANES, surely < most) && source.fill(group)) {
        const Candidate* chunk = source.ring.chunk();
        float hit_bits = 0, bit = 1;
        source.ring.for_each_in_chunk([&](Candidate candidate) {
            float square = rough_square(candidate, group.query);
            if (square <= inner_bound) surely++;
            if (square <= group.bound) hit_bits += bit;
            bit *= 2;
        });
        perhaps += __popc(unsigned(hit_bits));
        if (trails && warp_or(unsigned(hit_bits)) >> lane_id() & 1) {
            unsigned name = chunk[lane_id()].name;
            atomicOr(&hit_lanes[name / WARP], 1u << name % WARP);
        }
    }

    bool seen_all = !source.gave_up() && group.outer(radius) < WIDEST;
    if (trails) write_trail(trails[blockIdx.x], source, hit_lanes, seen_all);
    bool answered = seen_all || surely >= most;
    bool contested = seen_all && surely < min(perhaps, most);
    if (__any_sync(ALL_LANES, contested)) {
        group.set_radius(contested ? group.outer(radius) : -infinity());
        Point query = batch.points[group.number];
        source.revisit(group, [&](Candidate candidate) {
            float square = rough_square(candidate, group.query);
            if (square <= inner_bound || !(square <= group.bound)) return;
            Point exact = index.point(source.leaf_of(candidate.name), candidate.name % WARP);
            surely += between(exact, query) < bound;
        });
    }
    tasks->add_if(group.real && !answered, {group.number});
    if (group.real && answered) counts[batch.rows[group.number]] = min(int(surely), most);
}

// Counts the nodes that lie wholly in the ball instead of entering them.
struct Counter : Alone {
    int count;

    __device__ bool enters(int lane, int node) {
        if (__shfl_sync(ALL_LANES, farthest, lane) >= bound) return true;
        long long size = WARP;
        for (; node < index.first_leaf; size *= WARP) node = WARP * node + 1;
        count += min(size, 1ll * index.count - WARP * (node - index.first_leaf));
        return false;
    }
};

// For the `tasks`, or else the whole batch, with one query to a warp.
extern "C" __global__ void __launch_bounds__(WARP)
count_alone(const __grid_constant__ Index index, Batch batch, Real limit, Reach reach, int most,
            int* counts, const Tasks* tasks) {
    for (int turn = blockIdx.x; turn < (tasks ? tasks->count : batch.count); turn += gridDim.x) {
        int query = tasks ? (tasks->listed + turn)->query : turn;
        Point position = batch.points[query];
        Counter guide = {{index, position, reach.squared(position, limit)}, 0};
        Walk walk;
        walk.start_at_root(index, guide);
        for (int leaf; guide.count < most && (leaf = walk.next_leaf(index, guide)) != NONE;) {
            Square square = between(index.point(leaf, lane_id()), guide.query);
            guide.count += __popc(__ballot_sync(ALL_LANES, square < guide.bound));
        }
        if (lane_id() == 0) counts[batch.rows[query]] = min(guide.count, most);
    }
}
