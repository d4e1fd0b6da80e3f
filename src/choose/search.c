#include "choose/search.h"

#include "choose/start.h"
#include "support/checked.h"

#include <math.h>

enum {
    MOST_TRIALS = 384,
    FEWEST_WARPS = 2,
    MOST_WARPS = 8,
    SHORTEST_SPLIT = 512,
    LONGEST_SPLIT = 1 << 20,
    SHORTEST_THIRDS = 96, // of a side that is three times a power of two
    WARPGROUP_ROWS = 64,
    FEWEST_STAGES = 2,
    MOST_STAGES = 8,
    NARROWEST_BAND = 4,
    WIDEST_BAND = 16,
};

// A smaller gain on one call means nothing. Over many calls, a few may gain much.
static const double WORTH_A_CHANGE = 0.01, WORTH_A_CHANGE_OF_MANY = 0.002;

// The model leaves out what starting a launch takes, so a very short one is not worth a variant.
static const double LAUNCH_SECONDS = 1.5e-6;

double regret(const Search *search, Goal goal, const Trial *trial) {
    double sum = 0, launch = goal.end - goal.first > 1 ? LAUNCH_SECONDS : 0;
    for (int c = goal.first; c < goal.end; c++) {
        double own = trial ? trial->seconds[c] : INFINITY;
        own = goal.rivals && goal.rivals[c] < own ? goal.rivals[c] : own;
        double ratio = (own + launch) / (search->fastest[c] + launch);
        sum += ratio * ratio * ratio * ratio;
    }
    return sqrt(sqrt(sum / (goal.end - goal.first)));
}

static const Trial *better_of(const Search *search, Goal goal, const Trial *best,
                              const Trial *other) {
    if (!other || !other->seconds)
        return best;
    double worth = goal.end - goal.first > 1 ? WORTH_A_CHANGE_OF_MANY : WORTH_A_CHANGE;
    return !best || regret(search, goal, other) < regret(search, goal, best) * (1 - worth) ? other
                                                                                           : best;
}

static const Trial *best_since(const Search *search, Goal goal, int first) {
    const Trial *best = NULL;
    for (int i = first; i < search->trials.count; i++)
        best = better_of(search, goal, best, search->trials.items[i]);
    return best;
}

const Trial *best_so_far(const Search *search, Goal goal) {
    return best_since(search, goal, 0);
}

// The window of index `longer` doubles and that of `shorter` halves, unless they are NONE. The
// warps and the blocks that share a sum are multiplied by 2 to these powers. Where it
// `deepens`, the window of `shorter` doubles too.
enum { NONE = -1 };
typedef struct SearchMove {
    int longer, shorter, warps, parts;
    bool deepens;
} SearchMove;

typedef Vec(SearchMove) SearchMoves;

static SearchMoves coarse_moves(Arena *arena, const Freedom *freedom) {
    SearchMoves moves = {0};
    bool has_warps = !freedom->grid->states_warps;
    for (int i = 0; i < freedom->windows.count; i++) {
        VEC_PUSH(arena, &moves, (SearchMove){i, NONE});
        VEC_PUSH(arena, &moves, (SearchMove){NONE, i});
        if (has_warps && freedom->windows.items[i].in_grid) {
            VEC_PUSH(arena, &moves, (SearchMove){i, NONE, 1});
            VEC_PUSH(arena, &moves, (SearchMove){NONE, i, -1});
        }
    }
    for (int power = -1; power <= 1; power += 2) {
        if (has_warps)
            VEC_PUSH(arena, &moves, (SearchMove){NONE, NONE, power});
        if (freedom->grid->may_split)
            VEC_PUSH(arena, &moves, (SearchMove){NONE, NONE, .parts = power});
    }
    for (int i = 0; i < freedom->windows.count; i++)
        for (int j = 0; j < freedom->windows.count; j++) {
            if (i != j)
                VEC_PUSH(arena, &moves, (SearchMove){i, j});
            if (i != j && has_warps && freedom->windows.items[j].in_grid)
                VEC_PUSH(arena, &moves, (SearchMove){i, j, -1});
            // One large block in place of two small ones, between which lie tiles that fit badly.
            if (has_warps && freedom->windows.items[i].role == ROLE_SIDE &&
                freedom->windows.items[j].role == ROLE_CONTRACTED)
                VEC_PUSH(arena, &moves, (SearchMove){i, j, 1, .deepens = true});
        }
    return moves;
}

static int64_t scaled(int64_t value, int power) {
    return power < 0 ? value >> -power : value << power;
}

static bool move_length(const Freedom *freedom, int index, int power, Partition *partition) {
    if (index == NONE)
        return true;
    int *length = &partition->lengths.items[index].length;
    *length = (int)scaled(*length, power);
    return is_likely_length(&freedom->windows.items[index], *length);
}

// The sum's own window is the last that is open, unless a pin has fixed it.
static bool move_split(const Freedom *freedom, const int64_t *extents, int power,
                       Partition *partition) {
    const OpenWindow *last = &freedom->windows.items[freedom->windows.count - 1];
    int64_t range = last->in_grid ? 0 : window_range(last->window, extents);
    if (range <= SHORTEST_SPLIT || range > LONGEST_SPLIT)
        return false;
    int64_t length =
        scaled(partition->split ? partition->split : (int64_t)2 << floor_log2(range - 1), -power);
    partition->split = length < range ? (int)length : 0;
    return length >= SHORTEST_SPLIT;
}

// Another tile leaves the rest to the planner again.
static Partition retiled(const Search *search, Partition partition) {
    VEC_FOR (pick, &partition.lengths)
        *pick = (Pick){pick->window, pick->length};
    partition.band = band_for(search->freedom, &partition);
    partition.cluster = 0;
    return partition;
}

// NULL if the move leaves the likely candidates.
static const Trial *try_move(Search *search, const Trial *from, SearchMove move, int call) {
    const Freedom *freedom = search->freedom;
    Partition partition = partition_copy(search->arena, from->partition);
    partition.warps = (int)scaled(partition.warps, move.warps);
    bool is_likely =
        (!move.warps || (partition.warps >= FEWEST_WARPS && partition.warps <= MOST_WARPS)) &&
        move_length(freedom, move.longer, 1, &partition) &&
        move_length(freedom, move.shorter, move.deepens ? 1 : -1, &partition) &&
        (!move.parts || move_split(freedom, search->calls->extents[call], move.parts, &partition));
    return is_likely ? try_partition(search, retiled(search, partition), from) : NULL;
}

// A move that gains is made again at once.
const Trial *descend(Search *search, Goal goal, const Trial *from) {
    SearchMoves moves = coarse_moves(search->arena, search->freedom);
    for (int at = 0, idle = 0;
         from->seconds && idle < moves.count && search->trials.count < MOST_TRIALS;) {
        const Trial *next =
            better_of(search, goal, from, try_move(search, from, moves.items[at], goal.first));
        idle = next == from ? idle + 1 : 0;
        at = next == from ? (at + 1) % moves.count : at;
        from = next;
    }
    return from;
}

// Each changes a copy of a trial's partition, up or down, or returns false.
typedef struct FineMove {
    const Search *search;
    const Partition *planned;
    Partition *partition;
    int window, direction;
} FineMove;

// To three quarters, or to one and a half.
static bool move_by_thirds(FineMove move) {
    const OpenWindow *open = &move.search->freedom->windows.items[move.window];
    int *length = &move.partition->lengths.items[move.window].length;
    if (open->role != ROLE_SIDE || !is_power_of_two(*length))
        return false;
    *length = *length * 3 / (move.direction > 0 ? 2 : 4);
    *move.partition = retiled(move.search, *move.partition);
    return *length >= SHORTEST_THIRDS && is_likely_length(open, *length);
}

// A third warpgroup takes as many rows as each of two did.
static bool add_warpgroup(FineMove move) {
    const Freedom *freedom = move.search->freedom;
    if (move.direction < 0 || freedom->grid->states_warps || move.partition->warps != MOST_WARPS ||
        move.partition->lengths.items[move.window].length != 2 * WARPGROUP_ROWS ||
        !target_has(move.search->program->target, FEATURE_WGMMA))
        return false;
    move.partition->warps = THREE_WARPGROUPS;
    return move_by_thirds(move);
}

static bool move_stages(FineMove move) {
    int now = move.planned->lengths.items[move.window].stages, next = now + move.direction;
    move.partition->lengths.items[move.window].stages = next;
    return now > 0 && next >= FEWEST_STAGES && next <= MOST_STAGES;
}

static bool keep_whole(FineMove move) {
    move.partition->lengths.items[move.window].parts = 1;
    return move.planned->lengths.items[move.window].parts > 1;
}

static bool move_band(FineMove move) {
    int band = move.partition->band = (int)scaled(move.partition->band, move.direction);
    return !move.search->freedom->grid->states_band && band >= NARROWEST_BAND &&
           band <= WIDEST_BAND;
}

// Larger ones leave SMs unused.
static bool move_cluster(FineMove move) {
    move.partition->cluster = move.planned->cluster + move.direction;
    return move.planned->cluster > 0 && move.partition->cluster >= 1 &&
           move.partition->cluster <= 2;
}

static const struct {
    bool (*apply)(FineMove move);
    bool is_of_window;
} fine_moves[] = {{add_warpgroup, true}, {move_by_thirds, true}, {move_cluster},
                  {move_stages, true},   {keep_whole, true},     {move_band}};

static const Trial *repeat_move(Search *search, Goal goal, const Trial *best,
                                bool (*apply)(FineMove), FineMove move) {
    for (const Trial *last = NULL; best != last;) {
        last = best;
        Partition partition = partition_copy(search->arena, best->partition);
        move.planned = &best->planned;
        move.partition = &partition;
        if (apply(move))
            best = better_of(search, goal, best, try_partition(search, partition, best));
    }
    return best;
}

const Trial *refine(Search *search, Goal goal, const Trial *from) {
    for (size_t i = 0; i < COUNT_OF(fine_moves); i++)
        for (int w = 0; w < (fine_moves[i].is_of_window ? search->freedom->windows.count : 1); w++)
            for (int direction = -1; direction <= 1; direction += 2)
                from = repeat_move(search, goal, from, fine_moves[i].apply,
                                   (FineMove){search, .window = w, .direction = direction});
    return from;
}

// Narrow tiles take other instructions than wide ones, and the count of waves goes up and down with
// the lengths, so gaining moves do not lead from any tile to the best.
void try_all_sides(Search *search) {
    Partitions list = side_partitions(search->arena, search->freedom);
    VEC_FOR (partition, &list)
        try_partition(search, *partition, NULL);
}

static bool has_constant_side(const Freedom *freedom) {
    VEC_FOR (open, &freedom->windows)
        if (open->role == ROLE_SIDE && window_range(open->window, NULL) < INT32_MAX)
            return true;
    return false;
}

const Trial *search_best(Search *search, int call) {
    const Freedom *freedom = search->freedom;
    Goal goal = {call, call + 1};
    try_partition(search, start_partition(search->arena, freedom, search->calls->extents[call]),
                  NULL);
    const Trial *best = refine(search, goal, descend(search, goal, best_so_far(search, goal)));
    if (!has_constant_side(freedom))
        return best;
    int known = search->trials.count;
    try_all_sides(search);
    const Trial *other = best_since(search, goal, known);
    return other ? better_of(search, goal, best, refine(search, goal, descend(search, goal, other)))
                 : best;
}
