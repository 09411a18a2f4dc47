// The leaves in which a count found neighbours of a group's queries. The search that lists them
// follows this trail, which saves it the walk and about half of the candidates.

struct Trail {
    static constexpr int LONGEST = TRAIL_BYTES / 8 - 1;

    struct alignas(8) Stop {
        int leaf;
        unsigned lanes;  // of its points that may be a neighbour of some query
    };

    int length;  // 0 if the trail is lost: too long, or not seen to its end
    Stop stops[LONGEST];
};
