// Fits an instruction's box onto a product's tiles. Any tile bit may stand for any bit of the box
// along the same dimension, as long as both operands agree on k. That freedom lets a thread keep
// the 16 bytes that it loaded, and lets one product's result be the next one's operand in place.
#include "plan/planner.h"

// Decoding an operand costs about this many times as much as loading it.
enum { DECODE_WEIGHT = 4, WARPGROUP_ROW_BITS = 6, SLAB_CHUNK_BITS = 3 };

typedef struct Side {
    const Node *tile;
    LoadMethod method;
    bool decoded;
    const Fragment *fragment;
    int box_first, box_bits; // its free dimension in the box
    Coord free;              // the bits that only this operand has
    Coord open;              // those of them that nothing has taken yet
} Side;

typedef struct Fitting {
    const Planner *planner;
    Node *node;
    Product *product;
    Side sides[2]; // the instruction's A and B
    Coord k, batch;
    Coord warps[THREAD_BITS];
} Fitting;

static bool is_crossed(const Node *tile, Coord bits) {
    for (int i = 0; i < tile->shape.rank; i++)
        if (tile->shape.axes[i]->crossed && tile->shape.axes[i]->bits & bits)
            return true;
    return false;
}

// Whether the right operand should take the wide A side. Rows that a later reduction or product
// runs along stay on B, where a quad of lanes holds them. Otherwise A goes to a decoded operand,
// whose registers can be computed in any order, or to the long one when the other is short.
static bool should_swap(const Side *left, const Side *right) {
    bool crossed[] = {is_crossed(left->tile, left->free), is_crossed(right->tile, right->free)};
    int left_bits = bit_count(left->free), right_bits = bit_count(right->free);
    if (min_i64(left_bits, right_bits) < 4)
        return right_bits > left_bits;
    if (crossed[0] != crossed[1])
        return crossed[0];
    return right->decoded && !left->decoded;
}

static bool reads_by_hand(const Fitting *fitting, const Side *side) {
    bool untransposable = side->method == LOAD_ANY && side->tile->stored_bits != 16 &&
                          side->tile->inner != fitting->product->contracted;
    return side->tile->inner && fitting->product->instruction->kind != INSTRUCTION_WMMA &&
           fitting->product->instruction->kind != INSTRUCTION_WGMMA &&
           (side->method == LOAD_MANUAL || untransposable);
}

// log2 of how many of the operand's stored elements the widest read brings.
static int vector_bits(const Side *side) {
    int bits = side->tile->stored_bits;
    return floor_log2(VECTOR_BYTES * 8 / (is_power_of_two(bits) ? bits : 8));
}

static Coord *box_slot(const Fitting *fitting, BoxCoord bit) {
    return &fitting->product->box[bit_index(bit)];
}

// Whether an operand is already in registers, in a layout that can serve as its fragment.
static bool can_adopt(const Fitting *fitting, const Side *side) {
    const Layout *held = &side->tile->layout;
    const Side *other = &fitting->sides[side == fitting->sides];
    if (fitting->product->instruction->kind != INSTRUCTION_MMA || side->tile->strength < FIXED ||
        held->opaque || fitting->product->instruction->block || other->method == LOAD_LDMATRIX)
        return false;
    Coord quad = held->thread[0] | held->thread[1];
    Coord rows = held->thread[2] | held->thread[3] | held->thread[4];
    return bit_count(quad & fitting->product->part) == 2 && !(rows & ~side->free) &&
           (layout_thread_bits(held) & fitting->k) == quad;
}

// Takes the next open bit: within a repeat before among repeats, and along the axis on which the
// operand is dense before the others.
static Coord take_free_bit(Side *side) {
    const Shape *shape = &side->tile->shape;
    Coord dense = side->tile->inner ? side->tile->inner->bits : 0, core = shape_core(shape);
    const Coord choices[] = {dense & core, core, shape->mask};
    Coord bit = 0;
    for (size_t i = 0; i < COUNT_OF(choices) && !bit; i++)
        bit = lowest_bit(side->open & choices[i]);
    side->open &= ~bit;
    return bit;
}

static int spare_bits(const Side *side, Coord within) {
    return bit_count(side->open & within) - side->box_bits;
}

// Each warp bit halves the operand that costs a warp more, keeping off axes that get reduced.
static Side *side_to_split(Fitting *fitting, Coord within) {
    Side *best = NULL;
    int64_t best_cost = 0;
    for (Side *side = fitting->sides; side < fitting->sides + 2; side++) {
        int64_t cost = (int64_t)(side->decoded ? DECODE_WEIGHT : 1) << bit_count(side->open);
        cost += is_crossed(side->tile, side->free) ? 0 : INT32_MAX;
        if (spare_bits(side, within) > 0 && cost > best_cost) {
            best = side;
            best_cost = cost;
        }
    }
    return best;
}

// The highest open bit, leaving the axis on which the operand is dense for last.
static Coord take_warp_bit(Side *side, Coord within) {
    Coord open = side->open & within, dense = side->tile->inner ? side->tile->inner->bits : 0;
    Coord bit = highest_bit(open & ~dense ? open & ~dense : open);
    side->open &= ~bit;
    return bit;
}

// Gives each of three warpgroups a third of the side, if that leaves them `least_bits`. Returns how
// many thread bits are left to place.
static int place_thirds(Fitting *fitting, Side *side, int least_bits) {
    const TileAxis *axis = shape_axis_of(&side->tile->shape, side->open);
    Coord thirds = axis && axis->in_thirds ? axis->bits & ~axis->core & side->open : 0;
    if (bit_count(thirds) < 2 || bit_count(side->open & ~thirds) < least_bits)
        return spreading_bits(fitting->planner->grid);
    fitting->warps[WARPGROUP_BITS] = lowest_bit(thirds);
    fitting->warps[WARPGROUP_BITS + 1] = highest_bit(thirds);
    side->open &= ~thirds;
    return WARPGROUP_BITS;
}

static void place_warps(Fitting *fitting, const Side *adopted) {
    Coord core = shape_core(&fitting->node->shape), batch = fitting->batch & core;
    Side sides[2] = {fitting->sides[0], fitting->sides[1]};
    for (int i = 0; i < 2; i++)
        if (&fitting->sides[i] == adopted)
            fitting->sides[i].open = batch = 0;
    int end = adopted ? fitting->planner->grid->thread_bits
                      : place_thirds(fitting, fitting->sides, fitting->sides->box_bits);
    sides[0].open &= adopted ? ~(Coord)0 : fitting->sides->open;
    // The third warpgroup of an adopted layout must keep what it has.
    int free_end = adopted && end > spreading_bits(fitting->planner->grid) ? WARPGROUP_BITS : end;
    for (int i = LANE_BITS; i < end; i++) {
        fitting->warps[i] = adopted ? adopted->tile->layout.thread[i] : lowest_bit(batch);
        batch &= ~fitting->warps[i];
        const Coord choices[] = {core, shape_spreadable(&fitting->node->shape)};
        for (size_t j = 0; j < COUNT_OF(choices) && !fitting->warps[i] && i < free_end; j++) {
            Side *side = side_to_split(fitting, choices[j]);
            if (side)
                fitting->warps[i] = take_warp_bit(side, choices[j]);
        }
        for (int j = 0; j < 2; j++)
            sides[j].open &= ~fitting->warps[i];
    }
    for (int i = 0; i < 2; i++)
        fitting->sides[i].open = sides[i].open;
}

// Where a reduction crosses the columns, mma.sync would have to cut them up as well.
int least_column_share(const TileAxis *columns, bool is_dense_along_k) {
    return columns->crossed && is_dense_along_k ? 16 : 1 << WARPGROUP_ROW_BITS;
}

// A warpgroup's four warps take 64 neighbouring rows. Further warpgroups take more rows if there
// are any, and otherwise a contiguous part of the columns.
static void place_warpgroups(Fitting *fitting) {
    Side *a = &fitting->sides[0], *b = &fitting->sides[1];
    Coord core = shape_core(&fitting->node->shape),
          in_group = low_bits(a->free, WARPGROUP_ROW_BITS);
    Coord rows = a->free & core & ~in_group;
    int share = least_column_share(shape_axis_of(&b->tile->shape, b->free),
                                   b->tile->inner == fitting->product->contracted);
    Coord columns = b->free & ~core ? 0 : b->free & ~low_bits(b->free, floor_log2(share));
    in_group &= ~low_bits(in_group, a->box_bits);
    // One instruction's registers cannot spill, so they must fit a thread's share of the SM's, with
    // room for operands from registers, or for the sum that a part is added to.
    int crowding = max_i64(fitting->planner->grid->thread_bits - WARPGROUP_BITS - 1, 0);
    bool needs_room = fitting->product->in_parts || (crowding && a->tile->kind != NODE_SHARED);
    fitting->product->widest = MOST_INSTRUCTION_COLUMNS >> (crowding + needs_room);
    int end = place_thirds(fitting, a, WARPGROUP_ROW_BITS);
    for (int i = LANE_BITS; i < end; i++) {
        Coord bit = i < WARPGROUP_BITS
                        ? lowest_bit(in_group & a->open)
                        : highest_bit(rows & a->open ? rows & a->open : columns & b->open);
        fitting->warps[i] = bit;
        a->open &= ~bit;
        b->open &= ~bit;
    }
}

// B is always read where it lies in shared memory. So is A, if it is there in a form that wgmma
// takes.
static bool takes_descriptor(const Fitting *fitting, const Side *side) {
    const Node *tile = side->tile;
    while (tile->kind == NODE_RENAME)
        tile = tile->inputs[0];
    bool readable = tile->kind == NODE_SHARED &&
                    (tile->format->bits == 16 || side->tile->inner == fitting->product->contracted);
    return fitting->product->instruction->kind == INSTRUCTION_WGMMA &&
           (side != fitting->sides || readable);
}

static Layout descriptor_layout(const Fitting *fitting, const Side *side) {
    Layout layout = {.opaque = OPAQUE_DESCRIPTOR, .rows = side->free, .columns = fitting->k};
    for (int i = WARPGROUP_BITS; i < THREAD_BITS; i++)
        layout.thread[i] = fitting->warps[i] & side->free;
    return layout;
}

bool states_stmatrix(const Planner *planner) {
    VEC_FOR (variable, &planner->registers)
        if ((*variable)->source && (*variable)->source->clauses.store == STORE_STMATRIX)
            return true;
    return false;
}

// How many of the lowest free bits a thread keeps in its own registers, below its lanes' bits.
static int kept_bits(const Fitting *fitting, const Side *side, int lane_bits) {
    if (!reads_by_hand(fitting, side) || states_stmatrix(fitting->planner))
        return 0;
    int room = bit_count(side->open & shape_core(&side->tile->shape)) - lane_bits;
    // A swapped result lies across the lanes; a pair of neighbours makes it cheaper to store.
    int wanted = side->tile->inner->bits & side->free
                     ? vector_bits(side)
                     : fitting->product->swapped && side == fitting->sides;
    return max_i64(0, min_i64(wanted, room));
}

static void place_free_bits(Fitting *fitting, Side *side, bool adopted) {
    BoxCoord own = ((1 << side->box_bits) - 1) << side->box_first;
    BoxCoord lanes = fragment_coord(side->fragment, WARP_SIZE - 1, 0) & own;
    Coord kept = 0;
    for (int i = adopted ? 0 : kept_bits(fitting, side, bit_count(lanes)); i > 0; i--)
        kept |= take_free_bit(side);
    for (int i = 0; i < LANE_BITS; i++) {
        if (!(side->fragment->lane[i] & own))
            continue;
        Coord bit = adopted ? side->tile->layout.thread[i] : take_free_bit(side);
        *box_slot(fitting, side->fragment->lane[i]) = bit;
        side->open &= ~bit;
    }
    side->open |= kept;
    FOR_BITS (bit, own & ~lanes)
        *box_slot(fitting, bit) = take_free_bit(side);
}

// The two k bits that tell the lanes of a quad apart. A manual read moves them above its vector.
static Coord quad_bits(const Fitting *fitting) {
    const TileAxis *k = fitting->product->contracted;
    Coord usable = fitting->product->part & k->core;
    int natural = bit_index(fitting->sides[0].fragment->lane[0]) - BOX_K, below = natural;
    for (const Side *side = fitting->sides; side < fitting->sides + 2; side++)
        if (reads_by_hand(fitting, side) && side->tile->inner == k)
            below = max_i64(below, min_i64(vector_bits(side), bit_count(usable) - 2));
    for (const Side *side = fitting->sides; side < fitting->sides + 2; side++)
        if (side->method == LOAD_LDMATRIX || fitting->product->instruction->block)
            below = natural;
    Coord above = usable & ~low_bits(usable, below), apart = usable;
    for (const Side *side = fitting->sides; side < fitting->sides + 2; side++)
        apart &=
            below > natural ? ~side->tile->packed : ~(Coord)0; // or lanes would read the same words
    if (bit_count(apart & above) >= 2)
        return low_bits(apart & above, 2);
    return bit_count(apart) >= 2 && below > natural ? apart & ~low_bits(apart, bit_count(apart) - 2)
                                                    : low_bits(above, 2);
}

// TMA's swizzle flips bit i of a chunk's number by bit i of its row's. Eight lanes that each read a
// chunk are a quad in each of two rows, so the quad must keep off the bit that those rows flip.
static Coord quad_for_slabs(const Fitting *fitting, Coord quad) {
    const TileAxis *k = fitting->product->contracted;
    Coord usable = fitting->product->part & k->core;
    for (const Side *side = fitting->sides; side < fitting->sides + 2; side++) {
        if (!reads_by_hand(fitting, side) || side->tile->inner != k ||
            fitting->planner->grid->tma == TMA_NONE || !side->tile->site.region->has_ring)
            continue;
        Coord chunks = low_bits(usable & ~low_bits(usable, vector_bits(side)), SLAB_CHUNK_BITS);
        if (bit_count(chunks) == SLAB_CHUNK_BITS && quad == low_bits(chunks, 2))
            return chunks & ~(lowest_bit(chunks) << kept_bits(fitting, side, SLAB_CHUNK_BITS));
    }
    return quad;
}

static void place_contracted_bits(Fitting *fitting, const Side *adopted) {
    const Instruction *instruction = fitting->product->instruction;
    if (instruction->k == 1)
        return;
    const BoxCoord *lane = fitting->sides[0].fragment->lane;
    Coord quad = adopted ? 0 : quad_for_slabs(fitting, quad_bits(fitting));
    *box_slot(fitting, lane[0]) = adopted ? adopted->tile->layout.thread[0] : lowest_bit(quad);
    *box_slot(fitting, lane[1]) = adopted ? adopted->tile->layout.thread[1] : highest_bit(quad);
    Coord open = fitting->k & ~(*box_slot(fitting, lane[0]) | *box_slot(fitting, lane[1]));
    FOR_BITS (bit, (Coord)(instruction->k - 1) << BOX_K & ~(lane[0] | lane[1])) {
        *box_slot(fitting, bit) = lowest_bit(open);
        open &= ~lowest_bit(open);
    }
}

static Layout fragment_layout(const Fitting *fitting, const Fragment *fragment, Coord mask,
                              Opaque role) {
    const Product *product = fitting->product;
    Layout layout = {0};
    for (int i = 0; i < THREAD_BITS; i++)
        layout.thread[i] =
            i < LANE_BITS ? product_coord(product, fragment->lane[i]) : fitting->warps[i];
    int count = 0;
    for (; count < fragment_value_bits(fragment); count++)
        layout.order[count] = product_coord(product, fragment->value[count]);
    // A load with room for more takes the next fragment of this k step, not of the next step.
    Coord in_box = product_coord(product, (1 << BOX_BITS) - 1);
    layout.order[count] = lowest_bit(mask & ~(fitting->k | in_box | layout_thread_bits(&layout)));
    if (product->instruction->kind == INSTRUCTION_WMMA) {
        layout.opaque = role;
        layout.rows = product_coord(product, 15 << (role == OPAQUE_B ? BOX_K : BOX_M));
        layout.columns = product_coord(product, 15 << (role == OPAQUE_A ? BOX_K : BOX_N));
    }
    return layout_project(&layout, mask);
}

// An instruction reads the scales of a row from two lanes of its quad for A, and from one for B. It
// can be told which, so the other lanes hold the scales of the next fragments.
static Layout scale_layout(const Fitting *fitting, const Side *side, const Layout *values) {
    Layout layout = *values;
    Coord spare = side->open & shape_core(&side->tile->shape);
    for (int i = 0; i < 2; i++) {
        bool upper_rows = side == fitting->sides && i == 0;
        layout.thread[i] = upper_rows ? *box_slot(fitting, 8 << BOX_M) : lowest_bit(spare);
        spare &= ~layout.thread[i];
    }
    layout.method = LOAD_MANUAL;
    return layout;
}

static void assign_sides(Fitting *fitting) {
    Product *product = fitting->product;
    const Instruction *instruction = product->instruction;
    Node *const *tiles = fitting->node->inputs;
    Side given[2];
    for (int i = 0; i < 2; i++) {
        Coord free = tiles[i]->shape.mask & ~tiles[!i]->shape.mask;
        LoadMethod method =
            instruction->kind == INSTRUCTION_FMA ? LOAD_MANUAL : product->methods[i];
        given[i] = (Side){tiles[i], method, product->decoded[i], .free = free, .open = free};
    }
    product->swapped = instruction->kind == INSTRUCTION_WGMMA ? product->right_is_wide
                                                              : should_swap(&given[0], &given[1]);
    for (int i = 0; i < 2; i++) {
        Side *side = &fitting->sides[i];
        *side = given[i != product->swapped];
        side->fragment = i ? instruction->b : instruction->a;
        side->box_first = i ? BOX_N : BOX_M;
        side->box_bits = floor_log2(i ? instruction->n : instruction->m);
    }
}

void choose_fragments(const Planner *planner, Node *node) {
    Product *product = node->product;
    Fitting fitting = {planner, node, product, .k = product->contracted->bits};
    fitting.batch = node->inputs[0]->shape.mask & node->inputs[1]->shape.mask & ~fitting.k;
    assign_sides(&fitting);
    const Side *adopted = NULL;
    for (int i = 1; i >= 0; i--)
        if (can_adopt(&fitting, &fitting.sides[i]))
            adopted = &fitting.sides[i];
    if (product->instruction->kind == INSTRUCTION_WGMMA)
        place_warpgroups(&fitting);
    else
        place_warps(&fitting, adopted);
    place_contracted_bits(&fitting, adopted);
    for (int i = 0; i < 2; i++)
        place_free_bits(&fitting, &fitting.sides[i], &fitting.sides[i] == adopted);
    for (int i = 0; i < 2; i++) {
        const Side *side = &fitting.sides[i];
        Layout *layout = &product->operands[i != product->swapped];
        *layout = fragment_layout(&fitting, side->fragment, side->tile->shape.mask,
                                  i ? OPAQUE_B : OPAQUE_A);
        layout->method = side->method;
        product->scales[i != product->swapped] = scale_layout(&fitting, side, layout);
        layout->in_bytes = product->instruction->in_bytes;
        if (takes_descriptor(&fitting, side))
            *layout = descriptor_layout(&fitting, side);
    }
    node->layout = fragment_layout(&fitting, product->instruction->c, node->shape.mask, OPAQUE_C);
}
