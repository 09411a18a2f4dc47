// Fits a plane to each list of neighbours, with a thread for each.

#include "index.cuh"
#include "moments.cuh"

__device__ inline bool comes_before(double3 a, double3 b, bool if_equal) {
    return a.x != b.x ? a.x < b.x : a.y != b.y ? a.y < b.y : a.z != b.z ? a.z < b.z : if_equal;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
fit_to_lists(const Point* __restrict__ points, Batch batch, const Real* __restrict__ distances,
             const int* __restrict__ places, int length, int with_self, int k,
             Thresholds thresholds, Shapes shapes, bool* is_open) {
    long long row = thread_id();
    if (row >= batch.count) return;
    distances += row * length, places += row * length;
    auto entry = [&](int i) { return widen(points[places[i]]); };

    // The entries from `tied` to `end` are equally near, and contest the last places.
    int tied = k, end = k;
    Real last = k ? distances[k - 1] : 0;
    while (last && end < length && distances[end] == last) end++;
    while (end > k && tied && distances[tied - 1] == last) tied--;
    is_open[row] = k < end && end == length;

    double3 query = widen(batch.points[row]), about = batch.own() ? query : entry(0);
    Moments moments = {with_self ? 0.0 : 1.0};
#pragma unroll 4
    for (int i = 0; i < tied; i++) moments.add(entry(i) - about);
    for (int i = tied; i < end; i++) {
        double3 own = entry(i);
        int place = tied;
        for (int other = tied; other < end; other++)
            place += comes_before(entry(other), own, other < i);
        if (place < k) moments.add(own - about);
    }
    shapes.fill(row, moments, about, query, batch.own(), thresholds);
}
