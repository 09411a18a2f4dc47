// A warp's walk through the index, and exact distances. Each lane looks at one child of a node.

#include "index.cuh"

// A squared distance, as bits that order like its value. Comparing those is quick on any card,
// and keeps apart the tiny values that CuPy's compiler options would flush to zero.
template <int BYTES> struct Bits { using Type = unsigned; };
template <> struct Bits<8> { using Type = unsigned long long; };
using Square = Bits<sizeof(Real)>::Type;

__device__ inline unsigned bits_of(float value) { return __float_as_uint(value); }
__device__ inline unsigned long long bits_of(double value) { return __double_as_longlong(value); }

// Every step is rounded, as on the CPU: none is fused or flushed.
__device__ inline unsigned exact_square(float x, float y, float z) {
    asm("mul.rn.f32 %0, %0, %0; mul.rn.f32 %1, %1, %1; mul.rn.f32 %2, %2, %2;"
        "add.rn.f32 %0, %0, %1; add.rn.f32 %0, %0, %2;"
        : "+f"(x), "+f"(y), "+f"(z));
    return bits_of(x);
}

__device__ inline unsigned long long exact_square(double x, double y, double z) {
    return bits_of(__dadd_rn(__dadd_rn(__dmul_rn(x, x), __dmul_rn(y, y)), __dmul_rn(z, z)));
}

__device__ inline float root(unsigned square) {
    float distance;
    asm("sqrt.rn.f32 %0, %1;" : "=f"(distance) : "f"(__uint_as_float(square)));
    return distance;
}

__device__ inline double root(unsigned long long square) {
    return sqrt(__longlong_as_double(square));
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

constexpr int NO_LEAF = -1;

// Gives the leaves that a guide asks for, depth first. A guide has these members:
//   look(node)           each lane takes in one child of the node
//   wants()              whether this lane's child may hold neighbours
//   choose(open)         of the lanes for which `open` is true, the one to visit first
//   enters(child, node)  a last test of that child, whose number is `node`
struct Walk {
    int node, level;      // whose children are being visited, and their height above the leaves
    unsigned todo;        // those children that have not been
    unsigned todo_above;  // in lane l, the same for level l

    // Starts in the parent of a leaf and works outwards. It leaves out `done` and that leaf.
    template <typename Guide>
    __device__ void start_beside(const Index& index, Guide& guide, int leaf, unsigned done) {
        node = (index.first_leaf + leaf - 1) / WARP, level = 0;
        todo_above = ~(1u << (leaf >> min(5 * lane_id(), 31)) % WARP);
        todo = ~(done | 1u << leaf % WARP);
        guide.look(node);
    }

    template <typename Guide>
    __device__ void start_at_root(const Index& index, Guide& guide) {
        node = 0, level = __popc(index.first_leaf) - 1, todo = ALL_LANES;
        guide.look(node);
    }

    template <typename Guide>
    __device__ int next_leaf(const Index& index, Guide& guide) {
        while (true) {
            bool open = (todo >> lane_id() & 1) & guide.wants();
            todo = __ballot_sync(ALL_LANES, open);
            if (todo) {
                int child = guide.choose(open), below = WARP * node + 1 + child;
                todo ^= 1u << child;
                if (!guide.enters(child, below)) continue;
                if (level == 0) return below - index.first_leaf;
                if (lane_id() == level) todo_above = todo;
                node = below, level--, todo = ALL_LANES;
            }
            while (!todo) {
                if (node == 0) return NO_LEAF;
                node = unsigned(node - 1) / WARP;
                todo = __shfl_sync(ALL_LANES, todo_above, ++level);
            }
            guide.look(node);
        }
    }
};

// Guides the walk of one query to the leaves nearer than `bound`, the nearest first.
struct Alone {
    const Index& index;
    Point query;
    Square bound;
    Square gap, farthest;  // to the box of this lane's child

    __device__ void look(int node) {
        Box<Point> box = index.box(node, lane_id());
        Point corner = span(query, box);
        gap = between(clamped(query, box), query);
        farthest = exact_square(corner.x, corner.y, corner.z);
    }
    __device__ bool wants() const { return gap < bound; }
    __device__ int choose(bool open) const {
        // Of the boxes that hold the query, the tightest is the best guess.
        Square order = !open ? ~Square(0) : gap ? gap : farthest >> 8;
        return __ffs(__ballot_sync(ALL_LANES, order == warp_min(order))) - 1;
    }
    __device__ bool enters(int, int) const { return true; }
};
