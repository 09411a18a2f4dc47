// Marching cubes among the leaves that meet at a point, as `cpu/contour.py` explains it.
// A thread has one node.

#include "families.cuh"

constexpr int END = -1;

struct Contour {
    const float* values;
    const unsigned char* is_leaf;
    unsigned char* crossings;
    const int* first_vertex;

    // The number of a node's first vertex in this direction or a later one.
    __device__ int vertex(int node, int direction) const {
        auto of_family = reinterpret_cast<const unsigned long long*>(crossings)[node >> 3];
        unsigned long long earlier = (1ull << (8 * (node & 7) + direction)) - 1;
        return first_vertex[node >> 3] + __popcll(of_family & earlier);
    }
};

struct Side {
    int node, direction;
    __device__ bool operator!=(Side other) const {
        return node != other.node || direction != other.direction;
    }
};

__device__ inline int column_of(int direction) {
    return direction < 3 ? SELF + stride_of(direction) : SELF - stride_of(direction - 3);
}

// Calls `visit(sides)` for each triangle of a leaf.
template <typename Visit>
__device__ inline void for_each_triangle(const Families& level, const Contour& contour,
                                         const signed char* cases, int node, Visit visit) {
    for (int own = 0; own < 8; own++) {
        auto cell_at = [&](int corner) {
            return level.neighbour(node, SELF - corner_offset(own) + corner_offset(corner));
        };
        int inside = 0;
        for (int corner = 0; corner < 8; corner++) {
            int cell = cell_at(corner);
            if (cell >= 0 && (corner < own || !contour.is_leaf[level.first + cell])) {
                inside = 0;
                break;
            }
            inside |= (contour.values[level.first + cell] > 0) << corner;
        }
        for (const signed char* edges = cases + 16 * inside; *edges != END; edges += 3) {
            Side sides[3];
#pragma unroll
            for (int i = 0; i < 3; i++) {
                int corner = edges[i] >> 2, axis = edges[i] & 3;
                int low = cell_at(corner), high = cell_at(corner | 4 >> axis);
                bool is_downward = low < 0 && high >= 0;
                sides[i] = {level.first + (is_downward ? high : low), axis + 3 * is_downward};
            }
            if (sides[0] != sides[1] && sides[1] != sides[2] && sides[2] != sides[0]) visit(sides);
        }
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK)
find_crossings(Families level, Contour contour, const signed char* __restrict__ cases,
               unsigned char* counts) {
    if (thread_id() >= level.nodes) return;
    int node = thread_id(), crossings = 0, count = 0;
    if (contour.is_leaf[level.first + node]) {
        bool is_inside = contour.values[level.first + node] > 0;
#pragma unroll
        for (int direction = 0; direction < 6; direction++) {
            int other = level.neighbour(node, column_of(direction));
            bool is_ours = other < 0 || (direction < 3 && contour.is_leaf[level.first + other]);
            bool differs = (contour.values[level.first + other] > 0) != is_inside;
            crossings |= (is_ours && differs) << direction;
        }
        for_each_triangle(level, contour, cases, node, [&](const Side*) { count++; });
    }
    contour.crossings[level.first + node] = crossings, counts[node] = count;
}

// Where the line between two values is 0, bent by the cubic through those beyond them.
__device__ inline double share_of_edge(const Families& level, const float* values, int node,
                                       int other, int column) {
    double near = values[node], far = values[other], share = near / (near - far);
    int behind = level.neighbour(node, 2 * SELF - column);
    int beyond = other >= 0 ? level.neighbour(other, column) : other;
    if (behind < 0 || beyond < 0) return share;
    double near_bend = values[behind] - 2 * near + far, far_bend = values[beyond] - 2 * far + near;
    double bend = ((2 - share) * near_bend + (1 + share) * far_bend) / (6 * (far - near));
    return share + share * (1 - share) * min(max(bend, -1.0), 1.0);
}

extern "C" __global__ void __launch_bounds__(BLOCK)
place_vertices(Families level, Contour contour, const int (*__restrict__ corners)[3], int edge,
               double least_share, double (*vertices)[3]) {
    if (thread_id() >= level.nodes) return;
    int node = thread_id();
    for (int left = contour.crossings[level.first + node]; left; left &= left - 1) {
        int direction = __ffs(left) - 1, column = column_of(direction);
        int other = level.neighbour(node, column);
        double share = share_of_edge(level, contour.values + level.first, node, other, column);
        share = min(max(share, least_share), 1 - least_share);
        double* vertex = vertices[contour.vertex(level.first + node, direction)];
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            int own = node >> (2 - axis) & 1;
            int far = own + (direction == axis) - (direction == 3 + axis);
            if (other < 0) far &= ~1;
            vertex[axis] = corners[node >> 3][axis] + edge * (own + share * (far - own));
        }
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK)
list_triangles(Families level, Contour contour, const signed char* __restrict__ cases,
               const int* __restrict__ nodes, int count, const long long* __restrict__ starts,
               int* triangles) {
    if (thread_id() >= count) return;
    int* next = triangles + 3 * starts[thread_id()];
    for_each_triangle(level, contour, cases, nodes[thread_id()], [&](const Side* sides) {
#pragma unroll
        for (int i = 0; i < 3; i++) *next++ = contour.vertex(sides[i].node, sides[i].direction);
    });
}
