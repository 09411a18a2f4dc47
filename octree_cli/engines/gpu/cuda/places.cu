// Where points lie: in which leaf, and whether in a box.

#include "grid.cuh"

// The leaf that holds each position, or -1 outside the cube.
extern "C" __global__ void __launch_bounds__(BLOCK)
locate(const Point* __restrict__ positions, int n, double x0, double y0, double z0, double size,
       int depth, const int* __restrict__ first_child, int* __restrict__ leaves) {
    if (thread_id() >= n) return;
    Point p = positions[thread_id()];
    auto within = [&](Real position, double origin) {
        double offset = widen(position) - origin;
        return offset >= 0 && offset <= size;
    };
    int node = -1;
    if (within(p.x, x0) && within(p.y, y0) && within(p.z, z0)) {
        Grid grid = {size, 0x1p31 / size, depth};
        auto [x, y, z] = grid.cell(p, x0, y0, z0);
        node = 0;
        for (int bit = depth - 1, first; bit >= 0 && (first = first_child[node]) >= 0; bit--)
            node = first + ((x >> bit & 1) << 2 | (y >> bit & 1) << 1 | (z >> bit & 1));
    }
    leaves[thread_id()] = node;
}

// Marks the row of each point in the box. Without `rows`, that is the point's own place.
extern "C" __global__ void __launch_bounds__(BLOCK)
mark_inside(const Point* __restrict__ points, const int* __restrict__ rows, int n, double x0,
            double y0, double z0, double x1, double y1, double z1, bool* __restrict__ marks) {
    for_each_point(points, n, [&](unsigned place, Point p) {
        double x = widen(p.x), y = widen(p.y), z = widen(p.z);
        if (x >= x0 && x <= x1 && y >= y0 && y <= y1 && z >= z0 && z <= z1)
            marks[rows ? rows[place] : place] = true;
    });
}
