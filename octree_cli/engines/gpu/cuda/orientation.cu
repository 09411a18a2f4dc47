// The kernels that make normals consistent, as `engines/orienting.py` describes them.

using Word = unsigned long long;

struct Links {
    int2* ends;
    long long* votes;
};

struct Voters {
    const Point* points;
    const float3* normals;
    const float *noise, *trust;
};

__device__ inline float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

extern "C" __global__ void __launch_bounds__(BLOCK)
vote(Voters voters, const int* __restrict__ places, const int* __restrict__ nearest, int length,
     int each, float full_vote, Links links, long long count) {
    long long link = thread_id(), row = link / each;
    if (link >= count) return;
    int one = places[row], turn = link % each;
    int other = nearest[row * length + turn * (length - 1) / max(each - 1, 1)];
    Point here = voters.points[one], there = voters.points[other];
    float3 own = voters.normals[one], theirs = voters.normals[other];
    float3 step = {float(there.x - here.x), float(there.y - here.y), float(there.z - here.z)};
    float along = dot(own, step) * dot(theirs, step) / (dot(step, step) + voters.noise[one]);
    float cosine = dot(own, theirs), agreement = (cosine - 2 * along) * (1 - 0.5f * abs(along));
    float trust = agreement * cosine < 0 ? 1 : voters.trust[one] * voters.trust[other];
    float votes = full_vote * trust * agreement * abs(agreement);
    links.ends[link] = {one, other}, links.votes[link] = isfinite(votes) ? int(votes) : 0;
}

// A group's best link has the bits of its strength, which order like it, above the other's mark.
extern "C" __global__ void __launch_bounds__(BLOCK)
find_best(Links links, long long count, Word* best) {
    if (thread_id() >= count) return;
    auto [one, other] = links.ends[thread_id()];
    if (one == other) return;
    long long votes = links.votes[thread_id()];
    Word rank = Word(__float_as_uint(abs(votes))) << 32 | (votes < 0);
    if ((rank | 2 * other) > best[one]) atomicMax(&best[one], rank | 2 * other);
    if ((rank | 2 * one) > best[other]) atomicMax(&best[other], rank | 2 * one);
}

// Each group's step is the mark of the one that it joins, or its own.
extern "C" __global__ void __launch_bounds__(BLOCK)
choose(const Word* __restrict__ best, const int* __restrict__ sizes, double least, int groups,
       int* steps) {
    if (thread_id() >= groups) return;
    int group = thread_id(), step = best[group];
    float strength = __uint_as_float(best[group] >> 32);
    bool joins = strength && strength > least * sqrt(min(sizes[group], sizes[step >> 1]) - 1.0);
    steps[group] = joins ? step : 2 * group;
}

// A thread has a point, and the group that it may name. Of two groups that choose each other, the
// first stays.
extern "C" __global__ void __launch_bounds__(BLOCK)
follow(const int* __restrict__ steps, int groups, int* sizes, int* joined, int* marks) {
    if (thread_id() >= groups) return;
    auto last = [&](int mark) {
        while (true) {
            int step = steps[mark >> 1];
            if (mark >> 1 <= step >> 1 && steps[step >> 1] >> 1 == mark >> 1) return mark;
            mark = step ^ (mark & 1);
        }
    };
    int own = thread_id(), mark = joined[own] = last(2 * own);
    if (mark >> 1 != own) atomicAdd(&sizes[mark >> 1], sizes[own]);
    marks[own] = last(marks[own]);
}

// `merged` is a hash table of zeros, with open addressing. `taken` counts its links.
extern "C" __global__ void __launch_bounds__(BLOCK)
merge_links(Links links, long long count, const int* __restrict__ marks, Links merged,
            long long room, Word* taken) {
    bool is_new = false;
    int2 ends = thread_id() < count ? links.ends[thread_id()] : int2{};
    if (int one = marks[ends.x], other = marks[ends.y]; (one ^ other) > 1) {
        Word pair = Word(max(one, other) >> 1) << 32 | min(one, other) >> 1;
        Word place = __umul64hi(pair * 0x9e3779b97f4a7c15, room), found;
        Word* pairs = reinterpret_cast<Word*>(merged.ends);
        while ((found = atomicCAS(&pairs[place], 0, pair)) && found != pair)
            place = place + 1 < room ? place + 1 : 0;
        long long votes = links.votes[thread_id()] * ((one ^ other) & 1 ? -1 : 1);
        atomicAdd(reinterpret_cast<Word*>(merged.votes + place), votes);
        is_new = !found;
    }
    if (int added = __syncthreads_count(is_new); added && threadIdx.x == 0) atomicAdd(taken, added);
}
