// The node arrays of all levels, from the sorted keys.
//
// A "split" is a node that has children. Splits are numbered like nodes, level by level and by
// key, so the children of split s are nodes 1 + 8s to 8 + 8s. The keys are cut into SPANS spans,
// one to a warp, in which lane l keeps the count for level l. A tree of a forest has WARP spans.

#include "forest.cuh"

struct Split {
    int level;
    int first_point;
    int first_below;  // the first split of the next level that does not lie before this one
};

__device__ inline int bit_length(unsigned bits) { return 32 - __clz(bits); }
__device__ inline int bit_length(unsigned long long bits) { return 64 - __clzll(bits); }

// The number of levels, the root's included, on which two keys lie in the same node.
__device__ inline int levels_shared(Key a, Key b, int depth) {
    return depth + 1 - unsigned(bit_length(a ^ b) + 2) / 3;
}

// Bit l is set if point i is the first of a split on level l: the point before it lies in
// another node, and the point `leaf_size` after it lies in the same.
__device__ inline unsigned levels_opened(const Key* __restrict__ keys, unsigned i, int n, int depth,
                                         int leaf_size) {
    unsigned last = n - 1, at = min(i, last);
    Key key = keys[at], before = keys[max(at, 1u) - 1], after = keys[min(at + leaf_size, last)];
    int from = i ? levels_shared(before, key, depth) : 0;
    int to = min(levels_shared(key, after, depth), depth);
    return i <= last && at + leaf_size <= last ? ((1u << to) - 1) >> from << from : 0;
}

// Walks this warp's span and returns `count` plus the splits of level `lane_id()` in it.
// With LIST, `count` is the number of the span's first such split, and each one is written out.
template <bool LIST, int COUNT_OF_SPANS>
__device__ inline int walk_span(const Key* __restrict__ keys, int n, int depth, int leaf_size,
                                int count, Split* splits) {
    constexpr int IN_FLIGHT = 4, STEP = IN_FLIGHT * WARP;
    unsigned length = (n / (COUNT_OF_SPANS * STEP) + 1) * STEP;
    unsigned begin = unsigned(thread_id() / WARP) * length, end = min(begin + length, unsigned(n));

    for (unsigned first = begin; first < end; first += STEP) {
        unsigned opened[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            opened[i] = levels_opened(keys, first + i * WARP + lane_id(), n, depth, leaf_size);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            auto lanes_opening = [&](int level) {
                return __ballot_sync(ALL_LANES, opened[i] >> level & 1);
            };
            auto next_split = [&](int level) {
                return __shfl_sync(ALL_LANES, count, level) +
                       __popc(lanes_opening(level) & lanes_below());
            };
            for (unsigned levels = warp_or(opened[i]); levels; levels &= levels - 1) {
                int level = __ffs(levels) - 1;
                if (LIST) {
                    int split = next_split(level), below = next_split(level + 1);
                    if (opened[i] >> level & 1)
                        splits[split] = {level, int(first + i * WARP + lane_id()), below};
                }
                int found = __popc(lanes_opening(level));
                if (lane_id() == level) count += found;
            }
        }
    }
    return count;
}

// `span_splits` is depth x SPANS, and then has room for each level's total.
extern "C" __global__ void __launch_bounds__(BLOCK)
count_splits(const Key* __restrict__ keys, int n, int depth, int leaf_size, int* span_splits) {
    int count = walk_span<false, SPANS>(keys, n, depth, leaf_size, 0, nullptr);
    if (lane_id() < depth) span_splits[lane_id() * SPANS + thread_id() / WARP] = count;
}

// One block a level. Turns each span's count into the count of the spans before it.
extern "C" __global__ void __launch_bounds__(SCAN_BLOCK)
scan_splits(int* span_splits, int* reply) {
    constexpr int EACH = SPANS / SCAN_BLOCK;
    int* own = span_splits + thread_id() * EACH;
    int counts[EACH], sum = 0;
#pragma unroll
    for (int i = 0; i < EACH; i++) sum += counts[i] = own[i];
    auto [before, total] = block_sum(sum);
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        own[i] = before;
        before += counts[i];
    }
    if (threadIdx.x == 0) reply[blockIdx.x] = span_splits[gridDim.x * SPANS + blockIdx.x] = total;
}

template <int COUNT_OF_SPANS>
__device__ inline void list_span(const Key* __restrict__ keys, int n, int depth, int leaf_size,
                                 const int* __restrict__ span_splits,
                                 const int* __restrict__ level_splits, Split* splits) {
    int level = lane_id();
    int on_level = level < depth ? level_splits[level] : 0;
    int first = warp_running_sum(on_level) - on_level;
    if (level < depth) first += span_splits[level * COUNT_OF_SPANS + thread_id() / WARP];
    walk_span<true, COUNT_OF_SPANS>(keys, n, depth, leaf_size, first, splits);
}

extern "C" __global__ void __launch_bounds__(BLOCK)
list_splits(const Key* __restrict__ keys, int n, int depth, int leaf_size,
            const int* __restrict__ span_splits, Split* splits) {
    list_span<SPANS>(keys, n, depth, leaf_size, span_splits, span_splits + depth * SPANS, splits);
}

// Stores four values in one instruction. The host aligns each array's node 1.
template <typename T>
struct alignas(16) Four {
    T of[4];
    __device__ void store(T* target) const { *reinterpret_cast<Four*>(target) = *this; }
};

// Each lane has four nodes from `node` on. The children of the warp's nodes are consecutive, so
// it lists the nodes that have any, and writes them as one dense run.
__device__ inline void set_parents(unsigned working, int node, Four<int> children, int* parent) {
    __shared__ int of_warps[BLOCK / WARP][4 * WARP];
    int* listed = of_warps[warp_id()];
    unsigned least = ~0u;  // -1 is the greatest
    int count = 0;
#pragma unroll
    for (int child : children.of) {
        least = min(least, child);
        count += __popc(__ballot_sync(working, child > 0));
    }
    if (!count) return;
    int first = __shfl_sync(working, least, __ffs(__ballot_sync(working, least != ~0u)) - 1);
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (children.of[i] > 0) listed[(children.of[i] - first) / 8] = node + i;
    __syncwarp(working);
    for (int half = lane_id(); half < 2 * count; half += __popc(working)) {
        int own = listed[half / 2];
        Four<int>{own, own, own, own}.store(parent + first + 4 * half);
    }
    __syncwarp(working);
}

// Two threads a split, each for four of its children. `split_count` may end any level.
__device__ inline void emit(unsigned thread, const Key* __restrict__ keys, int n, int depth,
                            int leaf_size, const Split* __restrict__ splits, int split_count,
                            Key* node_keys, int* first_point, int* point_count, int* parent,
                            int* first_child, Key* second_keys = nullptr) {
    if (thread == 0) {
        node_keys[0] = 0, first_point[0] = 0, point_count[0] = n, parent[0] = -1;
        first_child[0] = split_count ? 1 : -1;
        for (int child = 1; split_count && child <= 8; child++) parent[child] = 0;
    }

    int index = thread / 2, upper = threadIdx.x % 2;
    unsigned working = __ballot_sync(ALL_LANES, index < split_count);
    if (index >= split_count) return;
    Split split = splits[index], next = splits[min(index + 1, split_count - 1)];
    bool last_on_level = index + 1 == split_count || next.level != split.level;
    int limit = last_on_level ? n : next.first_point;

    int shift = 3 * (depth - split.level - 1);
    Key corner = keys[split.first_point] >> (shift + 3) << (shift + 3);
    auto child_key = [&](int i) { return corner + (Key(4 * upper + i) << shift); };

    // Four binary searches in step, for the end of each child's points.
    int end[4] = {split.first_point, split.first_point, split.first_point, split.first_point};
    for (unsigned left = limit - split.first_point; left; left /= 2) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (keys[end[i] + left / 2] < child_key(i + 1)) end[i] += left - left / 2;
    }

    int end_of_lower = __shfl_xor_sync(working, end[3], 1);
    Four<Key> own_keys;
    Four<int> starts, counts = {}, children;
    auto has_children = [&](int i) { return shift > 0 && counts.of[i] > leaf_size; };
    int own_splits = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        own_keys.of[i] = child_key(i);
        starts.of[i] = i ? end[i - 1] : upper ? end_of_lower : split.first_point;
        counts.of[i] = end[i] - starts.of[i];
        own_splits += has_children(i);
    }

    int splits_of_lower = __shfl_xor_sync(working, own_splits, 1);
    int below = split.first_below + (upper ? splits_of_lower : 0);
    int node = 1 + 8 * index + 4 * upper;
#pragma unroll
    for (int i = 0; i < 4; i++) children.of[i] = has_children(i) ? 1 + 8 * below++ : -1;
    if (second_keys && !upper) second_keys[index] = own_keys.of[1];
    own_keys.store(node_keys + node);
    starts.store(first_point + node);
    counts.store(point_count + node);
    children.store(first_child + node);
    set_parents(working, node, children, parent);
}

// Row y of the grid has the y-th slice of each level. The levels then read a stretch of the keys
// at about the same time, so that it comes from memory only once.
// `second_keys` gets the key of each family's second node, which is all that `link_nodes` needs.
extern "C" __global__ void __launch_bounds__(BLOCK)
emit_nodes(const Key* __restrict__ keys, int n, int depth, int leaf_size,
           const int* __restrict__ span_splits, const Split* __restrict__ splits, Key* node_keys,
           int* first_point, int* point_count, int* parent, int* first_child, Key* second_keys) {
    // Lane l works out the part of the row that belongs to level l.
    int on_level = lane_id() < depth ? span_splits[depth * SPANS + lane_id()] : 0;
    int blocks = 2u * on_level / (BLOCK * gridDim.y) + (lane_id() < depth);
    int level_end = warp_running_sum(on_level), blocks_end = warp_running_sum(blocks);
    int block = blockIdx.y * blocks + blockIdx.x - (blocks_end - blocks);
    int first_thread = 2 * (level_end - on_level) + block * BLOCK;

    int level = __popc(__ballot_sync(ALL_LANES, blocks_end <= blockIdx.x));
    if (level >= depth) return;
    emit(__shfl_sync(ALL_LANES, first_thread, level) + threadIdx.x, keys, n, depth, leaf_size,
         splits, __shfl_sync(ALL_LANES, level_end, level), node_keys, first_point, point_count,
         parent, first_child, second_keys);
}

// A block counts and scans one tree. `span_splits` is trees x MAX_DEPTH x WARP.
extern "C" __global__ void __launch_bounds__(WARP * WARP)
forest_count_splits(const Key* __restrict__ keys, const Tree* __restrict__ trees, int leaf_size,
                    int* span_splits, int* level_splits) {
    __shared__ int counts[WARP][WARP + 1];
    const Tree& tree = trees[blockIdx.y];
    counts[lane_id()][warp_id()] = walk_span<false, WARP>(keys + tree.first_point, tree.points,
                                                          tree.depth, leaf_size, 0, nullptr);
    __syncthreads();
    if (warp_id() >= MAX_DEPTH) return;
    int row = blockIdx.y * MAX_DEPTH + warp_id();
    int own = counts[warp_id()][lane_id()], sum = warp_running_sum(own);
    span_splits[row * WARP + lane_id()] = sum - own;
    if (lane_id() == WARP - 1) level_splits[row] = sum;
}

// `splits` has room for one to every eight nodes.
extern "C" __global__ void __launch_bounds__(BLOCK)
forest_list_splits(const Key* __restrict__ keys, const Tree* __restrict__ trees, int leaf_size,
                   const int* __restrict__ span_splits, const int* __restrict__ level_splits,
                   Split* splits) {
    const Tree& tree = trees[blockIdx.y];
    int row = blockIdx.y * MAX_DEPTH;
    list_span<WARP>(keys + tree.first_point, tree.points, tree.depth, leaf_size,
                    span_splits + row * WARP, level_splits + row, splits + tree.first_node / 8);
}

extern "C" __global__ void __launch_bounds__(BLOCK)
forest_emit_nodes(const Key* __restrict__ keys, const Tree* __restrict__ trees, int leaf_size,
                  const Split* __restrict__ splits, Key* node_keys, int* first_point,
                  int* point_count, int* parent, int* first_child) {
    const Tree& tree = trees[blockIdx.y];
    int root = tree.first_node, split_count = tree.nodes / 8;
    for (int first = blockIdx.x * BLOCK; first <= 2 * split_count; first += gridDim.x * BLOCK)
        emit(first + threadIdx.x, keys + tree.first_point, tree.points, tree.depth, leaf_size,
             splits + root / 8, split_count, node_keys + root, first_point + root,
             point_count + root, parent + root, first_child + root);
}
