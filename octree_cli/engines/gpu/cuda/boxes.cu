// Fills the search index. A warp has one node; the host rounds each level up to whole families.

#include "index.cuh"

// Stores the box around all lanes' boxes as that of `node`.
__device__ inline void enclose(const Index& index, int node, Box<Point> box) {
    Real corners[6] = {box.low.x, box.low.y, box.low.z, -box.high.x, -box.high.y, -box.high.z};
    Real* target = index.box_at((node - 1) / WARP, (node - 1) % WARP);
#pragma unroll
    for (int i = 0; i < 6; i++) {
        Real least = warp_least(corners[i]);
        if (lane_id() == 0) target[i * WARP] = i < 3 ? least : -least;
    }
}

__device__ inline Box<Point> empty_box() {
    Real far = infinity();
    return {{far, far, far}, {-far, -far, -far}};
}

extern "C" __global__ void __launch_bounds__(BLOCK)
fit_leaves(Index index, const Point* __restrict__ points) {
    long long place = thread_id();
    Box<Point> box = place < index.count ? Box<Point>{points[place], points[place]} : empty_box();
    if (place / WARP < index.leaves()) {
        Real* x = index.point_at(place / WARP, lane_id());
        x[0] = box.low.x, x[WARP] = box.low.y, x[2 * WARP] = box.low.z;
    }
    enclose(index, index.first_leaf + place / WARP, box);
}

extern "C" __global__ void __launch_bounds__(BLOCK) fit_nodes(Index index, int first, int stop) {
    int node = first + thread_id() / WARP;
    enclose(index, node, node < stop ? index.box(node, lane_id()) : empty_box());
}
