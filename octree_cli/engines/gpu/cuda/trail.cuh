// The leaves in which a count found neighbours of a group's queries. The search that lists them
// follows this trail, which saves it the walk and about half of the candidates.

struct Trail {
    static constexpr int LONGEST = TRAIL_BYTES / 8 - 1, LOST = 0x7fffffff;

    struct alignas(8) Stop {
        int leaf;
        unsigned lanes;  // of its points that may be a neighbour of some query
    };

    int length;
    int most_hits;  // of any query, or LOST if the trail is not complete
    Stop stops[LONGEST];
};
