// Sorting networks on a thread's registers.

__device__ constexpr int power_of_two_from(int size) {
    return size <= 1 ? 1 : 2 * power_of_two_from((size + 1) / 2);
}

__device__ inline void order(unsigned& low, unsigned& high) {
    unsigned least = min(low, high);
    high = max(low, high);
    low = least;
}

// Batcher's odd-even merge of two sorted halves, whose entries lie STEP apart.
template <int SIZE, int STEP>
__device__ inline void merge_halves(unsigned* keys) {
    if constexpr (SIZE == 2) {
        order(keys[0], keys[STEP]);
    } else {
        merge_halves<SIZE / 2, 2 * STEP>(keys);
        merge_halves<SIZE / 2, 2 * STEP>(keys + STEP);
#pragma unroll
        for (int i = 1; i + 1 < SIZE; i += 2) order(keys[i * STEP], keys[(i + 1) * STEP]);
    }
}

// SIZE is a power of two.
template <int SIZE>
__device__ inline void sort(unsigned* keys) {
    if constexpr (SIZE > 1) {
        sort<SIZE / 2>(keys);
        sort<SIZE / 2>(keys + SIZE / 2);
        merge_halves<SIZE, 1>(keys);
    }
}

// Sorts keys that first rise and then fall. This is the network for the next power of two, less
// the steps that would only leave zeros in front.
template <int SIZE>
__device__ inline void sort_bitonic(unsigned* keys) {
    if constexpr (SIZE > 1) {
        constexpr int UPPER = power_of_two_from(SIZE) / 2, LOWER = SIZE - UPPER;
#pragma unroll
        for (int i = 0; i < LOWER; i++) order(keys[i], keys[i + UPPER]);
        sort_bitonic<LOWER>(keys);
        sort_bitonic<UPPER>(keys + LOWER);
    }
}

// Keeps the least of a sorted list and of some new keys in the list. Returns the least of the rest.
template <int SIZE, int NEW>
__device__ inline unsigned keep_least(unsigned (&list)[SIZE], unsigned (&keys)[NEW]) {
    sort<NEW>(keys);
    unsigned ousted = ~0u;
#pragma unroll
    for (int i = 0; i < NEW; i++) {
        order(list[SIZE - 1 - i], keys[i]);
        ousted = min(ousted, keys[i]);
    }
    sort_bitonic<SIZE>(list);
    return ousted;
}
