// Fits a plane to each list of neighbours, with a thread for each.

#include "index.cuh"
#include "moments.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
fit_to_lists(const Point* __restrict__ points, Batch batch, const int* __restrict__ places,
             int length, Thresholds thresholds, Shapes shapes) {
    long long row = thread_id();
    if (row >= batch.count) return;
    places += row * length;
    double3 first = widen(points[places[0]]);
    Moments moments = {1};
#pragma unroll 4
    for (int i = 1; i < length; i++) moments.add(widen(points[places[i]]) - first);
    double3 query = batch.own() ? first : widen(batch.points[row]);
    shapes.fill(row, moments, first, query, batch.own(), thresholds);
}
