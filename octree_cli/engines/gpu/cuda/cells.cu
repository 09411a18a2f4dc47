// The centroid of each cell's points, and the point nearest to it.

struct Cells {
    const Point* points;
    const long long* offsets;
    double edge, steps;
    int* places;
    double3* centroids;
};

// Combines the values of a team, which is one thread or the whole block.
template <int TEAM, typename Combine>
__device__ inline long long over_team(long long value, Combine combine) {
    if constexpr (TEAM > 1) {
        __shared__ long long of_warp[TEAM / WARP];
        for (int step = WARP / 2; step; step /= 2)
            value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
        __syncthreads();
        if (lane_id() == 0) of_warp[warp_id()] = value;
        __syncthreads();
        value = of_warp[0];
        for (int warp = 1; warp < TEAM / WARP; warp++) value = combine(value, of_warp[warp]);
    }
    return value;
}

// Rounds as the CPU does, so that both pick the same point.
template <int TEAM>
__device__ inline void centre(const Cells& cells, long long cell) {
    long long first = cells.offsets[cell], stop = cells.offsets[cell + 1], count = stop - first;
    long long own_first = first + threadIdx.x % TEAM;
    Point origin = cells.points[first];
    double scale = cells.steps / count;
    auto steps_to = [&](long long place) {
        auto along = [&](Real to, Real from) {
            return (long long)((widen(to) - widen(from)) / cells.edge * scale);
        };
        Point p = cells.points[place];
        return longlong3{along(p.x, origin.x), along(p.y, origin.y), along(p.z, origin.z)};
    };
    auto add = [](long long a, long long b) { return a + b; };
    auto lesser = [](long long a, long long b) { return min(a, b); };

    longlong3 sum = {};
#pragma unroll 4
    for (long long place = own_first; place < stop; place += TEAM) {
        longlong3 p = steps_to(place);
        sum.x += p.x, sum.y += p.y, sum.z += p.z;
    }
    sum = {over_team<TEAM>(sum.x, add), over_team<TEAM>(sum.y, add), over_team<TEAM>(sum.z, add)};

    long long least = ~0ull >> 1, nearest = stop;  // a square's bits order like its value
#pragma unroll 4
    for (long long place = own_first; place < stop; place += TEAM) {
        longlong3 p = steps_to(place);
        double x = count * p.x - sum.x, y = count * p.y - sum.y, z = count * p.z - sum.z;
        long long square = __double_as_longlong(unfused_square(x, y, z));
        if (square < least) least = square, nearest = place;
    }
    nearest = over_team<TEAM>(least == over_team<TEAM>(least, lesser) ? nearest : stop, lesser);

    auto mean = [&](Real from, long long steps) {
        return widen(from) + __dmul_rn(steps / cells.steps, cells.edge);
    };
    if (own_first > first) return;
    cells.places[cell] = nearest;
    cells.centroids[cell] = {mean(origin.x, sum.x), mean(origin.y, sum.y), mean(origin.z, sum.z)};
}

extern "C" __global__ void __launch_bounds__(BLOCK)
centre_small_cells(const Point* points, const long long* offsets, double edge, double steps,
                   int* places, double3* centroids, int count, int most_points) {
    long long cell = thread_id();
    if (cell < count && offsets[cell + 1] - offsets[cell] <= most_points)
        centre<1>({points, offsets, edge, steps, places, centroids}, cell);
}

extern "C" __global__ void __launch_bounds__(BLOCK)
centre_full_cells(const Point* points, const long long* offsets, double edge, double steps,
                  int* places, double3* centroids, const long long* full_cells) {
    centre<BLOCK>({points, offsets, edge, steps, places, centroids}, full_cells[blockIdx.x]);
}
