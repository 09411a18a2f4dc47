// From a group's lists of hits to rows of exact distances and indices.

#include "selection.cuh"
#include "row.cuh"

constexpr int SLICE = K < WARP ? power_of_two_from(K) : WARP;  // of each list, written at a time
using Slices = unsigned[WARP][SLICE + 1];

// Sorts entries that lie one to a lane, in slices. Only near ties are out of order, so mostly one
// look is enough, and swaps between adjacent lanes do the rest.
__device__ inline void sort_slices(Square& square, int& row) {
    auto unsorted = [&] { return square < __shfl_up_sync(ALL_LANES, square, 1, SLICE); };
    int entry = lane_id() % SLICE;
    for (int step = entry % 2 ? -1 : 1; __any_sync(ALL_LANES, unsorted()); step = -step) {
        int partner = min(max(entry + step, 0), SLICE - 1);
        Square other = __shfl_sync(ALL_LANES, square, partner, SLICE);
        int other_row = __shfl_sync(ALL_LANES, row, partner, SLICE);
        if (step > 0 ? other < square : other > square) square = other, row = other_row;
    }
}

// Writes the rows of all lanes, the lanes side by side on a row so that stores are dense.
// Each slice of a row is sorted.
__device__ inline void write_rows(const Index& index, const Batch& batch, const Lists& lists,
                                  Slices& slices, const Source& source, const Selection& selection,
                                  Point query, long long start, int length) {
    constexpr int IN_FLIGHT = SLICE < 2 ? 1 : 2, ROWS_AT_ONCE = WARP / SLICE;
    int entry = lane_id() % SLICE, home = batch.first_place / WARP + blockIdx.x;
#pragma unroll 1  // or the kernel outgrows the instruction cache
    for (int first = K - SLICE; first > -SLICE; first -= SLICE) {
        if (!__any_sync(ALL_LANES, first + SLICE > K - length)) break;
        __syncwarp();
#pragma unroll
        for (int i = 0; i < K; i++) {
            int own_first = K - SLICE * ((K - 1 - i) / SLICE + 1);
            if (own_first == first) slices[lane_id()][i - own_first] = selection.list[i];
        }
        __syncwarp();
#pragma unroll 1
        for (int owners = lane_id() / SLICE; owners < WARP; owners += IN_FLIGHT * ROWS_AT_ONCE) {
            int ranks[IN_FLIGHT], rows[IN_FLIGHT];
            Point points[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                int owner = owners + i * ROWS_AT_ONCE;
                ranks[i] = first + entry - K + __shfl_sync(ALL_LANES, length, owner);
                unsigned hit = ranks[i] < 0 ? 0 : slices[owner][entry];
                bool self = ranks[i] == 0 && lists.lead;
                int leaf = self ? home : source.leaf_of(hit), lane = self ? owner : hit % WARP;
                points[i] = index.point(leaf, lane);
                rows[i] = __ldg(index.rows + WARP * leaf + lane);
            }
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                int owner = owners + i * ROWS_AT_ONCE;
                Square square = between(points[i], of_lane(query, owner));
                if (ranks[i] < 0) square = 0;
                sort_slices(square, rows[i]);
                long long at = __shfl_sync(ALL_LANES, start, owner) + ranks[i];
                Real distance = root(square);
                if (ranks[i] >= 0) lists.distances[at] = distance, lists.indices[at] = rows[i];
            }
        }
    }
    __syncwarp();
}
