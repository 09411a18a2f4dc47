// One level of the solver's tree, as `engines/surfaces.py` describes it.

constexpr int COLUMNS = 27, SELF = 13, ABSENT = -1;

// Between the columns of neighbours along an axis.
__device__ inline int stride_of(int axis) { return axis == 0 ? 9 : axis == 1 ? 3 : 1; }

// How many columns after a node's own lies its neighbour at a corner of its cell.
__device__ inline int corner_offset(int corner) {
    return 9 * (corner >> 2) + 3 * (corner >> 1 & 1) + (corner & 1);
}

struct Families {
    const int* parents;
    const int* cousins;
    int first, nodes;

    __device__ int cousin(int family, int column) const {
        return __ldg(cousins + (long long)COLUMNS * family + column) - first;
    }

    // As an index in the level. For a leaf of the level above, it is negative.
    __device__ int neighbour(int node, int column) const {
        // In cells, from the low corner of the parent's lowest neighbour.
        int x = (node >> 2 & 1) + column / 9 + 1;
        int y = (node >> 1 & 1) + column / 3 % 3 + 1;
        int z = (node & 1) + column % 3 + 1;
        int eldest = cousin(node >> 3, 9 * (x >> 1) + 3 * (y >> 1) + (z >> 1));
        return eldest < 0 ? eldest : eldest + 4 * (x & 1) + 2 * (y & 1) + (z & 1);
    }
};
