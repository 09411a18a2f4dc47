// Lists of neighbours of any length, exactly, for one query to a block.
//
// A block is one warp, except for very long lists. Then all its warps take the same walk, and
// share the sorting.

#include "walk.cuh"

constexpr int THREADS = ITEMS;

struct Hits {
    Square* squares;
    int* places;

    __device__ void order(unsigned low, unsigned high) const {
        Square a = squares[low], b = squares[high];
        int of_a = places[low], of_b = places[high];
        if (b < a) squares[low] = b, places[low] = of_b, squares[high] = a, places[high] = of_a;
    }

    // A bitonic sort whose every step orders upwards, so that any count will do.
    __device__ void sort(unsigned count) const {
        __syncthreads();
        bool sorted = true;  // already sorted, as with duplicate points
        for (unsigned at = threadIdx.x + 1; at < count; at += THREADS)
            sorted &= squares[at - 1] <= squares[at];
        if (__syncthreads_and(sorted)) return;
        for (unsigned half = 1; half < count; half *= 2) {
            for (unsigned gap = half, flip = 2 * half - 1; gap; flip = gap /= 2) {
                for (unsigned pairs = 0; pairs + (pairs & -gap) < count; pairs += THREADS) {
                    unsigned pair = pairs + threadIdx.x, low = pair + (pair & -gap);
                    if ((low ^ flip) < count) order(low, low ^ flip);
                }
                __syncthreads();
            }
        }
    }
};

// Hits are sorted and cut when there are twice as many as wanted.
__device__ inline void answer(const Index& index, const Batch& batch, const Lists& lists,
                                       int query, Square bound, int wanted, Hits hits) {
    int own_place = batch.own() ? batch.first_place + query : FOREIGN;
    Alone guide = {index, batch.points[query], wanted ? bound : 0};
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

    int row = batch.rows[query], length = lists.length(row);
    long long start = lists.start(row);
    for (unsigned at = threadIdx.x; at < length; at += THREADS) {
        unsigned rank = at - lists.lead;
        bool self = at < lists.lead, missing = !self && rank >= found;
        lists.distances[start + at] = self ? 0 : missing ? infinity() : root(hits.squares[rank]);
        lists.indices[start + at] = missing ? -1 : index.rows[self ? own_place : hits.places[rank]];
    }
    __syncthreads();
}

// Answers the `tasks`, or else the whole batch, whose rows are `shortest` to `longest` long.
// A block has `room` hits: in shared memory if it is one warp, and else in its part of `spill`.
extern "C" __global__ void __launch_bounds__(THREADS)
nearest_alone(const __grid_constant__ Index index, Batch batch, Real limit, Lists lists,
              int shortest, int longest, const Tasks* tasks, Square* spill, long long room) {
    extern __shared__ Square shared[];
    Square* squares = THREADS == WARP ? shared : spill + 2 * room * blockIdx.x;
    Hits hits = {squares, reinterpret_cast<int*>(squares + room)};

    for (int turn = blockIdx.x; turn < (tasks ? tasks->count : batch.count); turn += gridDim.x) {
        Task task = tasks ? (tasks->listed + turn)[0] : Task{turn, float(infinity())};
        int length = lists.length(batch.rows[task.query]);
        if (length < shortest || length > longest) continue;
        Square bound = min(bits_of(limit), bits_of(Real(task.bound)));
        answer(index, batch, lists, task.query, bound, min(length - lists.lead, index.count), hits);
    }
}
