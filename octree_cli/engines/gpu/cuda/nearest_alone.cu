// Lists of neighbours of any length, exactly, for one query to a block.
//
// A block is one warp, except for very long lists. Then all its warps take the same walk, and
// share the sorting.

#include "walk.cuh"
#include "buckets.cuh"

constexpr int THREADS = ITEMS;
constexpr int LONGEST_RUN = 16;  // of queries that one block answers in turn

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

// The hits of one query. Only a block of one warp has `spare` and `buckets`.
struct Store {
    Hits hits, spare;
    Buckets buckets;

    // Leaves the nearest `wanted` of `count` hits in front, in order.
    __device__ void sort(int count, int wanted) {
        if (THREADS > WARP || count <= WARP || !buckets.fill(hits.squares, count))
            return hits.sort(count);
        Hits unsorted = hits;
        hits = spare, spare = unsorted;
        for (int at = lane_id(), end = buckets.holding(min(wanted, count)); at < end; at += WARP) {
            int hit = buckets.hits[at], rank = buckets.rank(hit, unsorted.squares);
            hits.squares[rank] = unsorted.squares[hit], hits.places[rank] = unsorted.places[hit];
        }
        __syncwarp();
    }
};

// A ball that holds `count` points besides the query at its centre.
struct Known {
    Point centre;
    double radius;
    int count = 0;

    // Above the squared distance from a query to its `wanted` nearest, whatever the rounding.
    __device__ Square bound(Point query, int wanted) const {
        if (!wanted || count < wanted) return bits_of(infinity());
        double reach = (radius + root(between(centre, query))) * (1 + 0x1p-18) + 1e-18;
        return bits_of(Real(reach * reach));
    }
};

// Hits are sorted and cut when there are half as many again as wanted.
__device__ inline Known answer(const Index& index, const Batch& batch, const Lists& lists,
                               int query, Square bound, int wanted, Store store) {
    const Hits& hits = store.hits;
    int own_place = batch.own() ? batch.first_place + query : FOREIGN;
    Alone guide = {index, batch.points[query], wanted ? bound : 0};
    unsigned most = wanted + (wanted + 1u) / 2;
    unsigned found = 0, enough = bound == bits_of(infinity()) ? wanted : most;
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
            store.sort(found, wanted);
            found = wanted, enough = most, guide.bound = hits.squares[wanted - 1];
        }
    }
    store.sort(found, wanted);

    int row = batch.rows[query], length = lists.length(row);
    long long start = lists.start(row);
    for (unsigned at = threadIdx.x; at < length; at += THREADS) {
        unsigned rank = at - lists.lead;
        bool self = at < lists.lead, missing = !self && rank >= found;
        lists.distances[start + at] = self ? 0 : missing ? infinity() : root(hits.squares[rank]);
        lists.indices[start + at] = missing ? -1 : index.rows[self ? own_place : hits.places[rank]];
    }
    int kept = min(found, unsigned(wanted));
    Known known = {guide.query, kept ? root(hits.squares[kept - 1]) : 0, kept};
    __syncthreads();
    return known;
}

// Answers the `tasks`, or else the whole batch, whose rows are `shortest` to `longest` long.
// A block has `room` hits: in shared memory if it is one warp, and else in its part of `spill`.
extern "C" __global__ void __launch_bounds__(THREADS)
nearest_alone(const __grid_constant__ Index index, Batch batch, Real limit, Lists lists,
              int shortest, int longest, const Tasks* tasks, Square* spill, long long room) {
    extern __shared__ Square shared[];
    __shared__ int ends[Buckets::COUNT + 1];
    Square* squares = THREADS == WARP ? shared : spill + 2 * room * blockIdx.x;
    int* places = reinterpret_cast<int*>(squares + (THREADS == WARP ? 2 : 1) * room);
    auto* of_hit = reinterpret_cast<unsigned short*>(places + 2 * room);
    Buckets buckets = {ends, of_hit, of_hit + room};
    Store store = {{squares, places}, {squares + room, places + room}, buckets};

    // Queries that follow each other lie close together, so each gives the next a tight bound.
    int turns = tasks ? tasks->count : batch.count;
    int run = min(max(turns / int(gridDim.x), 1), LONGEST_RUN);
    for (int first = blockIdx.x * run; first < turns; first += gridDim.x * run) {
        Known known;
        for (int turn = first; turn < min(first + run, turns); turn++) {
            Task task = tasks ? (tasks->listed + turn)[0] : Task{turn, float(infinity())};
            int length = lists.length(batch.rows[task.query]);
            if (length < shortest || length > longest) continue;
            int wanted = min(length - lists.lead, index.count);
            Square bound = min(bits_of(limit), bits_of(Real(task.bound)));
            bound = min(bound, known.bound(batch.points[task.query], wanted));
            known = answer(index, batch, lists, task.query, bound, wanted, store);
        }
    }
}
