// Finds the row of the instruction table that an opcode names, and what its modifiers mean.
// Each distinct opcode of a module is matched once.
#include "sim/parser.h"

#include <ctype.h>

enum { MAX_WORDS = 16 };

static const Form *const families[] = {
    ptx_integer_forms,  ptx_bit_forms,           ptx_float_forms,      ptx_convert_forms,
    ptx_memory_forms,   ptx_sync_forms,          ptx_mma_forms,        ptx_matrix_forms,
    ptx_mbarrier_forms, ptx_bulk_forms,          ptx_cluster_forms,    ptx_warpgroup_forms,
    ptx_wgmma_forms,    ptx_tensor_memory_forms, ptx_tensor_mma_forms, ptx_wmma_forms,
    ptx_fence_forms,    ptx_remote_forms,        ptx_grid_forms};

#define SETS(field) offsetof(Modifiers, field)

// A modifier that a form allows and this table lacks has no effect here; cache hints are such.
static const struct {
    const char *word;
    size_t field;
    uint16_t value;
} meanings[] = {
    {"ftz", SETS(flags), FLAG_FTZ},
    {"sat", SETS(flags), FLAG_SAT},
    {"satfinite", SETS(flags), FLAG_SATFINITE},
    {"relu", SETS(flags), FLAG_RELU},
    {"NaN", SETS(flags), FLAG_NAN},
    {"abs", SETS(flags), FLAG_ABS},
    {"xorsign", SETS(flags), FLAG_XORSIGN},
    {"clamp", SETS(flags), FLAG_CLAMP},
    {"trans", SETS(flags), FLAG_TRANS},
    {"col", SETS(flags), FLAG_COLUMN},
    {"aligned", SETS(flags), FLAG_ALIGNED},
    {"relaxed", SETS(flags), FLAG_RELAXED},
    {"multicast::cluster", SETS(flags), FLAG_MULTICAST},
    {"shared::cluster", SETS(flags), FLAG_CLUSTER},
    {"pack::16b", SETS(flags), FLAG_PACK},
    {"unpack::16b", SETS(flags), FLAG_PACK},
    {"volatile", SETS(strength), STRENGTH_VOLATILE},
    {"relaxed", SETS(strength), STRENGTH_RELAXED},
    {"acquire", SETS(strength), STRENGTH_ACQUIRE},
    {"release", SETS(strength), STRENGTH_RELEASE},
    {"acq_rel", SETS(strength), STRENGTH_ACQ_REL},
    {"cta", SETS(scope), SCOPE_BLOCK},
    {"cluster", SETS(scope), SCOPE_CLUSTER},
    {"gpu", SETS(scope), SCOPE_GPU},
    {"gl", SETS(scope), SCOPE_GPU},
    {"sys", SETS(scope), SCOPE_GPU},
    {"nc", SETS(noncoherent), true},
    {"rz", SETS(rounding), ROUND_ZERO},
    {"rm", SETS(rounding), ROUND_DOWN},
    {"rp", SETS(rounding), ROUND_UP},
    {"rna", SETS(rounding), ROUND_AWAY},
    {"rzi", SETS(rounding), ROUND_ZERO},
    {"rmi", SETS(rounding), ROUND_DOWN},
    {"rpi", SETS(rounding), ROUND_UP},
    {"global", SETS(space), SPACE_GLOBAL},
    {"shared", SETS(space), SPACE_SHARED},
    {"shared::cta", SETS(space), SPACE_SHARED},
    {"shared::cluster", SETS(space), SPACE_SHARED},
    {"local", SETS(space), SPACE_LOCAL},
    {"param", SETS(space), SPACE_PARAM},
    {"param::entry", SETS(space), SPACE_PARAM},
    {"const", SETS(space), SPACE_CONST},
    {"eq", SETS(compare), IS_EQUAL},
    {"ne", SETS(compare), IS_LESS | IS_GREATER},
    {"lt", SETS(compare), IS_LESS},
    {"le", SETS(compare), IS_LESS | IS_EQUAL},
    {"gt", SETS(compare), IS_GREATER},
    {"ge", SETS(compare), IS_GREATER | IS_EQUAL},
    {"lo", SETS(compare), IS_LESS},
    {"ls", SETS(compare), IS_LESS | IS_EQUAL},
    {"hi", SETS(compare), IS_GREATER},
    {"hs", SETS(compare), IS_GREATER | IS_EQUAL},
    {"equ", SETS(compare), IS_UNORDERED | IS_EQUAL},
    {"neu", SETS(compare), IS_UNORDERED | IS_LESS | IS_GREATER},
    {"ltu", SETS(compare), IS_UNORDERED | IS_LESS},
    {"leu", SETS(compare), IS_UNORDERED | IS_LESS | IS_EQUAL},
    {"gtu", SETS(compare), IS_UNORDERED | IS_GREATER},
    {"geu", SETS(compare), IS_UNORDERED | IS_GREATER | IS_EQUAL},
    {"num", SETS(compare), IS_LESS | IS_EQUAL | IS_GREATER},
    {"nan", SETS(compare), IS_UNORDERED},
    {"and", SETS(combine), COMBINE_AND},
    {"or", SETS(combine), COMBINE_OR},
    {"xor", SETS(combine), COMBINE_XOR},
    {"add", SETS(combine), COMBINE_ADD},
    {"popc", SETS(combine), COMBINE_ADD},
    {"min", SETS(combine), COMBINE_MIN},
    {"max", SETS(combine), COMBINE_MAX},
    {"inc", SETS(combine), COMBINE_INC},
    {"dec", SETS(combine), COMBINE_DEC},
    {"exch", SETS(combine), COMBINE_EXCH},
    {"cas", SETS(combine), COMBINE_CAS},
    {"v2", SETS(vector), 2},
    {"v4", SETS(vector), 4},
    {"v8", SETS(vector), 8},
    {"x2", SETS(vector), 2},
    {"x4", SETS(vector), 4},
    {"x8", SETS(vector), 8},
    {"x16", SETS(vector), 16},
    {"x32", SETS(vector), 32},
    {"x64", SETS(vector), 64},
    {"x128", SETS(vector), 128},
    {"2d", SETS(vector), 2},
    {"3d", SETS(vector), 3},
    {"4d", SETS(vector), 4},
    {"5d", SETS(vector), 5},
    {"scale_vec::1X", SETS(scale_count), 1},
    {"scale_vec::2X", SETS(scale_count), 2},
    {"scale_vec::4X", SETS(scale_count), 4},
    {"block16", SETS(scale_count), 4},
    {"cta_group::1", SETS(cta_group), 1},
    {"cta_group::2", SETS(cta_group), 2},
    {"b4x16_p64", SETS(packed_bits), 4},
    {"b6x16_p32", SETS(packed_bits), 6},
    {"m64n#k8", SETS(depth), 8},
    {"m64n#k16", SETS(depth), 16},
    {"m64n#k32", SETS(depth), 32},
    {"m16n8k4", SETS(depth), 4},
    {"m16n8k8", SETS(depth), 8},
    {"m16n8k16", SETS(depth), 16},
    {"m16n8k32", SETS(depth), 32},
    {"m16n8k64", SETS(depth), 64},
    {"m16n16k8", SETS(depth), 8},
    {"m16n16k16", SETS(depth), 16},
    {"m32n8k16", SETS(depth), 16},
    {"m8n32k16", SETS(depth), 16},
    {"m8n8k4", SETS(depth), 4},
    {"m8n8k32", SETS(depth), 32},
    {"m8n8k128", SETS(depth), 128},
    {"m16n16k8", SETS(wmma_rows), 16},
    {"m16n16k16", SETS(wmma_rows), 16},
    {"m32n8k16", SETS(wmma_rows), 32},
    {"m8n32k16", SETS(wmma_rows), 8},
};

// The words of an opcode after a form's name.
typedef struct Suffix {
    Word words[MAX_WORDS];
    const PtxType *types[MAX_WORDS];
    int count;
} Suffix;

// Takes the text up to the next `separator` off the front of `rest`.
static Word split(Word *rest, char separator) {
    const char *found = memchr(rest->text, separator, rest->length);
    Word first = {rest->text, found ? (int)(found - rest->text) : rest->length};
    int taken = first.length + (found != NULL);
    *rest = (Word){rest->text + taken, rest->length - taken};
    return first;
}

static Word whole(const char *text) {
    return (Word){text, (int)strlen(text)};
}

// A # in the pattern stands for up to three digits, whose value goes to `number`.
static bool word_fits(Word pattern, Word word, uint16_t *number) {
    int at = 0, value = -1;
    for (int i = 0; i < pattern.length; i++) {
        if (pattern.text[i] != '#') {
            if (at == word.length || word.text[at] != pattern.text[i])
                return false;
            at++;
            continue;
        }
        for (value = 0; at < word.length && value < 100 && isdigit((unsigned char)word.text[at]);)
            value = 10 * value + word.text[at++] - '0';
    }
    if (at == word.length && value >= 0)
        *number = value;
    return at == word.length;
}

static bool group_has(Word group, Word word) {
    if (group.text[0] == '[')
        group = (Word){group.text + 1, group.length - 2};
    while (group.length) {
        uint16_t number;
        if (word_fits(split(&group, '|'), word, &number))
            return true;
    }
    return false;
}

static bool pattern_has(const char *pattern, Word word) {
    for (Word rest = whole(pattern); rest.length;)
        if (group_has(split(&rest, ' '), word))
            return true;
    return false;
}

static bool split_suffix(const Form *form, Word opcode, Suffix *suffix) {
    int length = (int)strlen(form->name);
    if (opcode.length < length || memcmp(opcode.text, form->name, length) != 0 ||
        (opcode.length > length && opcode.text[length] != '.'))
        return false;
    Word rest = {opcode.text + length, opcode.length - length};
    split(&rest, '.');
    for (suffix->count = 0; rest.length && suffix->count < MAX_WORDS; suffix->count++) {
        Word word = suffix->words[suffix->count] = split(&rest, '.');
        suffix->types[suffix->count] = ptx_find_type(word.text, word.length);
    }
    return rest.length == 0;
}

static void apply_modifier(Modifiers *modifiers, Word word) {
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (!word_fits(whole(meanings[i].word), word, &modifiers->columns))
            continue;
        uint16_t *field = (uint16_t *)((char *)modifiers + meanings[i].field);
        *field = meanings[i].value | (field == &modifiers->flags ? *field : 0);
    }
}

static bool words_fit(const Form *form, const Suffix *suffix, Modifiers *modifiers) {
    *modifiers = (Modifiers){.vector = 1};
    uint32_t used = 0;
    Word types = whole(form->types);
    for (int i = 0, type_count = 0; i < suffix->count; i++) {
        if (!suffix->types[i])
            continue;
        if (!types.length || !group_has(split(&types, ' '), suffix->words[i]))
            return false;
        modifiers->types[type_count++] = suffix->types[i];
        used |= 1U << i;
    }
    for (Word rest = whole(form->modifiers); rest.length;) {
        Word group = split(&rest, ' ');
        int i = 0;
        while (i < suffix->count && (used >> i & 1 || !group_has(group, suffix->words[i])))
            i++;
        if (i < suffix->count) {
            apply_modifier(modifiers, suffix->words[i]);
            used |= 1U << i;
        } else if (group.text[0] != '[') {
            return false;
        }
    }
    return types.length == 0 && used == low_bits(suffix->count);
}

static bool shape_fits(const Form *form, const char *shape) {
    for (Word rest = whole(form->operands); rest.length; shape++) {
        Word operand = split(&rest, ' ');
        if (!*shape)
            return operand.text[operand.length - 1] == '?';
        if (*shape == 'v' && !strchr("DSWA", operand.text[0]))
            return false;
    }
    return !*shape;
}

// How near the table came to an opcode that it lacks.
typedef struct Miss {
    bool name_known, words_known;
    const Form *on_other_target;
    Suffix suffix;      // after the longest name that fitted
    uint32_t mentioned; // the words that some form knows, counted from the opcode's end
} Miss;

static void note_words(Miss *miss, const Form *form, const Suffix *suffix) {
    if (!miss->name_known || suffix->count < miss->suffix.count)
        miss->suffix = *suffix;
    miss->name_known = true;
    for (int i = 0; i < suffix->count; i++)
        if (suffix->types[i] || pattern_has(form->modifiers, suffix->words[i]))
            miss->mentioned |= 1U << (suffix->count - 1 - i);
}

static _Noreturn void report(Parser *parser, Token opcode, const Miss *miss) {
    const char *name = arena_printf(&parser->scratch, "%.*s", WORD_ARGS(opcode.word));
    if (miss->on_other_target) {
        int sm = miss->on_other_target->sm;
        ptx_fail(parser, opcode.line, "'%s' needs sm_%d%s%s, and the target is %s", name,
                 sm & SM_MASK, sm & ARCH_SPECIFIC ? "a" : "", sm >= ONE_FAMILY ? "" : " or later",
                 parser->module->target_name);
    }
    if (miss->words_known)
        ptx_fail(parser, opcode.line, "wrong number or shape of operands for '%s'", name);
    for (int i = 0; i < miss->suffix.count; i++)
        if (!(miss->mentioned >> (miss->suffix.count - 1 - i) & 1))
            ptx_fail(parser, opcode.line, "unknown modifier '.%.*s' in instruction '%s'",
                     WORD_ARGS(miss->suffix.words[i]), name);
    ptx_fail(parser, opcode.line, "unknown instruction '%s'%s", name,
             miss->name_known ? ": no form has these modifiers and types" : "");
}

static bool target_has(const SimModule *module, const Form *form) {
    int first = form->sm & SM_MASK, sm = module->target->sm;
    if (form->sm >= ONE_TARGET && (sm != first || module->is_family))
        return false;
    return sm >= first && (form->sm < ONE_FAMILY || sm / 10 == first / 10) &&
           (module->arch_specific || !(form->sm & ARCH_SPECIFIC));
}

static Opcode search(Parser *parser, Token opcode, const char *shape) {
    Miss miss = {0};
    for (size_t family = 0; family < COUNT_OF(families); family++) {
        for (const Form *form = families[family]; form->name; form++) {
            Suffix suffix;
            Opcode found = {form};
            if (!split_suffix(form, opcode.word, &suffix))
                continue;
            note_words(&miss, form, &suffix);
            if (!words_fit(form, &suffix, &found.modifiers))
                continue;
            miss.words_known = true;
            if (!shape_fits(form, shape))
                continue;
            if (target_has(parser->module, form))
                return found;
            miss.on_other_target = form;
        }
    }
    report(parser, opcode, &miss);
}

const Opcode *ptx_match(Parser *parser, Token opcode, const char *shape) {
    int shape_key = 1;
    for (const char *letter = shape; *letter; letter++)
        shape_key = 2 * shape_key + (*letter == 'v');
    void **slot = ptx_slot(parser, &parser->opcodes, shape_key, opcode.word);
    if (!*slot) {
        Opcode found = search(parser, opcode, shape);
        *slot = arena_copy(&parser->scratch, &found, sizeof found);
    }
    return *slot;
}
