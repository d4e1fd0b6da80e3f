// Parses a module's directives: its target, its variables, and each kernel's header and body.
#include "sim/parser.h"

#include "support/checked.h"

enum {
    MAX_TEXT_BYTES = 256 << 20,
    MAX_VARIABLE_BYTES = 16 << 20, // also for all of a module's constants
    MAX_LOCAL_BYTES = 512 << 10,
    MAX_PARAM_BYTES = 32764,
    MAX_ALIGNMENT = 1 << 16,
    MAX_SCOPE_DEPTH = 64,
};

// The dot models are those of Khattak and Mikaitis, "Accurate Models of NVIDIA Tensor Cores",
// except sm_120's, which is MMA-Sim's (arXiv:2511.10909). The rest of a family is taken to agree.
static const PtxTarget targets[] = {
    {80, 166912, 49152, 0, 108, 2048, {8, 24, 23}, {4, 24, 23}},
    {86, 101376, 49152, 0, 84, 1536, {8, 24, 23}, {4, 24, 23}},
    {89, 101376, 49152, 0, 142, 1536, {8, 24, 23}, {4, 24, 23}, {16, 13, 13}},
    {90, 232448, 232448, 1024, 132, 2048, {16, 25, 23}, {8, 25, 23}},
    {100, 232448, 232448, 1024, 148, 2048, {16, 25, 23}, {8, 25, 23}},
    {103, 232448, 232448, 1024, 148, 2048, {16, 25, 23}, {8, 25, 23}},
    {120, 101376, 101376, 1024, 188, 1536, {16, 25, 23}, {8, 25, 23}, {32, 25, 23}},
    {121, 101376, 101376, 1024, 48, 1536, {16, 25, 23}, {8, 25, 23}, {32, 25, 23}},
};

static void parse_target(Parser *parser) {
    SimModule *module = parser->module;
    Token name = ptx_name(parser);
    module->target_name = arena_strndup(parser->arena, name.word.text, name.word.length);
    char last = name.word.text[name.word.length - 1];
    module->arch_specific = last == 'a' || last == 'f';
    module->is_family = last == 'f';
    Word plain = {name.word.text, name.word.length - module->arch_specific};
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        if (word_is(plain, arena_printf(&parser->scratch, "sm_%d", targets[i].sm)))
            module->target = &targets[i];
    if (!module->target || module->target->sm < (last == 'f' ? 100 : last == 'a' ? 90 : 0))
        ptx_fail(parser, name.line, "target '%.*s' is not simulated", WORD_ARGS(name.word));
    while (ptx_accept(parser, ","))
        ptx_name(parser);
}

static void parse_header(Parser *parser) {
    ptx_expect(parser, ".version");
    ptx_literal(parser);
    ptx_expect(parser, ".target");
    parse_target(parser);
    ptx_expect(parser, ".address_size");
    ptx_expect(parser, "64");
}

static const PtxType *parse_type(Parser *parser) {
    Word word = parser->token.word;
    const PtxType *type = parser->token.kind == TOKEN_DIRECTIVE
                              ? ptx_find_type(word.text + 1, word.length - 1)
                              : NULL;
    if (!type || (type->bits < 8 && type->kind != KIND_PREDICATE))
        ptx_expected(parser, "a type");
    ptx_advance(parser);
    return type;
}

static void parse_registers(Parser *parser) {
    int bits = ptx_accept(parser, ".b128") ? 128 : parse_type(parser)->bits;
    do {
        Token name = ptx_name(parser);
        Symbol symbol = {SYMBOL_REGISTER, bits};
        if (ptx_accept(parser, "<")) {
            symbol = (Symbol){SYMBOL_RANGE, bits, ptx_count(parser, INT32_MAX)};
            ptx_expect(parser, ">");
        } else {
            symbol.value = ptx_add_register(parser, (Register){bits});
        }
        ptx_declare(parser, name, symbol);
    } while (ptx_accept(parser, ","));
    ptx_expect(parser, ";");
}

typedef struct Variable {
    Token name;
    const PtxType *type;
    uint32_t size, alignment;
} Variable;

static uint32_t parse_alignment(Parser *parser) {
    if (!ptx_accept(parser, ".align"))
        return 1;
    uint32_t line = parser->token.line, alignment = ptx_count(parser, MAX_ALIGNMENT);
    if (!is_power_of_two(alignment))
        ptx_fail(parser, line, "an alignment must be a power of two");
    return alignment;
}

static Variable parse_variable(Parser *parser) {
    Variable variable = {.alignment = parse_alignment(parser)};
    variable.type = parse_type(parser);
    int64_t size = ceil_div(variable.type->bits, 8);
    variable.alignment = max_i64(variable.alignment, size);
    if (ptx_accept(parser, ".ptr")) {
        if (!ptx_accept(parser, ".global") && !ptx_accept(parser, ".shared"))
            ptx_accept(parser, ".const");
        parse_alignment(parser);
    }
    variable.name = ptx_name(parser);
    while (ptx_accept(parser, "[")) {
        size *= word_is(parser->token.word, "]") ? 0 : ptx_count(parser, MAX_VARIABLE_BYTES);
        if (size > MAX_VARIABLE_BYTES)
            ptx_fail(parser, variable.name.line, "a variable may have at most %d bytes",
                     MAX_VARIABLE_BYTES);
        ptx_expect(parser, "]");
    }
    variable.size = size;
    return variable;
}

// Puts the variable after the `*used` bytes before it, and returns its offset.
static uint32_t place_variable(Parser *parser, const Variable *variable, uint32_t *used,
                               uint32_t limit, uint64_t base) {
    uint32_t offset = round_up(*used, variable->alignment);
    *used = offset + variable->size;
    if (*used > limit)
        ptx_fail(parser, variable->name.line, "'%.*s' takes its state space past %u bytes",
                 WORD_ARGS(variable->name.word), limit);
    ptx_declare(parser, variable->name, (Symbol){SYMBOL_VARIABLE, .value = base + offset});
    return offset;
}

static void parse_shared(Parser *parser, bool is_extern) {
    Variable variable = parse_variable(parser);
    ptx_declare(parser, variable.name,
                (Symbol){SYMBOL_VARIABLE, .is_shared = true, .is_dynamic = is_extern,
                         .size = variable.size, .alignment = variable.alignment});
    ptx_expect(parser, ";");
}

static void parse_constant(Parser *parser) {
    Variable variable = parse_variable(parser);
    __auto_type constants = &parser->module->constants;
    uint32_t used = constants->count, step = ceil_div(variable.type->bits, 8);
    uint32_t at =
        place_variable(parser, &variable, &used, MAX_VARIABLE_BYTES, WINDOW_OF(SPACE_CONST));
    while ((uint32_t)constants->count < used)
        VEC_PUSH(parser->arena, constants, 0);
    if (ptx_accept(parser, "=")) {
        bool braced = ptx_accept(parser, "{");
        do {
            if (at + step > used)
                ptx_fail(parser, parser->token.line, "more values than the variable holds");
            uint64_t bits = ptx_literal_bits(ptx_literal(parser), variable.type);
            memcpy(constants->items + at, &bits, step);
            at += step;
        } while (braced && ptx_accept(parser, ","));
        if (braced)
            ptx_expect(parser, "}");
    }
    ptx_expect(parser, ";");
}

// Steps over a directive that changes no result. Returns false if there is none.
static bool skip_annotation(Parser *parser) {
    uint32_t line = parser->token.line;
    if (ptx_accept(parser, ".loc")) {
        ptx_parse_loc(parser, line);
    } else if (ptx_accept(parser, ".file")) {
        ptx_parse_file(parser, line);
    } else if (ptx_accept(parser, ".pragma")) {
        while (parser->token.kind == TOKEN_STRING || word_is(parser->token.word, ","))
            ptx_advance(parser);
        ptx_expect(parser, ";");
    } else if (ptx_accept(parser, ".section")) {
        while (parser->token.kind != TOKEN_END && !word_is(parser->token.word, "}"))
            ptx_advance(parser);
        ptx_expect(parser, "}");
    } else {
        return false;
    }
    return true;
}

static void open_scope(Parser *parser) {
    if (++parser->depth > MAX_SCOPE_DEPTH)
        ptx_fail(parser, parser->line, "braces may nest at most %d deep", MAX_SCOPE_DEPTH);
    VEC_PUSH(&parser->scratch, &parser->scope_parents, parser->scope);
    parser->scope = parser->scope_parents.count - 1;
}

static void close_scope(Parser *parser) {
    parser->depth--;
    parser->scope = parser->scope_parents.items[parser->scope];
}

// The list becomes a row of branches, behind one that jumps over them and so gives their number.
static void parse_branch_targets(Parser *parser, Token name) {
    __auto_type code = &parser->body.kernel->code;
    int head = code->count;
    Instr branch = {.flow = FLOW_BRANCH,
                    .text = name.word.text,
                    .text_length = name.word.length,
                    .line = name.line,
                    .origin = parser->body.origin};
    ptx_declare(parser, name, (Symbol){SYMBOL_TARGETS, .value = head});
    VEC_PUSH(&parser->scratch, code, branch);
    do {
        Jump jump = {code->count, parser->scope, ptx_name(parser)};
        VEC_PUSH(&parser->scratch, &parser->body.jumps, jump);
        VEC_PUSH(&parser->scratch, code, branch);
        if (code->count >= MAX_INSTRUCTIONS - 1)
            ptx_fail(parser, name.line, "a kernel may have at most %d instructions",
                     MAX_INSTRUCTIONS - 1);
    } while (ptx_accept(parser, ","));
    ptx_expect(parser, ";");
    code->items[head].immediates[0] = code->count;
}

static void parse_statement(Parser *parser) {
    Kernel *kernel = parser->body.kernel;
    if (parser->token.kind == TOKEN_NAME || word_is(parser->token.word, "@")) {
        Token first = ptx_advance(parser);
        if (first.kind != TOKEN_NAME || !ptx_accept(parser, ":"))
            ptx_instruction(parser, first);
        else if (ptx_accept(parser, ".branchtargets"))
            parse_branch_targets(parser, first);
        else
            ptx_declare(parser, first, (Symbol){SYMBOL_LABEL, .value = kernel->code.count});
    } else if (ptx_accept(parser, "{")) {
        open_scope(parser);
    } else if (ptx_accept(parser, "}")) {
        close_scope(parser);
    } else if (ptx_accept(parser, ".reg")) {
        parse_registers(parser);
    } else if (ptx_accept(parser, ".shared")) {
        parse_shared(parser, false);
    } else if (word_is(parser->token.word, ".local") || word_is(parser->token.word, ".param")) {
        bool is_argument = word_is(ptx_advance(parser).word, ".param");
        Variable variable = parse_variable(parser);
        place_variable(parser, &variable, &kernel->local_bytes, MAX_LOCAL_BYTES, 0);
        ptx_lookup(parser, parser->scope, variable.name.word)->is_argument = is_argument;
        ptx_expect(parser, ";");
    } else if (!ptx_accept(parser, ";") && !skip_annotation(parser)) {
        ptx_expected(parser, "an instruction, a label or a declaration");
    }
}

static void parse_params(Parser *parser, Kernel *kernel) {
    if (!ptx_accept(parser, "(") || ptx_accept(parser, ")"))
        return;
    do {
        ptx_expect(parser, ".param");
        Variable variable = parse_variable(parser);
        KernelParam param = {
            arena_strndup(parser->arena, variable.name.word.text, variable.name.word.length),
            place_variable(parser, &variable, &kernel->param_bytes, MAX_PARAM_BYTES, 0),
            variable.size};
        VEC_PUSH(parser->arena, &kernel->params, param);
    } while (ptx_accept(parser, ","));
    ptx_expect(parser, ")");
}

static void parse_extents(Parser *parser, uint32_t extents[3]) {
    extents[0] = ptx_count(parser, 1024);
    for (int axis = 1; axis < 3; axis++)
        extents[axis] = ptx_accept(parser, ",") ? ptx_count(parser, 1024) : 1;
}

static void parse_tuning(Parser *parser, Kernel *kernel) {
    bool has_clusters = parser->module->target->sm >= 90;
    while (!ptx_accept(parser, "{")) {
        if (ptx_accept(parser, ".reqntid"))
            parse_extents(parser, kernel->required_block);
        else if (ptx_accept(parser, ".maxntid"))
            parse_extents(parser, kernel->largest_block);
        else if (ptx_accept(parser, ".minnctapersm"))
            kernel->resident_blocks = ptx_count(parser, 1024);
        else if (ptx_accept(parser, ".maxnreg"))
            kernel->register_limit = ptx_count(parser, 1024);
        else if (has_clusters && ptx_accept(parser, ".reqnctapercluster"))
            parse_extents(parser, kernel->required_cluster);
        else if (has_clusters && ptx_accept(parser, ".maxclusterrank"))
            kernel->largest_cluster = ptx_count(parser, 1024);
        else if (has_clusters && ptx_accept(parser, ".explicitcluster"))
            kernel->needs_cluster = true;
        else if (!skip_annotation(parser))
            ptx_expected(parser, "the kernel's body");
    }
}

static void finish_kernel(Parser *parser, Kernel *kernel) {
    Instr end = {.flow = FLOW_EXIT,
                 .text = "}",
                 .text_length = 1,
                 .line = parser->line,
                 .origin = parser->body.origin};
    VEC_PUSH(&parser->scratch, &kernel->code, end);
    VEC_FOR (jump, &parser->body.jumps) {
        const Symbol *label = ptx_lookup(parser, jump->scope, jump->label.word);
        bool indexed = kernel->code.items[jump->instr].flow == FLOW_INDEXED;
        if (!label || label->kind != (indexed ? SYMBOL_TARGETS : SYMBOL_LABEL))
            ptx_fail(parser, jump->label.line, "'%.*s' is not a %s", WORD_ARGS(jump->label.word),
                     indexed ? "list of branch targets" : "label");
        kernel->code.items[jump->instr].immediates[0] = (int64_t)label->value;
    }
    ptx_assign_rows(parser);
    kernel->code.capacity = kernel->code.count;
    kernel->code.items =
        arena_copy(parser->arena, kernel->code.items, kernel->code.count * sizeof(Instr));
    VEC_PUSH(parser->arena, &parser->module->kernels, kernel);
}

static void parse_kernel(Parser *parser) {
    Token name = ptx_name(parser);
    ptx_declare(parser, name, (Symbol){SYMBOL_KERNEL});
    Kernel *kernel = ARENA_NEW(parser->arena, Kernel);
    kernel->name = arena_strndup(parser->arena, name.word.text, name.word.length);
    parser->body = (Body){kernel, .dynamic_alignment = 1};
    open_scope(parser);
    ptx_declare_specials(parser);
    parse_params(parser, kernel);
    parse_tuning(parser, kernel);
    while (parser->depth > 0)
        parse_statement(parser);
    finish_kernel(parser, kernel);
}

// What an external function takes is settled where it is called.
static void skip_prototype(Parser *parser) {
    while (parser->token.kind != TOKEN_END && !word_is(parser->token.word, ";"))
        ptx_advance(parser);
    ptx_expect(parser, ";");
}

static void parse_declaration(Parser *parser) {
    bool is_extern = ptx_accept(parser, ".extern");
    if (!is_extern && !ptx_accept(parser, ".visible"))
        ptx_accept(parser, ".weak");
    if (ptx_accept(parser, ".entry"))
        parse_kernel(parser);
    else if (ptx_accept(parser, ".shared"))
        parse_shared(parser, is_extern);
    else if (ptx_accept(parser, ".const") || ptx_accept(parser, ".global"))
        parse_constant(parser);
    else if (is_extern && ptx_accept(parser, ".func"))
        skip_prototype(parser);
    else if (word_is(parser->token.word, ".func"))
        ptx_fail(parser, parser->token.line, "'.func' is not simulated: inline every call");
    else if (!skip_annotation(parser))
        ptx_expected(parser, "a kernel or a variable");
}

static bool parse_module(Parser *parser) {
    if (setjmp(parser->failed))
        return false;
    VEC_PUSH(&parser->scratch, &parser->scope_parents, -1);
    ptx_advance(parser);
    parse_header(parser);
    while (parser->token.kind != TOKEN_END)
        parse_declaration(parser);
    return true;
}

SimModule *sim_load(Arena *arena, const char *name, const char *ptx, size_t length,
                    const char **error) {
    if (length > MAX_TEXT_BYTES) {
        *error = arena_printf(arena, "%s: PTX may be at most %d MiB", name, MAX_TEXT_BYTES >> 20);
        return NULL;
    }
    while (length && ptx[length - 1] == '\0')
        length--;
    SimModule *module = ARENA_NEW(arena, SimModule);
    module->name = arena_strndup(arena, name, strlen(name));
    const char *text = arena_strndup(arena, ptx, length);
    Parser parser = {arena, .module = module, .next = text, .end = text + length, .line = 1};
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        parser.next += 3;
    bool parsed = parse_module(&parser);
    arena_free(&parser.scratch);
    if (!parsed)
        *error = parser.error;
    return parsed ? module : NULL;
}

const char *sim_target(const SimModule *module) {
    return module->target_name;
}
