// From the moments of a neighbourhood to its plane, as `engines/jobs.py` describes them.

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

__device__ inline double3 widen(Point p) { return {widen(p.x), widen(p.y), widen(p.z)}; }
__device__ inline double3 widen(float3 p) { return {p.x, p.y, p.z}; }

__device__ inline double3 operator-(double3 a, double3 b) {
    return {a.x - b.x, a.y - b.y, a.z - b.z};
}

__device__ inline double dot(double3 a, double3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

struct alignas(16) Moments {
    double count;
    double3 sum;
    Symmetric products;

    __device__ void add(double3 p) {
        count++, sum.x += p.x, sum.y += p.y, sum.z += p.z;
        add_products(p, p);
    }

    // Adds moments that were taken about `corner`.
    __device__ void add(const Moments& other, double3 corner) {
        double3 moved = {other.sum.x + other.count * corner.x, other.sum.y + other.count * corner.y,
                         other.sum.z + other.count * corner.z};
        count += other.count, sum.x += moved.x, sum.y += moved.y, sum.z += moved.z;
        Symmetric &m = products, o = other.products;
        m = {m.xx + o.xx, m.yy + o.yy, m.zz + o.zz, m.xy + o.xy, m.xz + o.xz, m.yz + o.yz};
        add_products(corner, other.sum);
        add_products(moved, corner);
    }

    __device__ void add_products(double3 a, double3 b) {
        products.xx += a.x * b.x, products.yy += a.y * b.y, products.zz += a.z * b.z;
        products.xy += a.x * b.y, products.xz += a.x * b.z, products.yz += a.y * b.z;
    }
};

// The eigenvalues, ascending, of a matrix whose trace is 1 (Smith, 1961).
__device__ inline double3 eigenvalues(Symmetric matrix, double least_share) {
    Symmetric m = matrix.less(1.0 / 3), cofactors = m.adjugate();
    double spread = sqrt((m.xx * m.xx + m.yy * m.yy + m.zz * m.zz) / 6 +
                         (m.xy * m.xy + m.xz * m.xz + m.yz * m.yz) / 3);
    double determinant = m.xx * cofactors.xx + m.xy * cofactors.xy + m.xz * cofactors.xz;
    double cosine = determinant / (2 * spread * spread * spread + 1e-300);
    double half_turns = acos(min(max(cosine, -1.0), 1.0)) / (3 * 3.141592653589793);
    double greatest = 1.0 / 3 + 2 * spread * cospi(half_turns);
    double least = 1.0 / 3 + 2 * spread * cospi(half_turns + 2.0 / 3);
    double middle = 1 - least - greatest;
    least = least > least_share ? least : 0;
    return {least, min(max(middle, least), greatest), greatest};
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

struct Plane {
    double3 mean, eigenvalues;  // falling
    float3 normal;
};

struct Thresholds {
    double rounding, least_variance, least_share, least_gap;
};

// Coordinates may be off by `noise`.
__device__ inline Plane plane_of(const Moments& moments, double noise, Thresholds thresholds) {
    const float nan = __int_as_float(0x7fc00000);
    double share = 1 / moments.count;
    double x = moments.sum.x * share, y = moments.sum.y * share, z = moments.sum.z * share;
    Symmetric m = moments.products * share;
    m = {m.xx - x * x, m.yy - y * y, m.zz - z * z, m.xy - x * y, m.xz - x * z, m.yz - y * z};
    double total = m.xx + m.yy + m.zz, none = moments.count ? 0 : nan;
    Plane plane = {{x, y, z}, {none, none, none}, {nan, nan, nan}};
    if (!(total > thresholds.least_variance * dot(plane.mean, plane.mean))) return plane;

    double scale = 1 / total;
    auto [least, middle, greatest] = eigenvalues(m * scale, thresholds.least_share);
    double thickness = sqrt(least) + noise * sqrt(scale);
    plane.eigenvalues = {greatest * total, middle * total, least * total};
    if (middle > thickness * thickness + thresholds.least_gap * greatest)
        plane.normal = eigenvector(m * scale, least);
    return plane;
}

struct Shapes {
    float3* normals;
    float* curvature;
    float3* eigenvalues;  // null, like the next, if it is not wanted
    float* roughness;

    // From moments `about` a position: the query's, if it is one of the points.
    __device__ void fill(int row, Moments moments, double3 about, double3 query, bool own,
                         Thresholds thresholds) const {
        double noise = thresholds.rounding * sqrt(dot(about, about));
        Plane plane = plane_of(moments, noise, thresholds);
        auto [l1, l2, l3] = plane.eigenvalues;
        normals[row] = plane.normal;
        curvature[row] = isnan(plane.normal.x) ? plane.normal.x : float(l3 / (l1 + l2 + l3));
        if (!roughness) return;
        eigenvalues[row] = {float(l1), float(l2), float(l3)};
        if (own) moments.count--, plane = plane_of(moments, noise, thresholds);
        auto [x, y, z] = plane.normal;
        roughness[row] = abs(dot(query - about - plane.mean, {x, y, z}));
    }
};
