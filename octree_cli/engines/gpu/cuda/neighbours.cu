// The 27-neighbour table, one level a launch.

#include "forest.cuh"

constexpr int COLUMNS = 27;

// `trees` is null for a single tree.
extern "C" __global__ void link_root(int* neighbours, const Tree* trees) {
    if (trees) neighbours += (long long)trees[blockIdx.y].first_node * COLUMNS;
    neighbours[threadIdx.x] = threadIdx.x == COLUMNS / 2 ? 0 : -1;
}

// Fills the rows of `families` groups of eight siblings, from node `first_node` on.
//
// A family's 8 x 27 entries depend only on the `first_child` of its parent's 27 neighbours.
// A block stages those for LINK_FAMILIES families, then writes their rows as one dense run.
// A thread always writes the same four entries of a family, so its table lookups are made once.
__device__ inline void link(int block, int first_node, int families, const int* __restrict__ parent,
                            const int* __restrict__ first_child,
                            const uchar4* __restrict__ parent_table,
                            const uchar4* __restrict__ child_table, int* neighbours) {
    constexpr int WRITERS = 8 * COLUMNS / 4;
    __shared__ int cousins[LINK_FAMILIES][COLUMNS];
    int node = first_node + 8 * LINK_FAMILIES * block;
    int count = min(families - block * LINK_FAMILIES, LINK_FAMILIES);

    // Three dependent loads, each issued for all of a thread's families before any is used.
    constexpr int AT_ONCE = LINK_BLOCK / COLUMNS, ROUNDS = LINK_FAMILIES / AT_ONCE;
    int column = threadIdx.x % COLUMNS, loaded = threadIdx.x / COLUMNS, found[ROUNDS];
#pragma unroll
    for (int i = 0; i < ROUNDS; i++)
        found[i] = parent[node + 8 * min(loaded + i * AT_ONCE, count - 1)];
#pragma unroll
    for (int i = 0; i < ROUNDS; i++) found[i] = neighbours[(long long)found[i] * COLUMNS + column];
#pragma unroll
    for (int i = 0; i < ROUNDS; i++) found[i] = found[i] < 0 ? -1 : first_child[found[i]];
#pragma unroll
    for (int i = 0; i < ROUNDS; i++) cousins[loaded + i * AT_ONCE][column] = found[i];

    int entry = threadIdx.x % WRITERS;
    uchar4 uncle = parent_table[entry], octant = child_table[entry];
    int4* rows = reinterpret_cast<int4*>(neighbours + (long long)node * COLUMNS);
    __syncthreads();

#pragma unroll 4
    for (int family = threadIdx.x / WRITERS; family < count; family += LINK_BLOCK / WRITERS) {
        auto neighbour = [&](int uncle, int octant) {
            int first = cousins[family][uncle];
            return first < 0 ? -1 : first + octant;
        };
        rows[family * WRITERS + entry] =
            make_int4(neighbour(uncle.x, octant.x), neighbour(uncle.y, octant.y),
                      neighbour(uncle.z, octant.z), neighbour(uncle.w, octant.w));
    }
}

extern "C" __global__ void __launch_bounds__(LINK_BLOCK)
link_level(int first_node, int families, const int* __restrict__ parent,
           const int* __restrict__ first_child, const uchar4* __restrict__ parent_table,
           const uchar4* __restrict__ child_table, int* neighbours) {
    link(blockIdx.x, first_node, families, parent, first_child, parent_table, child_table,
         neighbours);
}

extern "C" __global__ void __launch_bounds__(LINK_BLOCK)
forest_link_level(const Tree* __restrict__ trees, int level, const int* __restrict__ parent,
                  const int* __restrict__ first_child, const uchar4* __restrict__ parent_table,
                  const uchar4* __restrict__ child_table, int* neighbours) {
    const Tree& tree = trees[blockIdx.y];
    long long root = tree.first_node;
    int first = tree.level_offsets[level], families = (tree.level_offsets[level + 1] - first) / 8;
    for (int block = blockIdx.x; block * LINK_FAMILIES < families; block += gridDim.x) {
        link(block, first, families, parent + root, first_child + root, parent_table, child_table,
             neighbours + root * COLUMNS);
        __syncthreads();
    }
}
