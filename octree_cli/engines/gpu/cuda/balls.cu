// The moments of the index's nodes, and of the balls around 32 queries to a warp.

#include "walk.cuh"
#include "moments.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
sum_moments(Index index, int first, int stop, Moments* moments) {
    if (first + thread_id() >= stop) return;
    int node = first + thread_id(), leaf = node - index.first_leaf;
    double3 corner = widen(index.box_of(node).low);
    Moments total = {};
    for (int i = 0; i < WARP; i++) {
        Point low = leaf >= 0 ? index.point(leaf, i) : index.box(node, i).low;
        if (low.x == infinity()) break;
        if (leaf >= 0) total.add(widen(low) - corner);
        else total.add(moments[WARP * node + 1 + i], widen(low) - corner);
    }
    moments[node] = total;
}

// Guides the walk, and adds the nodes that lie wholly inside or outside each lane's ball.
struct Balls : InTurn {
    const Index& index;
    const Moments* of_nodes;
    Point query;
    Square bound, widest;
    Box<Point> around;  // all lanes' queries
    Moments total = {};

    __device__ Balls(const Index& index, const Moments* of_nodes, Point query, Square bound)
        : index(index), of_nodes(of_nodes), query(query), bound(bound), widest(~warp_min(~bound)) {
        around = {{warp_least(query.x), warp_least(query.y), warp_least(query.z)},
                  {-warp_least(-query.x), -warp_least(-query.y), -warp_least(-query.z)}};
    }

    __device__ void look(int node, bool open) {
        Point inner = clamped(around.low, index.box(node, lane_id()));
        waiting = open && between(inner, clamped(inner, around)) < widest;
    }
    __device__ bool enters(int, int node) {
        Box<Point> box = index.box_of(node);
        Point corner = span(query, box);
        bool reaches = between(clamped(query, box), query) < bound;
        bool holds = exact_square(corner.x, corner.y, corner.z) < bound;
        if (__any_sync(ALL_LANES, reaches != holds)) return true;
        if (holds) total.add(of_nodes[node], widen(box.low) - widen(query));
        return false;
    }
};

// A block is one warp.
extern "C" __global__ void __launch_bounds__(WARP)
fit_to_balls(const __grid_constant__ Index index, Batch batch, Real limit, Reach reach,
             const Moments* __restrict__ of_nodes, Thresholds thresholds, Shapes shapes,
             int* counts) {
    // Widening is slow, so float32 points are kept in both forms.
    __shared__ Point near[WARP];
    __shared__ double3 near_wide[sizeof(Real) == 4 ? WARP : 1];

    int row = min(thread_id(), batch.count - 1ll);
    Point query = batch.points[row];
    double3 about = widen(query);
    Balls balls(index, of_nodes, query, reach.squared(query, limit));
    Walk walk;
    walk.start_at_root(index, balls);
    for (int leaf; (leaf = walk.next_leaf(index, balls)) != NONE;) {
        Point own = index.point(leaf, lane_id());
        bool is_near = between(own, clamped(own, balls.around)) < balls.widest;
        unsigned lanes = __ballot_sync(ALL_LANES, is_near), slot = __popc(lanes & lanes_below());
        __syncwarp();
        if (is_near) near[slot] = own;
        if (is_near && sizeof(Real) == 4) near_wide[slot] = widen(own);
        __syncwarp();
#pragma unroll 2
        for (int i = 0; i < __popc(lanes); i++) {
            double3 offset = (sizeof(Real) == 4 ? near_wide[i] : widen(near[i])) - about;
            if (between(near[i], query) < balls.bound) balls.total.add(offset);
        }
    }
    if (row < thread_id()) return;
    counts[row] = balls.total.count;
    shapes.fill(row, balls.total, about, about, batch.own(), thresholds);
}
