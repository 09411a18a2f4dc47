// The search index, the queries and the result, as `engines/searching.py` describes them.

constexpr int FOREIGN = -1;

__device__ inline Real infinity() { return __int_as_float(0x7f800000); }

template <typename Position>
struct Box {
    Position low, high;
};

struct Index {
    Real* tiles;
    Real* boxes;
    const int* rows;
    int count, first_leaf;

    __device__ int leaves() const { return (count - 1) / WARP + 1; }
    __device__ Real* point_at(int leaf, int lane) const {
        return reinterpret_cast<Real(*)[3 * WARP]>(tiles + lane)[leaf];
    }
    __device__ Real* box_at(int parent, int child) const {
        return reinterpret_cast<Real(*)[6 * WARP]>(boxes + child)[parent];
    }
    __device__ static Point read(const Real* x) {
        return {__ldg(x), __ldg(x + WARP), __ldg(x + 2 * WARP)};
    }
    __device__ Point point(int leaf, int lane) const { return read(point_at(leaf, lane)); }
    __device__ Box<Point> box(int parent, int child) const {
        return {read(box_at(parent, child)), read(box_at(parent, child) + 3 * WARP)};
    }
    __device__ Box<Point> box_of(int node) const {
        return box((node - 1) / WARP, (node - 1) % WARP);
    }
};

struct Batch {
    const Point* points;
    const int* rows;
    int count, first_place;

    __device__ bool own() const { return first_place != FOREIGN; }
};

struct Lists {
    Real* distances;
    int* indices;
    const long long* offsets;
    int longest;
    int lead;  // 1 if the query itself leads each row

    __device__ long long start(int row) const {
        return offsets ? offsets[row] : 1ll * row * longest;
    }
    __device__ int length(int row) const { return start(row + 1) - start(row); }
};

// A query that a group of 32 has left to a kernel that takes one at a time.
struct Task {
    int query;
    float bound;  // above the squared distance to its last neighbour
};

struct Tasks {
    int count, unused;
    Task listed[1];

    // Every lane must call this.
    __device__ void add_if(bool left, Task task) {
        unsigned lanes = __ballot_sync(ALL_LANES, left);
        if (!lanes) return;
        int first = lane_id() == 0 ? atomicAdd(&count, __popc(lanes)) : 0;
        first = __shfl_sync(ALL_LANES, first, 0);
        if (left) (listed + first)[__popc(lanes & lanes_below())] = task;
    }
};

template <typename Position>
__device__ inline Position of_lane(Position p, int lane) {
    return {__shfl_sync(ALL_LANES, p.x, lane), __shfl_sync(ALL_LANES, p.y, lane),
            __shfl_sync(ALL_LANES, p.z, lane)};
}

// The least of all lanes' values. With the bits after a minus sign flipped, floats order like ints.
__device__ inline float warp_least(float value) {
    auto flipped = [](int bits) { return bits ^ (bits >> 31 & 0x7fffffff); };
    return __int_as_float(flipped(warp_min(flipped(__float_as_int(value)))));
}

__device__ inline double warp_least(double value) {
    auto flipped = [](long long bits) { return bits ^ (bits >> 63 & 0x7fffffffffffffff); };
    return __longlong_as_double(flipped(warp_min(flipped(__double_as_longlong(value)))));
}
