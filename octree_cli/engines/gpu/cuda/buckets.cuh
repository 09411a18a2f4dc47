// Sorts a warp's hits in a few steps each, where a sorting network takes dozens.
//
// Squared distances to the points of a surface are spread evenly. So a counting sort into about as
// many buckets as there are hits leaves each with one or two others to be compared with.

struct Buckets {
    static constexpr int COUNT = 256, EACH = COUNT / WARP, FULLEST = 64;

    int* ends;               // COUNT + 1 of them: bucket b lies from ends[b] to ends[b + 1]
    unsigned short* of_hit;  // each hit's bucket
    unsigned short* hits;    // in the order of their buckets

    // Returns false if too many of the squares are about equal.
    __device__ bool fill(const Square* squares, int count) const {
        __syncwarp();
        float least = infinity(), greatest = 0;
        for (int hit = lane_id(); hit < count; hit += WARP) {
            float square = roughly(squares[hit]);
            least = min(least, square), greatest = max(greatest, square);
        }
        least = warp_least(least), greatest = -warp_least(-greatest);
        if (!(least < greatest && greatest < infinity())) return false;

        for (int bucket = lane_id(); bucket <= COUNT; bucket += WARP) ends[bucket] = 0;
        __syncwarp();
        float scale = COUNT / (greatest - least);
        for (int hit = lane_id(); hit < count; hit += WARP) {
            int bucket = min(int((roughly(squares[hit]) - least) * scale), COUNT - 1);
            of_hit[hit] = bucket;
            atomicAdd(&ends[bucket + 1], 1);
        }
        __syncwarp();
        if (sizes_to_starts() > FULLEST) return false;
        __syncwarp();
        for (int hit = lane_id(); hit < count; hit += WARP)
            hits[atomicAdd(&ends[of_hit[hit] + 1], 1)] = hit;
        __syncwarp();
        return true;
    }

    // How many of `hits` must be looked at to find the `wanted` nearest.
    __device__ int holding(int wanted) const { return ends[of_hit[hits[wanted - 1]] + 1]; }

    // The number of hits before this one. Equal ones keep their order.
    __device__ int rank(int hit, const Square* squares) const {
        int bucket = of_hit[hit], rank = ends[bucket], end = ends[bucket + 1];
        Square own = squares[hit];
#pragma unroll 1
        for (int at = rank; at < end; at++) rank += squares[hits[at]] < own + (hits[at] < hit);
        return rank;
    }

private:
    // Returns the greatest size.
    __device__ int sizes_to_starts() const {
        int* own = ends + 1 + EACH * lane_id();
        int sizes[EACH], sum = 0, fullest = 0;
#pragma unroll
        for (int i = 0; i < EACH; i++) sum += sizes[i] = own[i], fullest = max(fullest, sizes[i]);
        int start = warp_running_sum(sum) - sum;
#pragma unroll
        for (int i = 0; i < EACH; i++) own[i] = start, start += sizes[i];
        return -warp_min(-fullest);
    }
};
