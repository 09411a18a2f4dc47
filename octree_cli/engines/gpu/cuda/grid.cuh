// The cell rule of `Cube.cells`. Its division is slow, and a product with the reciprocal rounds
// differently, though by far less than one of 2^31 steps across the cube. So the product decides,
// except within a step of a cell's face.
struct Grid {
    double size, steps_per_unit;
    int depth;

    __device__ Key cell(Real position, double origin) const {
        double offset = widen(position) - origin;
        unsigned step = __double2uint_rz(offset * steps_per_unit), in_cell = ~0u >> (depth + 1);
        if ((step + 1 & in_cell) > 1) return step >> (31 - depth);
        return min(int(offset / size * (1 << depth)), (1 << depth) - 1);
    }
};
