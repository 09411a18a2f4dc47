// Lists of up to K neighbours, for 32 queries to a warp.

#include "rows.cuh"

// Warps for each processor. The walk waits on memory, so they get few registers beside the list.
constexpr int RESIDENT = 4 * (512 / (K + 56)), MOST_BLOCKS = __CUDA_ARCH__ == 900 ? 32 : 16;

// Measures the points that are about as near as the last of a row, and lets any nearer one in.
// Mostly there is none, or only the list's spare. On a grid there are many.
__device__ inline void settle_ties(Group& group, const Source& source, const Selection& selection,
                                   unsigned self, Point query, Row row, int length) {
    auto challenge = [&](unsigned name) {
        int leaf = source.leaf_of(name), lane = name % WARP;
        Real distance = root(between(group.index.point(leaf, lane), query));
        if (row.nearer(distance, length - 1))
            row.insert(length - 1, distance, group.index.rows[WARP * leaf + lane]);
    };
    auto ties = [&](unsigned hit) { return length && __uint_as_float(hit & ~NAME) <= group.bound; };
    if (ties(selection.list[K])) challenge(selection.list[K]);

    bool contested = ties(selection.ousted);
    if (!__any_sync(ALL_LANES, contested)) return;
    group.set_radius(contested ? group.outer(selection.radius()) : -infinity());
    source.revisit(group, [&](Candidate candidate) {
        float square = rough_square(candidate, group.query);
        bool listed = hit_of(square, candidate) <= selection.list[K] || candidate.name == self;
        if (square <= group.bound && !listed) challenge(candidate.name);
    });
}

// Answers the groups whose longest row, or `longest` if that is less, is `shortest` to K long.
extern "C" __global__ void __launch_bounds__(WARP, RESIDENT < MOST_BLOCKS ? RESIDENT : MOST_BLOCKS)
nearest_together(const __grid_constant__ Index index, Batch batch, Real limit, Lists lists,
                 int shortest, int longest, Tasks* tasks) {
    __shared__ Source::Shared candidates;
    __shared__ union {
        Queues queues;
        Slices slices;
    } shared;

    Group group(index, batch);
    int row = batch.rows[group.number], length = lists.length(row), wanted = length - lists.lead;
    int in_group = min(-warp_min(-length), longest);
    if (in_group < shortest || in_group > K) return;

    float radius = root(bits_of(limit));
    bool searching = group.real && wanted > 0 && length <= K;
    group.set_radius(searching ? group.outer(radius) : -infinity());
    Source source(candidates, group, group.home(batch));
    Selection selection(shared.queues, wanted);
    unsigned self = batch.own() ? lane_id() : NO_HIT;  // its name, in the home leaf
    selection.fill(source, group, self, searching, radius);

    bool bounded = searching && group.outer(selection.radius()) < WIDEST;
    bool left = group.real && wanted > 0 && (!bounded || source.gave_up());
    tasks->add_if(left, {group.number, bounded ? group.bound : float(infinity())});
    if (left || !group.real) length = 0;

    Point query = batch.points[group.number];
    long long start = lists.start(row);
    Row own = {lists.distances + start, lists.indices + start};
    write_rows(index, batch, lists, shared.slices, source, selection, query, start, length);
    if (K > SLICE && length) own.join_slices(length, SLICE);
    settle_ties(group, source, selection, self, query, own, length);
}
