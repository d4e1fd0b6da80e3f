// Finds the tiles that a grid asks for twice, so that each comes from global memory once.
//
// A load that repeats an earlier one, with no store between them, is that one. An operand that
// lies within another is read from the other's stage. So is an operand that is also computed on.
//
// Only loads with no loop or branch between them are compared: across one, loading again is the
// source's way to keep a tile from taking room meanwhile.
#include "plan/select/lower.h"

#include "ir/multiples.h"
#include "ir/tile_query.h"

enum { SHORTEST_PART = 16 }; // what one instruction's fragment may span

static OpInfo *info_of(const Lowering *lowering, const Op *op) {
    return &lowering->ops[op->id];
}

// Whether the product has this operand staged as it is stored: it converts nothing, or is free to
// decode at the read.
static bool stages_as_stored(const Op *product, int side) {
    const Op *own = product->operands[side], *other = product->operands[!side];
    const Clauses *clauses = product->clauses;
    if (other->scaled || record_of(own) || !format_is_float(other->type.element) ||
        other->type.element->bits < 16)
        return false;
    if (own->type.element->bits <= 8)
        return !clauses[0].leaf && !clauses[1].leaf && !clauses[side].load &&
               clauses[side].until != UNTIL_LOAD;
    return !own->scaled && own->type.element == other->type.element;
}

static void note_uses(void *context, const Op *op) {
    const Lowering *lowering = context;
    if (!info_of(lowering, op)->needed || underlying_load(op))
        return;
    for (int i = 0; i < op->operand_count; i++) {
        const Op *load = underlying_load(op->operands[i]);
        Reuse *reuse = load ? &info_of(lowering, load)->reuse : NULL;
        if (reuse && op->kind != OP_MATMUL) {
            reuse->is_computed_on = true;
        } else if (reuse) {
            reuse->is_operand = true;
            reuse->is_plain_operand |= stages_as_stored(op, i);
            reuse->delivery = max_i64(reuse->delivery, op->clauses[i].delivery);
        }
    }
}

// Whether an index is a run of positions that starts at a constant, as `:` is.
static bool is_fixed_run(const Index *index, int64_t *first) {
    if (!index->axis || index->axis->window || (index->value && index->value->kind != OP_CONSTANT))
        return false;
    *first = index->value ? index->value->integer : 0;
    return true;
}

// Whether a part of an axis is told from the rest by bits alone, and is long enough for any read.
static bool is_aligned_part(const TileAxis *part, const TileAxis *whole, int64_t offset,
                            int shortest) {
    if (part->source->length == whole->source->length)
        return offset == 0 && part->span == whole->span;
    int64_t reach = (int64_t)1 << bit_count(part->bits);
    return part->span == part->source->length && part->span >= shortest && offset >= 0 &&
           offset % reach == 0 && offset + reach <= whole->source->length;
}

// `*corner` gets the coordinate in `whole` at which `part` starts.
static bool lies_within(const Lowering *lowering, const Op *part, const Op *whole, Coord *corner) {
    const Access *a = &part->access, *b = &whole->access;
    if (a->param != b->param || a->plane != b->plane || part->type.rank != whole->type.rank)
        return false;
    *corner = 0;
    for (int d = 0; d < a->rank; d++) {
        Index x = plain_index(&a->indices[d]), y = plain_index(&b->indices[d]);
        int64_t first, outer_first;
        if (x.window == y.window && x.axis == y.axis && is_same_value(x.value, y.value))
            continue;
        if (!is_fixed_run(&x, &first) || !is_fixed_run(&y, &outer_first))
            return false;
        const TileAxis *outer = lower_axis(lowering, y.axis);
        int shortest =
            d == a->rank - 1 ? BANK_ROW_BYTES * 8 / part->type.element->bits : SHORTEST_PART;
        if (!is_aligned_part(lower_axis(lowering, x.axis), outer, first - outer_first, shortest))
            return false;
        *corner |= (Coord)(first - outer_first) << outer->first;
    }
    return true;
}

// Each axis of such a load is that of one index alone, and its plane has the values in order.
static bool can_have_parts(const Lowering *lowering, const Op *load) {
    Plane planes[MAX_PLANES];
    const Access *access = &load->access;
    tensor_planes(&access->param->type, planes);
    for (int d = 0; d < access->rank; d++) {
        Index index = plain_index(&access->indices[d]);
        for (int other = 0; index.axis && other < access->rank; other++) {
            const Index *each = &access->indices[other];
            bool meets = each->axis == index.axis;
            for (int i = 0; each->value && i < each->value->type.rank; i++)
                meets |= each->value->type.axes[i] == index.axis;
            if (other != d && meets)
                return false;
        }
    }
    return info_of(lowering, load)->reuse.is_operand && access->plane == ALL_PLANES &&
           !record_of(load) && planes[0].layout == PLANE_PLAIN && planes[0].format->bits >= 8;
}

// An earlier part has the indices at hand that `whole` only works out later.
static void load_with_part(const Lowering *lowering, const Op *whole, const Op *part) {
    OpInfo *info = info_of(lowering, whole);
    Op *early = arena_copy(lowering->planner->arena, whole, sizeof(Op));
    for (int d = 0; d < whole->access.rank; d++) {
        Index index = plain_index(&whole->access.indices[d]);
        if (!is_fixed_run(&index, &(int64_t){0}))
            early->access.indices[d] = part->access.indices[d];
    }
    info->reuse.early = early;
    info->site = info_of(lowering, part)->site;
}

static void note_reused(const Lowering *lowering, const Op *load) {
    VEC_PUSH(lowering->planner->arena, &lowering->planner->grid->reused_loads, load);
}

// What the source states of a delivery holds for that load alone.
static bool are_delivered_alike(const Reuse *a, const Reuse *b) {
    return !a->is_operand || !b->is_operand || a->delivery == b->delivery;
}

static bool repeats(const Lowering *lowering, const Op *load, const Ops *earlier) {
    Reuse *reuse = &info_of(lowering, load)->reuse;
    VEC_FOR (item, earlier) {
        Reuse *first = &info_of(lowering, *item)->reuse;
        if (!is_same_place(&load->access, &(*item)->access) || !are_delivered_alike(reuse, first))
            continue;
        first->is_operand |= reuse->is_operand;
        first->is_plain_operand |= reuse->is_plain_operand;
        first->is_computed_on |= reuse->is_computed_on;
        first->delivery = max_i64(first->delivery, reuse->delivery);
        reuse->same = *item;
        if (info_of(lowering, *item)->needed)
            note_reused(lowering, load);
        return true;
    }
    return false;
}

// Of the largest loads that hold `part`, the first.
static void find_whole(const Lowering *lowering, const Op *part, const Ops *loads) {
    Reuse *reuse = &info_of(lowering, part)->reuse;
    int64_t most = 0;
    VEC_FOR (item, loads) {
        Coord corner;
        if (tile_elements(&(*item)->type) <= most || !lies_within(lowering, part, *item, &corner) ||
            !can_have_parts(lowering, *item) ||
            !are_delivered_alike(reuse, &info_of(lowering, *item)->reuse))
            continue;
        most = tile_elements(&(*item)->type);
        reuse->whole = *item == part ? NULL : *item;
        reuse->corner = corner;
    }
    if (!reuse->whole)
        return;
    note_reused(lowering, part);
    if (info_of(lowering, part)->site.position < info_of(lowering, reuse->whole)->site.position)
        load_with_part(lowering, reuse->whole, part);
}

static void find_parts(const Lowering *lowering, Ops *loads) {
    VEC_FOR (load, loads)
        if (can_have_parts(lowering, *load))
            find_whole(lowering, *load, loads);
    loads->count = 0;
}

static void forget_loads_of(const Param *param, Ops *loads) {
    int kept = 0;
    VEC_FOR (load, loads)
        if ((*load)->access.param != param)
            loads->items[kept++] = *load;
    loads->count = kept;
}

// As a `sort` and an `argsort` of one tile do.
static void share_sorting(const Lowering *lowering, const Op *op, Ops *sorts) {
    VEC_FOR (each, sorts)
        if ((*each)->whole == op->whole && (*each)->outer == op->outer &&
            (*each)->descends == op->descends &&
            is_same_value((*each)->operands[0], op->operands[0]))
            info_of(lowering, op)->reuse.same = *each;
    if (!info_of(lowering, op)->reuse.same)
        VEC_PUSH(lowering->planner->arena, sorts, op);
}

static void compare_loads(const Lowering *lowering, const Block *block) {
    Ops sorts = {0}, loads = {0}, changing = {0}; // the last are of tensors that the grid writes
    VEC_FOR (item, block) {
        const Op *op = *item;
        if (op->kind == OP_LOAD) {
            Ops *earlier = lowering->written[op->access.param->index] ? &changing : &loads;
            if (!repeats(lowering, op, earlier))
                VEC_PUSH(lowering->planner->arena, earlier, op);
        } else if (op_sorts(op)) {
            share_sorting(lowering, op, &sorts);
        } else if (op_has_access(op)) {
            forget_loads_of(op->access.param, &changing);
        } else if (op_has_blocks(op)) {
            changing.count = 0;
            find_parts(lowering, &loads);
            compare_loads(lowering, &op->body);
            compare_loads(lowering, &op->otherwise);
        }
    }
    find_parts(lowering, &loads);
}

void find_reuse(Lowering *lowering) {
    const Block *body = &lowering->planner->grid->op->body;
    walk_ops(body, note_uses, lowering);
    compare_loads(lowering, body);
}

Node *part_of_stage(Lowering *lowering, const Op *part) {
    const Reuse *reuse = &info_of(lowering, part)->reuse;
    Graph *graph = lowering->graph;
    Node *whole = node_share(graph, values_load(lowering, reuse->whole));
    Node *view = node_clone(graph, whole);
    view->whole = whole;
    view->corner = reuse->corner;
    view->site = info_of(lowering, part)->site;
    view->span = part->span;
    view->name = NULL;
    Shape from = whole->shape, to = from;
    for (int d = 0; d < part->access.rank; d++) {
        const TileAxis *own = lower_axis(lowering, plain_index(&part->access.indices[d]).axis);
        const TileAxis *outer =
            lower_axis(lowering, plain_index(&reuse->whole->access.indices[d]).axis);
        for (int i = 0; own && i < from.rank; i++)
            to.axes[i] = from.axes[i] == outer ? own : to.axes[i];
        if (own)
            view->shape.mask &= ~outer->bits | low_bits(outer->bits, bit_count(own->bits));
    }
    return node_rename(graph, view, &from, &to);
}
