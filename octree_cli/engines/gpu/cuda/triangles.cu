// The distance to the nearest triangle. A warp has one query, and each lane one triangle of a leaf.

#include "walk.cuh"

constexpr int TRIANGLE_ROWS = 15, INVERSES = 9, NORMAL = 12;  // as in `engines/searching.py`
constexpr Real PI = 3.141592653589793;

__device__ inline Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ inline Point operator*(Real s, Point p) { return {s * p.x, s * p.y, s * p.z}; }
__device__ inline Real dot(Point a, Point b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ inline Point cross(Point a, Point b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// This lane's triangle of a leaf, as a query sees it.
struct Triangle {
    Point corners[3], normal, query;
    Real height;
    Square square, to_edges;

    __device__ Triangle(const Index& index, int leaf, Point query) : query(query) {
        const Real* tile = index.tiles + (long long)leaf * TRIANGLE_ROWS * WARP + lane_id();
#pragma unroll
        for (int i = 0; i < 3; i++) corners[i] = Index::read(tile + 3 * i * WARP);
        normal = Index::read(tile + NORMAL * WARP);
        height = dot(query - corners[0], normal);
        to_edges = bits_of(infinity());
        bool is_inside = true;
#pragma unroll
        for (int i = 0; i < 3; i++) {
            Point edge = corners[(i + 1) % 3] - corners[i], offset = query - corners[i];
            Real share = dot(offset, edge) * __ldg(tile + (INVERSES + i) * WARP);
            share = share > 0 ? share < 1 ? share : 1 : 0;
            to_edges = min(to_edges, between(offset, share * edge));
            is_inside &= dot(cross(edge, offset), normal) > 0;
        }
        square = is_inside ? min(bits_of(height * height), to_edges) : to_edges;
    }

    // Its angle around the nearest point, times the query's height above it.
    __device__ Real vote(Square tie) const {
        Real angle = to_edges < tie ? PI : 2 * PI;
#pragma unroll
        for (int i = 0; i < 3; i++) {
            if (between(corners[i], query) >= tie) continue;
            Point one = corners[(i + 1) % 3] - corners[i];
            Point other = corners[(i + 2) % 3] - corners[i];
            angle = atan2(dot(cross(one, other), normal), dot(one, other));
        }
        return angle * height;
    }
};

// The sum of the votes of all triangles that are nearer than `tie`.
__device__ inline Real votes_within(const Index& index, Point query, Square tie) {
    Alone guide = {index, query, tie};
    Walk walk;
    walk.start_at_root(index, guide);
    Real votes = 0;
    for (int leaf; (leaf = walk.next_leaf(index, guide)) != NONE;) {
        Triangle triangle(index, leaf, query);
        if (triangle.square < tie && WARP * leaf + lane_id() < index.count)
            votes += triangle.vote(tie);
    }
    for (int step = WARP / 2; step; step /= 2) votes += __shfl_xor_sync(ALL_LANES, votes, step);
    return votes;
}

// ITEMS is 1 for signed distances. A warp takes a run of queries, each of which starts from the
// nearest leaf of the last.
extern "C" __global__ void __launch_bounds__(WARP)
to_triangles(const __grid_constant__ Index index, Batch batch, int run, double tie_share,
             double magnitude, Real* distances, int* places) {
    int nearest = 0, first = blockIdx.x * run;
    for (int number = first; number < min(first + run, batch.count); number++) {
        Alone guide = {index, batch.points[number], bits_of(infinity())};
        Walk walk;
        walk.start_at_root(index, guide);
        int guess = nearest / WARP;
        auto visit = [&](int leaf) {
            Square square = Triangle(index, leaf, guide.query).square;
            if (!__any_sync(ALL_LANES, square < guide.bound)) return;
            guide.bound = warp_min(square);
            nearest = WARP * leaf + __ffs(__ballot_sync(ALL_LANES, square == guide.bound)) - 1;
        };
        visit(guess);
        for (int leaf; (leaf = walk.next_leaf(index, guide)) != NONE;)
            if (leaf != guess) visit(leaf);

        Real distance = root(guide.bound), tied = distance + tie_share * (distance + magnitude);
        if (ITEMS && distance > 0 && votes_within(index, guide.query, bits_of(tied * tied)) < 0)
            distance = -distance;
        if (lane_id() == 0) distances[number] = distance, places[number] = nearest;
    }
}
