// The kernels that make the solver's tree and its samples, as in `cpu/levels.py`.

#include "families.cuh"

constexpr int SUMS = 9, OFFSET = 0, NORMAL = 3, AREA = 6, SCALE = 7, NEEDED_WITHIN = 8;

struct Occupied {
    const long long* keys;
    int* parents;
    float (*offsets)[3];
    float (*amounts)[4];
    float* bends;
    bool *is_needed, *is_last;
};

// In the cells above, areas are a quarter and lengths a half.
extern "C" __global__ void __launch_bounds__(BLOCK)
coarsen(int count, Occupied cells, const double (*__restrict__ sums)[SUMS],
        const long long* __restrict__ edges, double least_share, double (*above)[SUMS]) {
    if (thread_id() >= count) return;
    int parent = thread_id();
    double total[SUMS] = {};
    for (int cell = edges[parent]; cell < edges[parent + 1]; cell++) {
        const double* own = sums[cell];
        double area = own[AREA], share = min(max(2 * area / own[SCALE] - 1, least_share), 1.0);
        double square = 0;
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            double offset = own[OFFSET + axis], normal = own[NORMAL + axis];
            cells.offsets[cell][axis] = offset / area, cells.amounts[cell][axis] = share * normal;
            total[OFFSET + axis] += (offset + area * (cells.keys[cell] >> (2 - axis) & 1)) / 8;
            total[NORMAL + axis] += (1 - share) * normal / 4;
            square += normal * normal;
        }
        cells.bends[cell] = 1 - sqrt(square) / area;
        bool is_last = own[NEEDED_WITHIN] == 0, is_needed = share > 0 || !is_last;
        cells.parents[cell] = parent, cells.amounts[cell][3] = area;
        cells.is_last[cell] = is_last, cells.is_needed[cell] = is_needed;
        total[AREA] += area / 4, total[SCALE] += own[SCALE] / 8, total[NEEDED_WITHIN] += is_needed;
    }
#pragma unroll
    for (int column = 0; column < SUMS; column++) above[parent][column] = total[column];
}

extern "C" __global__ void __launch_bounds__(BLOCK)
mark_parents(int count, Families level, const int* __restrict__ nodes, Occupied finer,
             bool* marks) {
    int cell = thread_id();
    if (thread_id() >= count || !finer.is_needed[cell]) return;
    if (cell && finer.is_needed[cell - 1] && finer.parents[cell - 1] == finer.parents[cell]) return;
    int node = nodes[finer.parents[cell]];
#pragma unroll
    for (int column = 0; column < COLUMNS; column++) marks[level.neighbour(node, column)] = true;
}

// A thread has one entry of the cousins.
extern "C" __global__ void __launch_bounds__(BLOCK)
link(long long count, Families level, Families above, const int* __restrict__ children,
     const int (*__restrict__ corners)[3], int* cousins, int (*finer)[3]) {
    if (thread_id() >= count) return;
    int family = thread_id() / COLUMNS, column = thread_id() % COLUMNS;
    int parent = level.parents[family], uncle = above.neighbour(parent, column);
    bool is_leaf = children[uncle] == ABSENT;
    cousins[thread_id()] = is_leaf ? above.first + uncle : level.first + 8 * children[uncle];
    if (int axis = column; axis < 3)
        finer[family][axis] = 2 * (corners[parent >> 3][axis] + (parent >> (2 - axis) & 1));
}

extern "C" __global__ void __launch_bounds__(BLOCK)
place_samples(int count, Families level, Occupied cells, const int* __restrict__ nodes_above,
              const int* __restrict__ children, int* nodes, int* at_node) {
    if (thread_id() >= count) return;
    int cell = thread_id(), parent = nodes_above[cells.parents[cell]];
    int family = parent == ABSENT ? ABSENT : children[parent];
    for (int corner = 0; corner < 8 && family != ABSENT; corner++)
        if (level.cousin(family, SELF + corner_offset(corner)) < 0) family = ABSENT;
    nodes[cell] = family == ABSENT ? ABSENT : 8 * family + (cells.keys[cell] & 7);
    if (family != ABSENT) at_node[nodes[cell]] = cell;
}
