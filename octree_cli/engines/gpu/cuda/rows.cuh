// From a group's lists of hits to rows of exact distances and indices.

#include "selection.cuh"

constexpr int SLICE = K < WARP ? power_of_two_from(K) : WARP;  // of each list, written at a time
using Slices = unsigned[WARP][SLICE + 1];

// Writes the rows of all lanes, the lanes side by side on a row so that stores are dense.
// Returns whether this lane's row may be out of order.
__device__ inline bool write_rows(const Index& index, const Batch& batch, const Lists& lists,
                                  Slices& slices, const Source& source, const Selection& selection,
                                  Point query, long long start, int length) {
    constexpr int IN_FLIGHT = SLICE < 4 ? SLICE : 4, ROWS_AT_ONCE = WARP / SLICE;
    int entry = lane_id() % SLICE, home = batch.first_place / WARP + blockIdx.x;
    unsigned unsorted = K > SLICE ? ALL_LANES : 0;
#pragma unroll
    for (int first = (K - 1) % SLICE + 1 - SLICE; first < K; first += SLICE) {
        if (!__any_sync(ALL_LANES, first + SLICE > K - length)) continue;
        __syncwarp();
#pragma unroll
        for (int i = max(-first, 0); i < SLICE; i++)
            slices[lane_id()][i] = selection.list[first + i];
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
                Square before = __shfl_up_sync(ALL_LANES, square, 1, SLICE);
                if (ranks[i] > 0 && square < before) unsorted |= 1u << owner;
                long long at = __shfl_sync(ALL_LANES, start, owner) + ranks[i];
                Real distance = root(square);
                if (ranks[i] >= 0) lists.distances[at] = distance, lists.indices[at] = rows[i];
            }
        }
    }
    __syncwarp();
    return warp_or(unsorted) >> lane_id() & 1;
}

// One lane's row, in which only near ties are out of order.
struct Row {
    Real* distances;
    int* indices;

    // Overwrites the entry `at`, and moves up those before it that are farther.
    __device__ void insert(int at, Real distance, int index) const {
        for (; at && bits_of(distance) < bits_of(distances[at - 1]); at--)
            distances[at] = distances[at - 1], indices[at] = indices[at - 1];
        distances[at] = distance, indices[at] = index;
    }

    __device__ void sort(int length) const {
        Square highest = 0;
        for (int at = 0; at < length; at++) {
            Real distance = distances[at];
            if (bits_of(distance) < highest) insert(at, distance, indices[at]);
            highest = max(highest, bits_of(distance));
        }
    }
};
