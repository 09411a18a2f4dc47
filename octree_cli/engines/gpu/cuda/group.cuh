// 32 queries that lie close together, one to a lane, and the points that may be their neighbours.
//
// Distances here are rough, and in float32 whatever the cloud's precision: float64 points are
// measured from one of the queries. Radii carry a margin for that rounding, and the few points
// that fall within the margin are measured again, exactly.
//
// A block that walks is one warp, which lets the compiler see that its lanes branch alike.

#include "walk.cuh"
#include "ring.cuh"

constexpr float WIDEST = 1e19f;  // a radius whose square is still finite

// Spelled out, so that the same point always gives the same bits.
__device__ inline float rough_square(float x, float y, float z) {
    return fmaf(z, z, fmaf(y, y, x * x));
}

template <typename Position>
__device__ inline float rough_square(Position a, float3 b) {
    return rough_square(a.x - b.x, a.y - b.y, a.z - b.z);
}

__device__ inline float3 measured_from(Point origin, Point p) {
    return {narrow(p.x - origin.x), narrow(p.y - origin.y), narrow(p.z - origin.z)};
}

// Guides the walk of the warp's queries.
struct Group {
    static constexpr unsigned CLOSED = ~0u;

    const Index& index;
    bool nearest_first = true;  // which pays only if radii shrink on the way
    int number;  // of this lane's query in the batch; spare lanes repeat the last
    bool real;   // not a spare lane
    Point origin;
    float3 query, neediest;  // this lane's, and the one with the largest radius
    float slack, bound;      // the query's rounding, and its squared radius
    Box<float3> reach;       // around the balls of all lanes
    Box<float3> child = {};  // this lane's
    unsigned turn = CLOSED;  // of that child: the least goes first. It ends in the lane's number.

    // A lane's query is its thread's, unless a block has more warps than the group's.
    template <typename Number = long long>
    __device__ Group(const Index& index, const Batch& batch, Number own = thread_id())
        : index(index) {
        number = min(int(own), batch.count - 1), real = number == own;
        Point exact = batch.points[number];
        origin = sizeof(Real) == 8 ? of_lane(exact, WARP / 2) : Point{0, 0, 0};
        query = local(exact);
        slack = 1e-18f;  // below this, squares underflow
        if (sizeof(Real) == 8) slack += 0x1p-21f * (abs(query.x) + abs(query.y) + abs(query.z));
    }

    __device__ float3 local(Point p) const { return measured_from(origin, p); }

    // Past these, a rough distance is surely over, or under, another that measures `distance`.
    __device__ float outer(float distance) const { return distance * (1 + 0x1p-19f) + slack; }
    __device__ float inner(float distance) const { return distance * (1 - 0x1p-19f) - slack; }

    // A lane whose radius is minus infinity takes no part.
    __device__ void set_radius(float radius) {
        radius = min(radius, WIDEST);
        bound = radius * abs(radius);
        reach.low = {warp_least(query.x - radius), warp_least(query.y - radius),
                     warp_least(query.z - radius)};
        reach.high = {-warp_least(-query.x - radius), -warp_least(-query.y - radius),
                      -warp_least(-query.z - radius)};
        int widest = __float_as_int(radius) & -WARP | lane_id();
        neediest = of_lane(query, ~warp_min(~widest) & WARP - 1);
        rank_child(open());
    }

    __device__ bool reaches(float3 low, float3 high) const {
        bool within = low.x <= reach.high.x;
        within &= low.y <= reach.high.y, within &= low.z <= reach.high.z;
        within &= high.x >= reach.low.x, within &= high.y >= reach.low.y;
        return within & (high.z >= reach.low.z);
    }

    // Nearest to the neediest query first, and of the boxes that hold it, the tightest.
    __device__ void rank_child(bool open) {
        float order = 0;
        if (nearest_first) {
            float3 far = span(neediest, child);
            order = rough_square(clamped(neediest, child), neediest) +
                    rough_square(far.x, far.y, far.z) / 256;
        }
        unsigned after_home = max(bits_of(order) / WARP, 1u) * WARP | lane_id();
        turn = open & reaches(child.low, child.high) ? after_home : CLOSED;
    }

    __device__ void look(int node, bool open) {
        Box<Point> box = index.box(node, lane_id());
        child = {local(box.low), local(box.high)};
        rank_child(open);
    }
    __device__ bool open() const { return turn != CLOSED; }
    __device__ int take() {
        unsigned least = warp_min(turn);
        if (turn == least) turn = CLOSED;
        return least == CLOSED ? NONE : int(least % WARP);
    }
    __device__ bool enters(int lane, int) const {
        Box<float3> box = {of_lane(child.low, lane), of_lane(child.high, lane)};
        return __any_sync(ALL_LANES, rough_square(clamped(query, box), query) <= bound);
    }

    // The leaf from which to start: that of the queries, or of the point nearest to the middle one.
    __device__ int home(const Batch& batch) const {
        if (batch.own()) return batch.first_place / WARP + blockIdx.x;
        int middle = min(int(blockIdx.x) * WARP + WARP / 2, batch.count - 1), best = 0;
        Alone guide = {index, batch.points[middle], bits_of(infinity())};
        Walk walk;
        walk.start_at_root(index, guide);
        for (int leaf; (leaf = walk.next_leaf(index, guide)) != NONE;) {
            Square least = warp_min(between(index.point(leaf, lane_id()), guide.query));
            if (least < guide.bound) guide.bound = least, best = leaf;
        }
        return best;
    }
};

// Puts the points within the group's reach into a ring, those of the home leaf first.
// It gives up on a group that needs MOST_LEAVES.
template <int MOST_LEAVES>
struct Candidates {
    struct Shared {
        Candidate slots[Ring::SIZE];
        int leaves[MOST_LEAVES];
    };

    Shared& shared;
    Ring ring;
    Walk walk;
    int leaves = 0;
    bool ended = false;

    __device__ Candidates(Shared& shared, Group& group, int home)
        : shared(shared), ring{shared.slots} {
        walk.start_above(home, group.index, group);
        if (lane_id() == home % WARP) group.turn = lane_id(), shared.leaves[0] = home;
    }

    __device__ bool gave_up() const { return leaves == MOST_LEAVES; }
    __device__ int leaf_of(unsigned name) const { return shared.leaves[name / WARP % MOST_LEAVES]; }

    // Whether the ring has another chunk.
    __device__ bool fill(Group& group) {
        while (!ring.has_chunk()) {
            if (ended) return false;
            int leaf = gave_up() ? NONE : walk.next_leaf(group.index, group);
            __syncwarp();
            if (leaf == NONE) ring.pad(), ended = true;
            else stage(group, leaf);
            __syncwarp();
        }
        return true;
    }

    // Goes through the candidates within the group's present reach again, for a closer look.
    template <typename Visit>
    __device__ void revisit(const Group& group, Visit visit) const {
        for (int slot = 0; slot < leaves; slot++) {
            float3 own = group.local(group.index.point(shared.leaves[slot], lane_id()));
            for (unsigned near = __ballot_sync(ALL_LANES, group.reaches(own, own)); near;) {
                int lane = 31 - __clz(near);
                near ^= 1u << lane;
                float3 p = of_lane(own, lane);
                visit(Candidate{p.x, p.y, p.z, unsigned(WARP * slot + lane)});
            }
        }
    }

private:
    __device__ void stage(const Group& group, int leaf) {
        float3 p = group.local(group.index.point(leaf, lane_id()));
        bool near = group.reaches(p, p);
        unsigned name = WARP * leaves + lane_id();
        ring.add({p.x, p.y, p.z, name}, near);
        if (lane_id() == 0) shared.leaves[leaves] = leaf;
        leaves++;
    }
};
