// The cell rule of `Cube.cells`. Its division is slow, and a product with the reciprocal rounds
// differently, though by far less than one of 2^31 steps across the cube. So the product decides,
// except within a step of a cell's face.
struct Grid {
    double size, steps_per_unit;
    int depth;

    __device__ uint3 cell(Point p, double x0, double y0, double z0) const {
        double x = widen(p.x) - x0, y = widen(p.y) - y0, z = widen(p.z) - z0;
        uint3 steps = {step(x), step(y), step(z)};
        if (is_clear(steps.x) & is_clear(steps.y) & is_clear(steps.z))
            return {steps.x >> (31 - depth), steps.y >> (31 - depth), steps.z >> (31 - depth)};
        return {divided(x), divided(y), divided(z)};
    }

    __device__ unsigned step(double offset) const {
        return __double2uint_rz(offset * steps_per_unit);
    }
    __device__ bool is_clear(unsigned step) const { return (step + 1 & ~0u >> (depth + 1)) > 1; }
    __device__ unsigned divided(double offset) const {
        return min(int(offset / size * (1 << depth)), (1 << depth) - 1);
    }
};
