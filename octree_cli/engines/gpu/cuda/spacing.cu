// Keeps the points of a cell which are not too near to one that is kept, with a warp for each cell.

// As in `space/rounding.py`.
struct Spacing {
    double square, least, most, rounding;

    __device__ bool within(double a, double b) const {
        return abs(a - b) < max(most - rounding * max(abs(a), abs(b)), least);
    }
    __device__ bool too_near(Point a, Point b) const {
        double ax = widen(a.x), ay = widen(a.y), az = widen(a.z);
        double bx = widen(b.x), by = widen(b.y), bz = widen(b.z);
        return unfused_square(ax - bx, ay - by, az - bz) < square && within(ax, bx) &&
               within(ay, by) && within(az, bz);
    }
};

constexpr int SELF = 13, NEIGHBOURS = 27;

extern "C" __global__ void __launch_bounds__(BLOCK)
space_out(Point* points, int* rows, const long long* __restrict__ offsets,
          const long long* __restrict__ columns, const long long* __restrict__ layers,
          long long stride, int cells, const long long* __restrict__ chosen, int count,
          Spacing spacing, int* kept) {
    if (thread_id() / WARP >= count) return;
    int cell = chosen[thread_id() / WARP], lane = lane_id();

    // Each of 27 lanes finds the kept points of one cell. Those of SELF grow as they are chosen.
    long long column = columns[cell] + (lane / 9 - 1) * stride + lane / 3 % 3 - 1;
    long long layer = layers[cell] + lane % 3 - 1;
    int other = 0;
    for (unsigned left = cells; left; left /= 2) {
        int middle = other + left / 2;
        if (columns[middle] < column || (columns[middle] == column && layers[middle] < layer))
            other += left - left / 2;
    }
    bool exists = lane < NEIGHBOURS && other < cells && columns[other] == column &&
                  layers[other] == layer;
    int start = exists ? offsets[other] : 0, end = exists ? start + kept[other] : 0;

    for (long long first = offsets[cell], stop = offsets[cell + 1]; first < stop; first += WARP) {
        int place = min(first + lane, stop - 1), row = rows[place];
        Point point = points[place];
        bool is_free = first + lane < stop;
        unsigned holding = __ballot_sync(ALL_LANES, end > start);
        for (; holding && __any_sync(ALL_LANES, is_free); holding &= holding - 1) {
            int from = __ffs(holding) - 1, to = __shfl_sync(ALL_LANES, end, from);
            for (int at = __shfl_sync(ALL_LANES, start, from); at < to; at++)
                is_free = is_free && !spacing.too_near(point, points[at]);
        }
        while (unsigned free = __ballot_sync(ALL_LANES, is_free)) {
            int at = __shfl_sync(ALL_LANES, end, SELF);
            __syncwarp();
            if (lane == __ffs(free) - 1) points[at] = point, rows[at] = row, is_free = false;
            __syncwarp();
            is_free = is_free && !spacing.too_near(point, points[at]);
            end += lane == SELF;
        }
    }
    if (lane == SELF) kept[cell] = end - start;
}
