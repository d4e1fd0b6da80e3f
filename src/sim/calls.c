// The two functions that the driver supplies, vprintf and __assertfail. The .param variables that
// carry their arguments live in local memory, and a call's operands are their addresses there.
#include "sim/memory.h"
#include "sim/operands.h"
#include "sim/parser.h"

#include <stdio.h>

enum { MAX_ARGUMENTS = 5, MAX_FIELD_DIGITS = 3 };

static uint64_t read_value(Warp *warp, int lane, Space space, uint64_t address, uint32_t size) {
    uint64_t value = 0;
    memcpy(&value, sim_locate(warp, lane, space, address, size, false), size);
    return value;
}

static uint64_t argument(Warp *warp, int lane, int index, uint32_t size) {
    return read_value(warp, lane, SPACE_LOCAL, operand_row(warp, warp->instr, index)[lane], size);
}

static const char *read_string(Warp *warp, int lane, uint64_t address) {
    const uint8_t *first = sim_locate(warp, lane, SPACE_GENERIC, address, 1, false);
    for (uint64_t length = 1; first[length - 1]; length++)
        if (sim_locate(warp, lane, SPACE_GENERIC, address + length, 1, false) != first + length)
            sim_fail(warp, lane, "the string runs past the end of its buffer");
    return (const char *)first;
}

// Each value lies at the next multiple of its size.
static uint64_t next_value(Warp *warp, int lane, uint64_t *cursor, uint32_t size) {
    *cursor = ((*cursor + size - 1) & -(uint64_t)size) + size;
    return read_value(warp, lane, SPACE_GENERIC, *cursor - size, size);
}

static const char *skip_digits(const char *at) {
    size_t count = strspn(at, "0123456789");
    return at + (count < MAX_FIELD_DIGITS ? count : MAX_FIELD_DIGITS);
}

// Prints the conversion at `percent`, and returns what follows it.
static const char *print_value(Warp *warp, int lane, const char *percent, uint64_t *cursor) {
    Text *out = &warp->block->printed;
    const char *at = skip_digits(percent + 1 + strspn(percent + 1, "-+ #0"));
    at = *at == '.' ? skip_digits(at + 1) : at;
    int longs = (int)strspn(at, "l"), length = (int)(at - percent);
    char letter = at[longs], format[32];
    if (!letter || !strchr("diuxXoeEfFgGs", letter) || longs > 2 || length > 16)
        sim_fail(warp, lane, "vprintf's format has an unknown conversion at '%.12s'", percent);
    bool is_integer = strchr("diuxXo", letter) != NULL;
    snprintf(format, sizeof format, "%.*s%s%c", length, percent, is_integer ? "ll" : "", letter);
    uint32_t size = is_integer && !longs ? 4 : 8;
    uint64_t bits = next_value(warp, lane, cursor, size);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    if (is_integer)
        text_printf(out, format, (long long)extend(bits, 8 * size, strchr("di", letter) != NULL));
    else if (letter == 's')
        text_printf(out, format, read_string(warp, lane, bits));
    else
        text_printf(out, format, double_of(bits));
#pragma GCC diagnostic pop
    return at + longs + 1;
}

static void print(Warp *warp, const Instr *instr) {
    Text *out = &warp->block->printed;
    FOR_BITS (lane, warp->active) {
        const char *at = read_string(warp, lane, argument(warp, lane, 0, 8));
        uint64_t cursor = argument(warp, lane, 1, 8);
        uint32_t values = 0;
        while (*at && out->length <= SIM_MAX_PRINTED_BYTES) {
            if (at[0] == '%' && at[1] != '%') {
                at = print_value(warp, lane, at, &cursor);
                values++;
            } else {
                text_append(out, at, 1);
                at += 1 + (at[0] == '%');
            }
        }
        if (instr->operand_count > 2)
            memcpy(sim_locate(warp, lane, SPACE_LOCAL, operand_row(warp, instr, 2)[lane], 4, true),
                   &values, 4);
    }
}

static void fail_assertion(Warp *warp, const Instr *instr) {
    (void)instr;
    int lane = __builtin_ctz(warp->active);
    const char *message = read_string(warp, lane, argument(warp, lane, 0, 8));
    const char *file = read_string(warp, lane, argument(warp, lane, 1, 8));
    sim_stop(warp, lane,
             arena_printf(&warp->block->arena, "%s:%u: assertion failed: %s", file,
                          (uint32_t)argument(warp, lane, 2, 4), message));
}

// The variant is the number of arguments.
static const Form functions[] = {{"vprintf", .run = print, .variant = 2},
                                 {"__assertfail", .run = fail_assertion, .variant = 5}};

static Operand parse_argument(Parser *parser) {
    Token name = ptx_name(parser);
    Symbol *symbol = ptx_lookup(parser, parser->scope, name.word);
    if (!symbol || !symbol->is_argument)
        ptx_fail(parser, name.line, "'%.*s' is not a .param of the call", WORD_ARGS(name.word));
    return (Operand){type_named("u64"), ptx_address_of(parser, symbol, 0), true};
}

// Parses `(result), name, (arguments)`. The result, if any, becomes the last operand.
void ptx_call(Parser *parser, Instr *instr) {
    Operand result = {0};
    if (ptx_accept(parser, "(")) {
        result = parse_argument(parser);
        ptx_expect(parser, ")");
        ptx_expect(parser, ",");
    }
    Token name = ptx_name(parser);
    const Form *form = functions;
    while (!word_is(name.word, form->name))
        if (++form == functions + COUNT_OF(functions))
            ptx_fail(parser, name.line,
                     "a call of '%.*s' is not simulated: only vprintf and __assertfail are",
                     WORD_ARGS(name.word));
    instr->form = form;
    instr->run = form->run;
    instr->operands = ARENA_ARRAY(parser->arena, Operand, MAX_ARGUMENTS + 1);
    ptx_expect(parser, ",");
    for (int i = 0; i < form->variant; i++) {
        ptx_expect(parser, i ? "," : "(");
        instr->operands[instr->operand_count++] = parse_argument(parser);
    }
    ptx_expect(parser, ")");
    if (result.type)
        instr->operands[instr->operand_count++] = result;
}
