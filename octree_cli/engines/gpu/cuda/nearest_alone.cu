// Lists of neighbours of any length, exactly, for one query to a block.
//
// A block is one warp, except for very long lists. Then all its warps take the same walk, and
// share the sorting.

#include "walk.cuh"

struct Hits {
    Square* squares;
    int* places;

    // A bitonic sort whose every step orders upwards, so that any count will do.
    __device__ void sort(unsigned count) const {
        __syncthreads();
        for (unsigned half = 1; half < count; half *= 2) {
            for (unsigned gap = half, flip = 2 * half - 1; gap; flip = gap /= 2) {
                for (unsigned pair = threadIdx.x;; pair += blockDim.x) {
                    unsigned low = pair + (pair & -gap), high = low ^ flip;
                    if (low >= count) break;
                    if (high >= count) continue;
                    Square a = squares[low], b = squares[high];
                    if (b >= a) continue;
                    int place = places[low];
                    squares[low] = b, places[low] = places[high];
                    squares[high] = a, places[high] = place;
                }
                __syncthreads();
            }
        }
    }
};

// Hits are sorted and cut when there are twice as many as wanted. The host makes the same sum.
__device__ inline long long room_for(int wanted) { return 2ll * wanted + WARP; }

// Answers the `tasks`, or else the whole batch, whose rows are `shortest` to `longest` long.
// Each block has `room` hits of its own in `spill`.
extern "C" __global__ void __launch_bounds__(1024)
nearest_alone(const __grid_constant__ Index index, Batch batch, Real limit, Lists lists,
              const Tasks* tasks, int shortest, int longest, Square* spill_squares,
              int* spill_places, long long room) {
    __shared__ Square shared_squares[SHARED_HITS];
    __shared__ int shared_places[SHARED_HITS];

    for (int turn = blockIdx.x; turn < (tasks ? tasks->count : batch.count); turn += gridDim.x) {
        Task task = tasks ? (tasks->listed + turn)[0] : Task{turn, float(infinity())};
        int row = batch.rows[task.query], length = lists.length(row);
        if (length < shortest || length > longest) continue;
        int wanted = min(length - lists.lead, index.count);
        int own_place = batch.own() ? batch.first_place + task.query : FOREIGN;
        Hits hits = {shared_squares, shared_places};
        if (room_for(wanted) > SHARED_HITS)
            hits = {spill_squares + blockIdx.x * room, spill_places + blockIdx.x * room};

        Square bound = min(bits_of(limit), bits_of(Real(task.bound)));
        Alone guide = {index, batch.points[task.query], wanted ? bound : 0};
        unsigned found = 0, enough = bound == bits_of(infinity()) ? wanted : 2u * wanted;
        Walk walk;
        walk.start_at_root(index, guide);
        for (int leaf; (leaf = walk.next_leaf(index, guide)) != NONE;) {
            int place = WARP * leaf + lane_id();
            Square square = between(index.point(leaf, lane_id()), guide.query);
            bool hit = square < guide.bound && place != own_place;
            unsigned lanes = __ballot_sync(ALL_LANES, hit), at = found + __popc(lanes & lanes_below());
            if (hit && warp_id() == 0) hits.squares[at] = square, hits.places[at] = place;
            found += __popc(lanes);
            if (found >= enough) {
                hits.sort(found);
                found = wanted, enough = 2u * wanted, guide.bound = hits.squares[wanted - 1];
            }
        }
        hits.sort(found);

        long long start = lists.start(row);
        for (unsigned at = threadIdx.x; at < length; at += blockDim.x) {
            unsigned rank = at - lists.lead;
            bool self = at < lists.lead, missing = !self && rank >= found;
            lists.distances[start + at] = self ? 0 : missing ? infinity() : root(hits.squares[rank]);
            lists.indices[start + at] = self ? row : missing ? -1 : index.rows[hits.places[rank]];
        }
        __syncthreads();
    }
}
