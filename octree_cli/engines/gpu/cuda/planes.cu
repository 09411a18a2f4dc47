// Fits a plane to each list of neighbours, with a thread for each.

struct Symmetric {
    double xx, yy, zz, xy, xz, yz;

    __device__ Symmetric operator*(double f) const {
        return {xx * f, yy * f, zz * f, xy * f, xz * f, yz * f};
    }
    __device__ Symmetric less(double value) const {
        return {xx - value, yy - value, zz - value, xy, xz, yz};
    }
    __device__ Symmetric adjugate() const {
        return {yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy,
                xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz};
    }
};

// Summed from the list's first point, so that map coordinates lose nothing.
__device__ inline Symmetric covariance(const Point* __restrict__ points, const int* places,
                                       int count) {
    Point first = points[places[0]];
    double sx = 0, sy = 0, sz = 0;
    Symmetric m = {};
#pragma unroll 4
    for (int i = 1; i < count; i++) {
        Point p = points[places[i]];
        double x = double(p.x) - first.x, y = double(p.y) - first.y, z = double(p.z) - first.z;
        sx += x, sy += y, sz += z;
        m.xx += x * x, m.yy += y * y, m.zz += z * z, m.xy += x * y, m.xz += x * z, m.yz += y * z;
    }
    double share = 1.0 / count, x = sx * share, y = sy * share, z = sz * share;
    m = m * share;
    return {m.xx - x * x, m.yy - y * y, m.zz - z * z, m.xy - x * y, m.xz - x * z, m.yz - y * z};
}

// The eigenvalues, ascending, of a matrix whose trace is 1 (Smith, 1961).
__device__ inline double3 eigenvalues(Symmetric matrix) {
    Symmetric m = matrix.less(1.0 / 3), cofactors = m.adjugate();
    double spread = sqrt((m.xx * m.xx + m.yy * m.yy + m.zz * m.zz) / 6 +
                         (m.xy * m.xy + m.xz * m.xz + m.yz * m.yz) / 3);
    double determinant = m.xx * cofactors.xx + m.xy * cofactors.xy + m.xz * cofactors.xz;
    double cosine = determinant / (2 * spread * spread * spread + 1e-300);
    double half_turns = acos(min(max(cosine, -1.0), 1.0)) / (3 * 3.141592653589793);
    double greatest = 1.0 / 3 + 2 * spread * cospi(half_turns);
    double least = 1.0 / 3 + 2 * spread * cospi(half_turns + 2.0 / 3);
    return {max(least, 0.0), 1 - least - greatest, greatest};
}

// Each column of the adjugate of `matrix - value` lies along it; the longest is the best.
__device__ inline float3 eigenvector(Symmetric matrix, double value) {
    Symmetric a = matrix.less(value).adjugate();
    double3 v = a.xx > max(a.yy, a.zz) ? double3{a.xx, a.xy, a.xz}
                : a.yy > a.zz          ? double3{a.xy, a.yy, a.yz}
                                       : double3{a.xz, a.yz, a.zz};
    double scale = rsqrt(v.x * v.x + v.y * v.y + v.z * v.z);
    return {float(v.x * scale), float(v.y * scale), float(v.z * scale)};
}

// Without `offsets`, every list is `length` long.
extern "C" __global__ void __launch_bounds__(BLOCK)
fit_planes(const Point* __restrict__ points, const long long* __restrict__ offsets, int length,
           const int* __restrict__ places, int count, double rounding, double least_gap,
           float3* normals, float* curvature) {
    long long row = thread_id();
    if (row >= count) return;
    places += offsets ? offsets[row] : row * length;
    Symmetric m = covariance(points, places, offsets ? offsets[row + 1] - offsets[row] : length);
    double scale = 1 / (m.xx + m.yy + m.zz);
    auto [least, middle, greatest] = eigenvalues(m * scale);

    double x = points[places[0]].x, y = points[places[0]].y, z = points[places[0]].z;
    double thickness = sqrt(least) + rounding * sqrt((x * x + y * y + z * z) * scale);
    bool fixed = middle > thickness * thickness + least_gap * greatest;
    float none = __int_as_float(0x7fc00000);
    normals[row] = fixed ? eigenvector(m * scale, least) : float3{none, none, none};
    curvature[row] = fixed ? least : none;
}
