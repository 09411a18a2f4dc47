// Which occupied cells connect: a union-find in which the lesser node becomes the root.

constexpr int COLUMNS = 27;

// Shortens the path as it goes. Another thread may too, but any link leads to the same root.
__device__ inline int root_of(volatile int* roots, int node) {
    for (int above = roots[node]; above != node;) {
        int next = roots[above];
        if (next != above) roots[node] = next;
        node = above, above = next;
    }
    return node;
}

// Half the columns name every pair of neighbours.
extern "C" __global__ void __launch_bounds__(BLOCK)
join_cells(const int* __restrict__ neighbours, const int* __restrict__ point_count,
           const long long* __restrict__ cells, int count, int* roots) {
    if (thread_id() >= count) return;
    long long cell = cells[thread_id()];
    for (int column = 0; column < COLUMNS / 2; column++) {
        int a = cell, b = neighbours[cell * COLUMNS + column];
        if (b < 0 || !point_count[b]) continue;
        do a = root_of(roots, a), b = root_of(roots, b);
        while (a != b && atomicCAS(&roots[max(a, b)], max(a, b), min(a, b)) != max(a, b));
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK)
find_roots(const int* __restrict__ point_count, const long long* __restrict__ cells, int count,
           int* roots, int* found, int* sizes) {
    bool real = thread_id() < count;
    int cell = cells[real ? thread_id() : count - 1], root = root_of(roots, cell);
    int points = real ? point_count[cell] : 0;
    if (real) found[thread_id()] = root;

    // Most cells belong to a few large components, so the lanes that share the first's add as one.
    bool shares = root == __shfl_sync(ALL_LANES, root, 0);
    int shared = __shfl_sync(ALL_LANES, warp_running_sum(shares ? points : 0), WARP - 1);
    if (lane_id() == 0) atomicAdd(&sizes[root], shared);
    else if (!shares) atomicAdd(&sizes[root], points);
}
