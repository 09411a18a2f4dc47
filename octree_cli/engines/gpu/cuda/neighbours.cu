// The 27-neighbour table, for all levels at once.
//
// A family's 8 x 27 entries depend only on the `first_child` of its parent's 27 neighbours. Those
// are found from the root down. That stays in the cache, where the parent's own row would have to
// be written first and then come back from memory.

#include "forest.cuh"

constexpr int COLUMNS = 27;

// A step to one of the 27 neighbours, taken on Morton codes.
struct Step {
    static constexpr Key Z_BITS = Key(0x9249249249249249ull);
    Key offset = 0;  // the code of (dx, dy, dz), in which -1 has all of its axis's bits set

    __device__ Step(int column) {
#pragma unroll
        for (int axis = 0; axis < 3; axis++, column /= 3)
            offset |= (column % 3 == 0 ? Z_BITS : column % 3 - 1) << axis;
    }

    // With the other axes' bits set, a carry passes through them.
    __device__ Key from(Key cell) const {
        Key moved = 0;
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            Key own = Z_BITS << axis;
            moved |= (cell | ~own) + (offset & own) & own;
        }
        return moved;
    }
};

// The search for the first child of the node one step from a family's parent. It gives -1 for none.
struct Descent {
    Key cell;
    int bits, first;  // how many the cell's code has, and the first child of the node reached

    // The lowest set bit of the key of a family's second node tells its level.
    __device__ void start(Key second, Step step, int depth) {
        int below_parent = __ffsll(second) + 2;
        cell = step.from(second >> below_parent), bits = 3 * depth - below_parent;
        first = cell >> bits ? -1 : 1;
    }

    __device__ void follow(int bit, const int* __restrict__ first_child) {
        if (bit < bits && first >= 0) first = first_child[first + (unsigned(cell >> bit) & 7)];
    }
};

// A block stages the cousins of LINK_FAMILIES families, then writes their rows as one dense run.
// A thread always writes the same four entries of a family, so its table lookups are made once.
// The keys of the families' second nodes lie STRIDE apart.
template <int STRIDE>
__device__ inline void link(int block, int families, int depth, const Key* __restrict__ second_keys,
                            const int* __restrict__ first_child,
                            const uchar4* __restrict__ parent_table,
                            const uchar4* __restrict__ child_table, int* neighbours) {
    constexpr int WRITERS = 8 * COLUMNS / 4;
    __shared__ int cousins[LINK_FAMILIES][COLUMNS];
    int node = 1 + 8 * LINK_FAMILIES * block, column = threadIdx.x % COLUMNS;
    int count = min(families - block * LINK_FAMILIES, LINK_FAMILIES);
    if (block == 0 && threadIdx.x < COLUMNS) neighbours[column] = column == COLUMNS / 2 ? 0 : -1;

    // A thread descends for several families in step, so that their loads overlap.
    constexpr int AT_ONCE = LINK_BLOCK / COLUMNS, ROUNDS = LINK_FAMILIES / AT_ONCE;
    auto family_in = [](int round) { return int(threadIdx.x) / COLUMNS + round * AT_ONCE; };
    if (count) {
        Descent descents[ROUNDS];
#pragma unroll
        for (int i = 0; i < ROUNDS; i++) {
            int family = LINK_FAMILIES * block + min(family_in(i), count - 1);
            descents[i].start(second_keys[STRIDE * family], column, depth);
        }
#pragma unroll 1
        for (int bit = descents[ROUNDS - 1].bits - 3; bit >= 0; bit -= 3)
#pragma unroll
            for (Descent& descent : descents) descent.follow(bit, first_child);
#pragma unroll
        for (int i = 0; i < ROUNDS; i++) cousins[family_in(i)][column] = descents[i].first;
    }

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
        int4 four = {neighbour(uncle.x, octant.x), neighbour(uncle.y, octant.y),
                     neighbour(uncle.z, octant.z), neighbour(uncle.w, octant.w)};
        __stcs(rows + family * WRITERS + entry, four);  // first to leave the cache
    }
}

// Each read amid the table's writes makes the memory turn around, which slows them by a fifth. So
// the first blocks of a round fetch what a whole round will read, in one burst and a little early.
__device__ inline void prefetch_round(int families, const Key* second_keys, const int* parent,
                                      const int* first_child) {
    constexpr int FAMILIES = LINK_FAMILIES * LINK_ROUND, EARLY = FAMILIES / 4;
    constexpr int KEYS_IN_LINE = 128 / sizeof(Key), INTS_IN_LINE = 128 / sizeof(int);
    int line = blockIdx.x % LINK_ROUND * LINK_BLOCK + threadIdx.x;
    int first = blockIdx.x / LINK_ROUND * FAMILIES + EARLY, end = min(first + FAMILIES, families);
    if (line >= 8 * FAMILIES / INTS_IN_LINE || first >= end) return;
    if (int family = first + line * KEYS_IN_LINE; family < end) prefetch(second_keys + family);
    long long uncle = 1ll * parent[8 * first + 1] + line * INTS_IN_LINE;
    if (uncle < parent[8 * end]) prefetch(first_child + uncle);
}

extern "C" __global__ void __launch_bounds__(LINK_BLOCK)
link_nodes(int families, int depth, const Key* __restrict__ second_keys,
           const int* __restrict__ parent, const int* __restrict__ first_child,
           const uchar4* __restrict__ parent_table, const uchar4* __restrict__ child_table,
           int* neighbours) {
    prefetch_round(families, second_keys, parent, first_child);
    link<1>(blockIdx.x, families, depth, second_keys, first_child, parent_table, child_table,
            neighbours);
}

extern "C" __global__ void __launch_bounds__(LINK_BLOCK)
forest_link_nodes(const Tree* __restrict__ trees, const Key* __restrict__ keys,
                  const int* __restrict__ first_child, const uchar4* __restrict__ parent_table,
                  const uchar4* __restrict__ child_table, int* neighbours) {
    const Tree& tree = trees[blockIdx.y];
    long long root = tree.first_node;
    for (int block = blockIdx.x; 8ll * LINK_FAMILIES * block < tree.nodes; block += gridDim.x) {
        link<8>(block, tree.nodes / 8, tree.depth, keys + root + 2, first_child + root,
                parent_table, child_table, neighbours + root * COLUMNS);
        __syncthreads();
    }
}
