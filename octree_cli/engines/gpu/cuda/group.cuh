// 32 queries that lie close together, one to a lane, and the points that may be their neighbours.
//
// All of this is approximate, and in float32 whatever the cloud's precision: float64 points are
// measured from one of the queries. Radii carry a margin for that rounding, and a query whose answer
// could depend on it becomes a Task for the exact kernels.

#include "walk.cuh"

constexpr int GROUPS = GROUP_BLOCK / WARP;
constexpr float WIDEST = 1e19f;  // a radius whose square is still finite

__device__ inline float rough_square(float x, float y, float z) { return x * x + y * y + z * z; }

template <typename Position>
__device__ inline float rough_square(Position a, float3 b) {
    return rough_square(a.x - b.x, a.y - b.y, a.z - b.z);
}

// Guides the walk of the warp's queries.
struct Group {
    const Index& index;
    int number;  // of this lane's query in the batch; spare lanes repeat the last
    bool real;   // not a spare lane
    Point origin;
    float3 query, middle;
    float slack, bound;   // the query's rounding, and its squared radius
    Box<float3> reach;    // around the balls of all lanes
    Box<float3> child;    // this lane's
    unsigned preference;  // for that child; the least goes first

    __device__ Group(const Index& index, const Batch& batch)
        : index(index), number(min(thread_id(), batch.count - 1ll)), real(thread_id() < batch.count) {
        Point exact = batch.points[number];
        origin = sizeof(Real) == 8 ? of_lane(exact, WARP / 2) : Point{0, 0, 0};
        query = local(exact);
        middle = of_lane(query, WARP / 2);
        slack = 1e-18f;  // below this, squares underflow
        if (sizeof(Real) == 8) slack += 0x1p-21f * (abs(query.x) + abs(query.y) + abs(query.z));
    }

    __device__ float3 local(Point p) const {
        return {float(p.x - origin.x), float(p.y - origin.y), float(p.z - origin.z)};
    }

    // Past these, a rough distance is surely over, or under, another that measures `distance`.
    __device__ float outer(float distance) const { return distance * (1 + 0x1p-19f) + slack; }
    __device__ float inner(float distance) const { return distance * (1 - 0x1p-19f) - slack; }

    // A lane with a negative radius takes no part.
    __device__ void set_radius(float radius) {
        radius = radius < 0 ? -infinity() : min(radius, WIDEST);
        bound = radius * abs(radius);
        reach.low = {warp_least(query.x - radius), warp_least(query.y - radius),
                     warp_least(query.z - radius)};
        reach.high = {-warp_least(-query.x - radius), -warp_least(-query.y - radius),
                      -warp_least(-query.z - radius)};
    }

    __device__ bool reaches(float3 low, float3 high) const {
        return (low.x <= reach.high.x) & (low.y <= reach.high.y) & (low.z <= reach.high.z) &
               (high.x >= reach.low.x) & (high.y >= reach.low.y) & (high.z >= reach.low.z);
    }

    __device__ void look(int node) {
        Box<Point> box = index.box(node, lane_id());
        child = {local(box.low), local(box.high)};
        float3 corner = span(middle, child);
        preference = bits_of(rough_square(corner.x, corner.y, corner.z)) & ~(WARP - 1) | lane_id();
    }
    __device__ bool wants() const { return reaches(child.low, child.high); }
    __device__ int choose(bool open) const { return warp_min(open ? preference : ~0u) % WARP; }
    __device__ bool enters(int lane, int) const {
        Box<float3> box = {of_lane(child.low, lane), of_lane(child.high, lane)};
        return __any_sync(ALL_LANES, rough_square(clamped(query, box), query) <= bound);
    }

    // The leaf from which to start: that of the queries, or of the point nearest to the middle one.
    __device__ int home(const Batch& batch) const {
        int middle_number = __shfl_sync(ALL_LANES, number, WARP / 2), best = 0;
        if (batch.own()) return (batch.first_place + middle_number) / WARP;
        Alone guide = {index, batch.points[middle_number], bits_of(infinity())};
        Walk walk;
        walk.start_at_root(index, guide);
        for (int leaf; (leaf = walk.next_leaf(index, guide)) != NO_LEAF;) {
            Square least = warp_min(between(index.point(WARP * leaf + lane_id()), guide.query));
            if (least < guide.bound) guide.bound = least, best = leaf;
        }
        return best;
    }
};

struct alignas(16) Candidate {
    float x, y, z;
    unsigned name;  // 32 * the count of leaves before its own + its lane in that
};

constexpr int CHUNK = 8;

// Hands out the points within the group's reach, CHUNK at a time: those of the home leaf, of the
// two beside it, then of the walk. It gives up on a group that needs more than MOST_LEAVES.
template <int MOST_LEAVES>
struct Candidates {
    static constexpr int RING = 2 * WARP;
    struct Shared {
        Candidate ring[RING];
        int leaves[MOST_LEAVES];
    };

    Shared& shared;
    int home;
    Walk walk;
    int seeds = 0, leaves = 0;
    unsigned head = 0, tail = 0;
    bool ended = false;

    __device__ Candidates(Shared& shared, Group& group, int home) : shared(shared), home(home) {
        walk.start_beside(group.index, group, home, unsigned(7ull << home % WARP >> 1));
    }

    __device__ bool gave_up() const { return leaves == MOST_LEAVES; }
    __device__ int place(unsigned name) const {
        return WARP * shared.leaves[name / WARP % MOST_LEAVES] + name % WARP;
    }

    // Null after the last chunk, which is filled up with points at infinity.
    __device__ const Candidate* next(Group& group) {
        while (tail - head < CHUNK) {
            if (ended) return nullptr;
            int leaf = gave_up() ? NO_LEAF : next_leaf(group);
            __syncwarp();
            if (leaf == NO_LEAF) end();
            else stage(group, leaf);
            __syncwarp();
        }
        head += CHUNK;
        return shared.ring + (head - CHUNK) % RING;
    }

private:
    __device__ int next_leaf(Group& group) {
        while (seeds < 3) {
            int side = seeds == 2 ? -1 : seeds, leaf = home + side;
            seeds++;
            if (unsigned(home % WARP + side) < WARP && leaf < group.index.leaves()) return leaf;
        }
        return walk.next_leaf(group.index, group);
    }

    __device__ void stage(const Group& group, int leaf) {
        float3 p = group.local(group.index.point(WARP * leaf + lane_id()));
        bool near = group.reaches(p, p);
        unsigned lanes = __ballot_sync(ALL_LANES, near), name = WARP * leaves + lane_id();
        if (near) shared.ring[(tail + __popc(lanes & lanes_below())) % RING] = {p.x, p.y, p.z, name};
        if (lane_id() == 0) shared.leaves[leaves] = leaf;
        tail += __popc(lanes);
        leaves++;
    }

    __device__ void end() {
        unsigned spare = (head - tail) % CHUNK;
        if (lane_id() < spare) shared.ring[(tail + lane_id()) % RING] = {float(infinity())};
        tail += spare;
        ended = true;
    }
};
