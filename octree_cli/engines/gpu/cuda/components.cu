// Which cells or vertices connect: a union-find in which the lesser becomes the root.

// Shortens the path as it goes. Another thread may too, but any link leads to the same root.
__device__ inline int root_of(volatile int* roots, int node) {
    for (int above = roots[node]; above != node;) {
        int next = roots[above];
        if (next != above) roots[node] = next;
        node = above, above = next;
    }
    return node;
}

__device__ inline void join(int* roots, int a, int b) {
    do a = root_of(roots, a), b = root_of(roots, b);
    while (a != b && atomicCAS(&roots[max(a, b)], max(a, b), min(a, b)) != max(a, b));
}

// A cell's earlier neighbours lie just below it, or in four columns.
extern "C" __global__ void __launch_bounds__(BLOCK)
join_cells(const long long* __restrict__ columns, const long long* __restrict__ layers,
           long long stride, int count, int* roots) {
    if (thread_id() >= count) return;
    int cell = thread_id();
    long long own = columns[cell], layer = layers[cell];
    if (cell && columns[cell - 1] == own && layers[cell - 1] == layer - 1)
        join(roots, cell, cell - 1);

    // The columns come in falling order, so each search goes back from where the last one ended.
    int first = cell;
    for (int side = 0; side < 4; side++) {
        long long column = own - (side ? stride + side - 2 : 1);
        auto is_before = [&](int other) {
            return columns[other] < column || (columns[other] == column && layers[other] < layer - 1);
        };
        long long step = 1;
        for (; step <= first && !is_before(first - step); step *= 2) first -= step;
        while (step /= 2)
            if (step <= first && !is_before(first - step)) first -= step;
        for (int other = first; columns[other] == column && layers[other] <= layer + 1; other++)
            join(roots, cell, other);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK)
join_faces(const int3* __restrict__ faces, int count, const bool* __restrict__ is_chosen,
           int* roots) {
    if (thread_id() >= count) return;
    auto [a, b, c] = faces[thread_id()];
    if (is_chosen[a] && is_chosen[b]) join(roots, a, b);
    if (is_chosen[c] && (is_chosen[a] || is_chosen[b])) join(roots, is_chosen[a] ? a : b, c);
}

// `point_count` and `sizes` may be null.
extern "C" __global__ void __launch_bounds__(BLOCK)
find_roots(const int* __restrict__ point_count, int count, int* roots, int* found, int* sizes) {
    bool real = thread_id() < count;
    int cell = real ? thread_id() : count - 1, root = root_of(roots, cell);
    if (real) found[thread_id()] = root;
    if (!sizes) return;
    int points = real ? point_count[cell] : 0;

    // Most cells belong to a few large components, so the lanes that share the first's add as one.
    bool shares = root == __shfl_sync(ALL_LANES, root, 0);
    int shared = __shfl_sync(ALL_LANES, warp_running_sum(shares ? points : 0), WARP - 1);
    if (lane_id() == 0) atomicAdd(&sizes[root], shared);
    else if (!shares) atomicAdd(&sizes[root], points);
}
