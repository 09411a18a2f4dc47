// A record of the table in `engines/forest.py`. In a forest's kernels, blockIdx.y is the tree, and
// the blocks along x share its work.
struct Tree {
    double x0, y0, z0, size;
    int first_row, rows, first_point, points, depth, first_node, nodes;
    int level_offsets[MAX_DEPTH + 2];
};
