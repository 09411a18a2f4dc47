// One lane's row of the result, for the rare entries that have to be moved.

struct Row {
    Real* distances;
    int* indices;

    __device__ bool nearer(Real distance, int than) const {
        return bits_of(distance) < bits_of(distances[than]);
    }

    // Overwrites the entry `at`, and moves up those before it that are farther.
    __device__ void insert(int at, Real distance, int index) const {
        for (; at && nearer(distance, at - 1); at--)
            distances[at] = distances[at - 1], indices[at] = indices[at - 1];
        distances[at] = distance, indices[at] = index;
    }

    // Merges its sorted slices. The first may be short.
    __device__ void join_slices(int length, int slice) const {
        for (int seam = (length - 1) % slice + 1; seam < length; seam += slice)
            for (int at = seam; at < length && nearer(distances[at], at - 1); at++)
                insert(at, distances[at], indices[at]);
    }
};
