#include "data/record.h"

#include "data/number.h"
#include "ir/meaning.h"
#include "support/parallel.h"

#include <math.h>
#include <string.h>

FieldPlace field_place(const Tensor *tensor, const Field *field, int64_t record, int64_t index) {
    const Format *element = tensor->type->element;
    if (format_is_planar(element))
        return (FieldPlace){field_role((int)(field - element->record->fields)),
                            record * field->count + index};
    int64_t bit = field->offset + index * field->format->bits;
    return (FieldPlace){PLANE_VALUES, record * element->record->bytes + bit / 8, (int)(bit % 8)};
}

uint64_t field_code(const Tensor *tensor, const Field *field, int64_t record, int64_t index) {
    FieldPlace place = field_place(tensor, field, record, index);
    const Array *array = &tensor->arrays[place.role];
    if (format_is_planar(tensor->type->element))
        return array_code(array, place.entry);
    int bits = field->format->bits;
    unsigned __int128 bytes = 0;
    memcpy(&bytes, array->data + place.entry, ceil_div(place.bit + bits, 8));
    return (uint64_t)(bytes >> place.bit) & UINT64_MAX >> (64 - bits);
}

void field_set_code(const Tensor *tensor, const Field *field, int64_t record, int64_t index,
                    uint64_t code) {
    FieldPlace place = field_place(tensor, field, record, index);
    const Array *array = &tensor->arrays[place.role];
    if (format_is_planar(tensor->type->element)) {
        array_set_code(array, place.entry, code);
        return;
    }
    size_t size = ceil_div(place.bit + field->format->bits, 8);
    unsigned __int128 bytes = 0, mask = UINT64_MAX >> (64 - field->format->bits);
    memcpy(&bytes, array->data + place.entry, size);
    bytes = (bytes & ~(mask << place.bit)) | (code & mask) << place.bit;
    memcpy(array->data + place.entry, &bytes, size);
}

int64_t count_records(const Tensor *tensor) {
    return shape_count(tensor->shape, tensor->type->rank) / tensor->type->element->record->length;
}

bool records_match(const Record *a, const Record *b) {
    bool match = a && b && a->digest == b->digest && a->field_count == b->field_count;
    for (int i = 0; match && i < a->field_count; i++)
        match =
            a->fields[i].format == b->fields[i].format && a->fields[i].count == b->fields[i].count;
    return match;
}

// Where a field of whole bytes starts in the first record, and how far on it is in each next one.
static uint8_t *field_bytes(const Tensor *tensor, const Field *field, int64_t *stride) {
    const Format *element = tensor->type->element;
    FieldPlace place = field_place(tensor, field, 0, 0);
    *stride = format_is_planar(element) ? field_bits(field) / 8 : element->record->bytes;
    return tensor->arrays[place.role].data + place.entry;
}

// Items are whole rows, since the records of one may share a byte.
static void copy_rows(void *context, int64_t begin, int64_t end) {
    const Tensor *from = ((const Tensor **)context)[0], *to = ((const Tensor **)context)[1];
    const Record *own = from->type->element->record, *other = to->type->element->record;
    int64_t across = from->shape[from->type->rank - 1] / own->length, from_stride, to_stride;
    for (int f = 0; f < own->field_count; f++) {
        const Field *source = &own->fields[f], *target = &other->fields[f];
        const uint8_t *bytes = field_bytes(from, source, &from_stride);
        uint8_t *into = field_bytes(to, target, &to_stride);
        bool is_bytes = (source->offset | field_bits(source)) % 8 == 0;
        size_t size = field_bits(source) / 8;
        for (int64_t record = begin * across; record < end * across; record++) {
            if (is_bytes)
                memcpy(into + record * to_stride, bytes + record * from_stride, size);
            for (int i = 0; !is_bytes && i < source->count; i++)
                field_set_code(to, target, record, i, field_code(from, source, record, i));
        }
    }
}

void records_copy(const Tensor *from, const Tensor *to) {
    int last = from->type->rank - 1;
    parallel_for(count_records(from) ? shape_count(from->shape, last) : 0, from->shape[last],
                 copy_rows, (const Tensor *[]){from, to});
}

// An operation's value: `real` for a float, and otherwise `integer`.
typedef struct Scalar {
    double real;
    int64_t integer;
} Scalar;

static Scalar scalar_of(const Format *format, double value) {
    if (format_is_float(format))
        return (Scalar){number_round(format, value)};
    return (Scalar){.integer = integer_wrap(format, number_encode(format, value))};
}

static double real_of(const Format *format, Scalar scalar) {
    return format_is_float(format)         ? scalar.real
           : format->kind == KIND_UNSIGNED ? (double)(uint64_t)scalar.integer
                                           : (double)scalar.integer;
}

static double reciprocal_root(double x) {
    return 1 / sqrt(x);
}

static double real_math(Math math, double a, double b) {
    static double (*const functions[MATH_COUNT])(double) = {
        [MATH_ABS] = fabs,        [MATH_EXP] = exp,
        [MATH_EXP2] = exp2,       [MATH_LOG] = log,
        [MATH_LOG2] = log2,       [MATH_SQRT] = sqrt,
        [MATH_TANH] = tanh,       [MATH_TANH_APPROX] = tanh,
        [MATH_SIN] = sin,         [MATH_COS] = cos,
        [MATH_FLOOR] = floor,     [MATH_CEIL] = ceil,
        [MATH_ROUND] = nearbyint, [MATH_RSQRT] = reciprocal_root};
    const double results[MATH_COUNT] = {
        [MATH_ADD] = a + b, [MATH_SUB] = a - b,      [MATH_MUL] = a * b,      [MATH_DIV] = a / b,
        [MATH_NEG] = -a,    [MATH_MIN] = fmin(a, b), [MATH_MAX] = fmax(a, b), [MATH_EQ] = a == b,
        [MATH_NE] = a != b, [MATH_LT] = (a < b),     [MATH_LE] = a <= b,      [MATH_GT] = (a > b),
        [MATH_GE] = a >= b};
    return functions[math] ? functions[math](a) : results[math];
}

static Scalar compute(const Op *op, const Scalar *operands) {
    const Format *format = op->type.element, *from = op->operands[0]->type.element;
    if (op->kind == OP_LOOKUP)
        return scalar_of(format, table_entry(op->table, operands[0].integer));
    if (op->kind == OP_MATH && op->math == MATH_SELECT)
        return operands[operands[0].integer ? 1 : 2];
    if (!format_is_float(from) && !format_is_float(format))
        return (Scalar){.integer =
                            integer_op(op, (int64_t[]){operands[0].integer, operands[1].integer})};
    double a = real_of(from, operands[0]);
    if (op->kind == OP_MATH)
        a = real_math(op->math, a, operands[1].real);
    return format->kind == KIND_BOOL ? (Scalar){.integer = a != 0} : scalar_of(format, a);
}

static Scalar read_field(const Tensor *tensor, const Field *field, int64_t record, int64_t index) {
    const Format *format = field->format;
    uint64_t code =
        index >= 0 && index < field->count ? field_code(tensor, field, record, index) : 0;
    return format_is_float(format) ? (Scalar){number_decode(format, code)}
                                   : (Scalar){.integer = integer_wrap(format, (int64_t)code)};
}

double record_meaning(const Tensor *tensor, int64_t position) {
    const Record *record = tensor->type->element->record;
    const RecordBody *meaning = record->meaning;
    Scalar values[MAX_BODY_OPERATIONS], last = {0};
    VEC_FOR (item, &meaning->ops) {
        const Op *op = *item;
        Scalar operands[3] = {0};
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = values[op->operands[i]->id];
        if (meaning->values[op->id])
            last = (Scalar){.integer = meaning->values[op->id][position % record->length]};
        else if (op->kind == OP_CONSTANT)
            last = (Scalar){op->real};
        else if (op->kind == OP_FIELD)
            last = read_field(tensor, op->field, position / record->length, operands[0].integer);
        else
            last = compute(op, operands);
        values[op->id] = last;
    }
    return last.real;
}
