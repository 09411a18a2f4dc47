// The heights of the points in the cylinders around 32 queries to a warp.

#include "walk.cuh"
#include "moments.cuh"

// Guides the walk, and adds the nodes that lie wholly inside or outside each lane's cylinder.
struct Cylinders : InTurn {
    const Index& index;
    const Moments* of_nodes;
    double3 centre, normal;
    double radius, length;  // half the length; an empty cylinder's is negative
    double3 low, high;      // around all lanes' cylinders
    double count = 0, heights = 0, squares = 0;

    __device__ void enclose() {
        auto extent = [&](double share) {
            double across = sqrt(max(1 - share * share, 0.0) + 1e-12);
            return max(length, 0.0) * abs(share) + radius * across;
        };
        double3 e = {extent(normal.x), extent(normal.y), extent(normal.z)};
        low = {warp_least(centre.x - e.x), warp_least(centre.y - e.y), warp_least(centre.z - e.z)};
        high = {-warp_least(-centre.x - e.x), -warp_least(-centre.y - e.y),
                -warp_least(-centre.z - e.z)};
    }
    __device__ bool touches(Box<Point> box) const {
        double3 a = widen(box.low), b = widen(box.high);
        return a.x <= high.x && a.y <= high.y && a.z <= high.z && b.x >= low.x && b.y >= low.y &&
               b.z >= low.z;
    }
    // Whether a point is in the cylinder grown by a margin.
    __device__ bool holds(double3 point, double margin, double& height) const {
        double3 offset = point - centre;
        height = dot(offset, normal);
        double grown = radius + margin;
        return (grown > 0) & (dot(offset, offset) - height * height < grown * grown) &
               (abs(height) < length + margin);
    }

    __device__ void look(int node, bool open) {
        waiting = open && touches(index.box(node, lane_id()));
    }
    // The ball around the node's box is tested.
    __device__ bool enters(int, int node) {
        Box<Point> box = index.box_of(node);
        double3 a = widen(box.low), b = widen(box.high);
        double3 middle = {(a.x + b.x) / 2, (a.y + b.y) / 2, (a.z + b.z) / 2};
        double margin = sqrt(dot(b - a, b - a)) / 2, height;
        bool reaches = holds(middle, margin, height), has_all = holds(middle, -margin, height);
        if (__any_sync(ALL_LANES, reaches != has_all)) return true;
        if (has_all) {
            const Moments& m = of_nodes[node];
            auto [x, y, z] = normal;
            auto [xx, yy, zz, xy, xz, yz] = m.products;
            double base = dot(a - centre, normal), above = dot(m.sum, normal);
            double own = above + m.count * base;
            count += m.count, heights += own;
            squares += xx * x * x + yy * y * y + zz * z * z +
                       2 * (xy * x * y + xz * x * z + yz * y * z) + base * (above + own);
        }
        return false;
    }
};

// A block is one warp.
extern "C" __global__ void __launch_bounds__(WARP)
sum_cylinders(const __grid_constant__ Index index, const Moments* __restrict__ of_nodes,
              const double3* __restrict__ queries, const float3* __restrict__ normals, int count,
              Reach radius, Reach length, double3* results) {
    __shared__ double3 near[WARP];
    int row = min(thread_id(), count - 1ll);
    double3 centre = queries[row], normal = widen(normals[row]);
    double norm = sqrt(dot(normal, normal));
    normal = norm > 0 ? double3{normal.x / norm, normal.y / norm, normal.z / norm} : double3{};
    double magnitude = abs(centre.x) + abs(centre.y) + abs(centre.z);
    Cylinders own = {{}, index, of_nodes, centre, normal, radius.at(magnitude),
                     norm > 0 ? length.at(magnitude) : -infinity()};
    own.enclose();

    Walk walk;
    walk.start_at_root(index, own);
    for (int leaf; (leaf = walk.next_leaf(index, own)) != NONE;) {
        Point point = index.point(leaf, lane_id());
        bool is_near = own.touches({point, point});
        unsigned lanes = __ballot_sync(ALL_LANES, is_near);
        __syncwarp();
        if (is_near) near[__popc(lanes & lanes_below())] = widen(point);
        __syncwarp();
#pragma unroll 2
        for (int i = 0; i < __popc(lanes); i++)
            if (double height; own.holds(near[i], 0, height))
                own.count += 1, own.heights += height, own.squares += height * height;
    }
    if (row == thread_id()) results[row] = {own.count, own.heights, own.squares};
}
