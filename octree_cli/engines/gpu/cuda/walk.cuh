// A warp's walk through the index, and exact distances. Each lane looks at one child of a node.

#include "index.cuh"

// A squared distance, as bits that order like its value. Comparing those is quick on any card,
// and keeps apart the tiny values that CuPy's compiler options would flush to zero.
template <int BYTES> struct Bits { using Type = unsigned; };
template <> struct Bits<8> { using Type = unsigned long long; };
using Square = Bits<sizeof(Real)>::Type;

__device__ inline unsigned bits_of(float value) { return __float_as_uint(value); }
__device__ inline unsigned long long bits_of(double value) { return __double_as_longlong(value); }

// Rounded, but in the same order.
__device__ inline float roughly(unsigned square) { return __uint_as_float(square); }
__device__ inline float roughly(unsigned long long square) {
    return narrow(__longlong_as_double(square));
}

// Every step is rounded, as on the CPU: none is fused or flushed.
__device__ inline unsigned exact_square(float x, float y, float z) {
    asm("mul.rn.f32 %0, %0, %0; mul.rn.f32 %1, %1, %1; mul.rn.f32 %2, %2, %2;"
        "add.rn.f32 %0, %0, %1; add.rn.f32 %0, %0, %2;"
        : "+f"(x), "+f"(y), "+f"(z));
    return bits_of(x);
}

__device__ inline unsigned long long exact_square(double x, double y, double z) {
    return bits_of(unfused_square(x, y, z));
}

__device__ inline float root(unsigned square) {
    float distance;  // zero would take the instruction's slow path
    asm("sqrt.rn.f32 %0, %1;" : "=f"(distance) : "f"(square ? __uint_as_float(square) : 1));
    return square ? distance : 0;
}

__device__ inline double root(unsigned long long square) {
    double distance = sqrt(square ? __longlong_as_double(square) : 1);
    return square ? distance : 0;
}

__device__ inline Square between(Point a, Point b) {
    return exact_square(a.x - b.x, a.y - b.y, a.z - b.z);
}

// The point of a box that is nearest to p. Rounding is monotonic, so no other measures nearer.
template <typename Position>
__device__ inline Position clamped(Position p, Box<Position> box) {
    return {min(max(p.x, box.low.x), box.high.x), min(max(p.y, box.low.y), box.high.y),
            min(max(p.z, box.low.z), box.high.z)};
}

// From p to the farthest corner of a box.
template <typename Position>
__device__ inline Position span(Position p, Box<Position> box) {
    return {max(p.x - box.low.x, box.high.x - p.x), max(p.y - box.low.y, box.high.y - p.y),
            max(p.z - box.low.z, box.high.z - p.z)};
}

// As in `space/rounding.py`.
struct Reach {
    double least, most, rounding;

    __device__ double at(double magnitude) const { return min(least + rounding * magnitude, most); }
    __device__ Square squared(Point query, Real limit) const {
        double magnitude = abs(widen(query.x)) + abs(widen(query.y)) + abs(widen(query.z));
        double radius = at(magnitude);
        return max(bits_of(limit), bits_of(Real(radius * radius)));
    }
};

constexpr int NONE = -1;

// Gives the leaves that a guide asks for, depth first. A guide has these members:
//   look(node, open)     each lane takes in one child of the node, if `open` is true for it
//   open()               whether this lane's child is still to be visited
//   take()               the lane whose child is next, which is then no longer open; or NONE
//   enters(child, node)  a last test of that child, whose number is `node`
struct Walk {
    int node, level;  // whose children are being visited, and their height above the leaves
    unsigned open;    // in lane l, the children that are left on level l

    // Starts in the parent of a leaf and works outwards.
    template <typename Guide>
    __device__ void start_above(int leaf, const Index& index, Guide& guide) {
        node = (index.first_leaf + leaf - 1) / WARP, level = 0;
        open = ~(1u << (leaf >> min(5 * lane_id(), 31)) % WARP);
        guide.look(node, true);
    }

    template <typename Guide>
    __device__ void start_at_root(const Index& index, Guide& guide) {
        node = 0, level = __popc(index.first_leaf) - 1;
        guide.look(node, true);
    }

    template <typename Guide>
    __device__ int next_leaf(const Index& index, Guide& guide) {
        while (true) {
            unsigned children = ALL_LANES;
            if (int child = guide.take(); child != NONE) {
                int below = WARP * node + 1 + child;
                if (!guide.enters(child, below)) continue;
                if (level == 0) return below - index.first_leaf;
                unsigned left = __ballot_sync(ALL_LANES, guide.open());
                if (lane_id() == level) open = left;
                node = below, level--;
            } else {
                do {
                    if (node == 0) return NONE;
                    node = unsigned(node - 1) / WARP;
                    children = __shfl_sync(ALL_LANES, open, ++level);
                } while (!children);
            }
            guide.look(node, children >> lane_id() & 1);
        }
    }
};

// Guides the walk of one query to the leaves nearer than `bound`, the nearest first.
struct Alone {
    static constexpr Square CLOSED = ~Square(0);

    const Index& index;
    Point query;
    Square bound;
    Square gap, farthest;  // to the box of this lane's child

    __device__ void look(int node, bool open) {
        Box<Point> box = index.box(node, lane_id());
        Point corner = span(query, box);
        gap = open ? between(clamped(query, box), query) : CLOSED;
        farthest = exact_square(corner.x, corner.y, corner.z);
    }
    __device__ bool open() const { return gap < bound; }
    __device__ int take() {
        // Of the boxes that hold the query, the tightest is the best guess.
        Square order = !open() ? CLOSED : gap ? gap : farthest >> 8, least = warp_min(order);
        if (least == CLOSED) return NONE;
        int lane = 31 - __clz(__ballot_sync(ALL_LANES, order == least));
        if (lane == lane_id()) gap = CLOSED;
        return lane;
    }
    __device__ bool enters(int, int) const { return true; }
};

// The part of a guide that visits the open children in their order.
struct InTurn {
    bool waiting = false;  // whether this lane's child is still to be visited

    __device__ bool open() const { return waiting; }
    __device__ int take() {
        int lane = __ffs(__ballot_sync(ALL_LANES, waiting)) - 1;  // NONE if there is none
        if (lane == lane_id()) waiting = false;
        return lane;
    }
};
