// Picks the K nearest candidates for each lane of a group, by their rough distances.
//
// A hit is one word: the leading bits of its rough squared distance, then its name. Each lane
// queues its hits in shared memory, and all merge theirs into their lists at once, by a network.

#include "group.cuh"
#include "networks.cuh"

constexpr int K = ITEMS;
constexpr int MERGED = K < 16 ? K : 16;  // hits that a merge takes; a longer queue is merged
constexpr int MOST_LEAVES = K < 48 ? 128 : 256;
constexpr unsigned NAME = WARP * MOST_LEAVES - 1, NO_HIT = ~0u;

using Source = Candidates<MOST_LEAVES>;
using Queues = unsigned[MERGED + CHUNK][WARP];  // a column for each lane

__device__ inline unsigned hit_of(float square, Candidate candidate) {
    return bits_of(square) & ~NAME | candidate.name;
}

struct Selection {
    unsigned list[K + 1];      // zeros if fewer than K are wanted, the hits, and one to spare
    unsigned ousted = NO_HIT;  // the least that has left the list

    __device__ Selection(Queues& queues, int wanted) : queues(reinterpret_cast<char*>(queues)) {
#pragma unroll
        for (int i = 0; i <= K; i++) list[i] = i < K - wanted ? 0 : NO_HIT;
    }

    // Takes in all candidates but `self`, and shrinks the group's radii from `widest` as it goes.
    __device__ void fill(Source& source, Group& group, unsigned self, bool active, float widest) {
        constexpr int HOME_CHUNKS = WARP / CHUNK;
        Ring& ring = source.ring;
        for (int chunks = 1;; chunks++) {
            bool more = source.fill(group);
            if (more && chunks <= HOME_CHUNKS)
                ring.for_each_in_chunk([&](Candidate c) { offer(c, group, c.name != self); });
            else if (more)
                ring.for_each_in_chunk([&](Candidate c) { offer(c, group, true); });

            bool needs_radius = chunks == HOME_CHUNKS && isinf(widest);
            int kept = !more || needs_radius ? 0 : MERGED;
            if (any_queue_over(kept)) {
                do merge();
                while (any_queue_over(kept));
                group.set_radius(active ? group.outer(min(radius(), widest)) : -infinity());
            }
            if (!more) return;
        }
    }

    // No less than the rough distance to the last hit wanted. NaN before that, which min ignores.
    __device__ float radius() const {
        float square = __uint_as_float(list[K - 1] | NAME), radius;
        asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(radius) : "f"(square));
        return radius;
    }

private:
    // Positions in the queues are in bytes, which saves instructions.
    static constexpr int STEP = WARP * sizeof(unsigned);
    char* const queues;
    int end = sizeof(unsigned) * lane_id();

    __device__ unsigned& queued(int at) { return *reinterpret_cast<unsigned*>(queues + at); }

    __device__ void offer(Candidate candidate, const Group& group, bool allowed) {
        float square = rough_square(candidate, group.query);
        if (square <= group.bound && allowed) {
            queued(end) = hit_of(square, candidate);
            end += STEP;
        }
    }

    __device__ bool any_queue_over(int length) const {
        return __any_sync(ALL_LANES, end >= STEP * (length + 1));
    }

    __device__ void merge() {
        unsigned hits[MERGED];
#pragma unroll
        for (int i = 1; i <= MERGED; i++)
            hits[i - 1] = end >= STEP * i ? queued(end - STEP * i) : NO_HIT;
        end = max(end - STEP * MERGED, int(sizeof(unsigned)) * lane_id());
        ousted = min(ousted, keep_least(list, hits));
    }
};
