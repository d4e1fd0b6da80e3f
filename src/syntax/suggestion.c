// Finds the nearest name by edit distance, and knows other tools' names for things.
#include "syntax/suggestion.h"

#include "support/checked.h"
#include "syntax/format.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST = 48 };

// Ignores case, and counts swapping two neighbours as one edit. Gives up beyond `most`.
static int edit_distance(const char *a, int a_length, const char *b, int b_length, int64_t most) {
    int rows[3][LONGEST + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        int64_t least = INT64_MAX;
        for (int j = 0; j <= b_length; j++) {
            int64_t best = i + j;
            if (i > 0 && j > 0) {
                best = above[j - 1] + (tolower(a[i - 1]) != tolower(b[j - 1]));
                best = min_i64(best, 1 + min_i64(above[j], row[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min_i64(best, two_above[j - 2] + 1);
            row[j] = best;
            least = min_i64(least, best);
        }
        if (least > most)
            return least;
    }
    return rows[a_length % 3][b_length];
}

void suggestion_consider(Suggestion *suggestion, const char *candidate) {
    int64_t length = strlen(suggestion->written), other = candidate ? strlen(candidate) : 0;
    int64_t allowed = suggestion->best ? suggestion->distance - 1 : length / 3;
    if (!candidate || max_i64(length, other) > LONGEST || other - length > allowed ||
        length - other > allowed || strcmp(candidate, suggestion->written) == 0)
        return;
    int distance = edit_distance(suggestion->written, length, candidate, other, allowed);
    if (distance <= allowed) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

bool suggestion_offer(const Suggestion *suggestion, Diagnostic *diagnostic, Span written) {
    if (!suggestion->best)
        return false;
    diag_help(diagnostic, "did you mean `%s`?", suggestion->best);
    diag_fix(diagnostic, written, suggestion->best, "Write `%s`", suggestion->best);
    return true;
}

// In lower case and without underscores, each between spaces.
static const char *const spellings[FORMAT_COUNT] = {
    [FMT_F64] = " double float64 fp64 ",
    [FMT_F32] = " float float32 fp32 single tf32 ",
    [FMT_F16] = " half float16 fp16 ",
    [FMT_BF16] = " bfloat16 bfloat ",
    [FMT_I8] = " int8 s8 si8 ",
    [FMT_I16] = " int16 s16 si16 short ",
    [FMT_I32] = " int int32 s32 si32 ",
    [FMT_I64] = " int64 s64 si64 long ",
    [FMT_U8] = " uint8 ui8 byte ",
    [FMT_U16] = " uint16 ui16 ",
    [FMT_U32] = " uint uint32 ui32 ",
    [FMT_U64] = " uint64 ui64 usize ",
    [FMT_BOOL] = " boolean i1 int1 pred ",
    [FMT_F8E4M3] = (" e4m3 e4m3fn fp8 f8 float8 fp8e4m3 f8e4m3fn float8e4m3 float8e4m3fn "
                    "float8e4nv mxfp8 ue4m3 "),
    [FMT_F8E5M2] = " e5m2 fp8e5m2 float8e5m2fn float8e5m2 float8e5 bf8 ",
    [FMT_F6E3M2] = " e3m2 fp6 f6 fp6e3m2 f6e3m2fn float6e3m2 float6e3m2fn mxfp6 ",
    [FMT_F6E2M3] = " e2m3 fp6e2m3 f6e2m3fn float6e2m3 float6e2m3fn ",
    [FMT_F4E2M1] = (" e2m1 fp4 f4 float4 fp4e2m1 f4e2m1fn float4e2m1 float4e2m1fn "
                    "float4e2m1fnx2 nvfp4 mxfp4 "),
    [FMT_I4] = " int4 s4 si4 ",
    [FMT_U4] = " uint4 ui4 ",
    [FMT_I2] = " int2 s2 si2 ",
    [FMT_U2] = " uint2 ui2 ",
    [FMT_F8E8M0] = " e8m0 ue8m0 e8m0fnu fp8e8m0 f8e8m0fnu float8e8m0 float8e8m0fnu ",
};

// The same for keywords, functions, clauses, fields and targets.
static const struct {
    const char *word, *spellings;
} foreign_words[] = {
    {"fn", " def func function fun "},
    {"kernel", " global entry "},
    {"import", " use include using "},
    {"type", " typedef alias "},
    {"const", " constexpr define "},
    {"let", " auto val "},
    {"matmul", " dot mm bmm gemm mma dotscaled "},
    {"select", " where ifelse "},
    {"max", " maximum amax fmax fmaxf reducemax "},
    {"min", " minimum amin fmin fminf reducemin "},
    {"sum", " reducesum "},
    {"abs", " fabs fabsf absolute "},
    {"log", " ln logf "},
    {"round", " rint rintf nearbyint "},
    {"index", " arange iota range "},
    {"clamp", " clip "},
    {"silu", " swish "},
    {"ceil_div", " cdiv divup divceil "},
    {"concat", " cat concatenate "},
    {"print", " printf deviceprint "},
    {"assert", " deviceassert "},
    {"warps", " numwarps "},
    {"stages", " numstages "},
    {"cluster", " numctas "},
    {"order", " groupm groupsizem "},
    {"over", " axis dim axes dims "},
    {"block", " group groupsize blocksize "},
    {"zero", " zeropoint zp "},
    {"cmma", " wmma "},
    {"T", " mt transpose trans "},
    {"values", " data qweight "},
    {"zeros", " zeropoint zeropoints qzeros "},
    {"tensor_scale", " globalscale "},
    {"start", " begin first "},
    {"end", " stop last "},
    {"inf", " infinity "},
    {"sm_80", " sm80 a100 ampere "},
    {"sm_86", " sm86 a10 a40 rtx3090 "},
    {"sm_89", " sm89 l4 l40 l40s rtx4090 ada "},
    {"sm_90a", " sm90 sm90a h100 h200 gh200 hopper "},
    {"sm_100a", " sm100 sm100a b100 b200 gb200 blackwell "},
    {"sm_103a", " sm103 sm103a b300 gb300 "},
    {"sm_120a", " sm120 sm120a rtx5090 "},
    {"sm_121a", " sm121 sm121a gb10 spark "},
};

typedef struct Spelling {
    char text[LONGEST + 3];
    size_t length; // without the spaces around it
} Spelling;

static Spelling spelling_of(const char *name) {
    Spelling spelling = {" "};
    for (; *name && spelling.length < LONGEST; name++)
        if (*name != '_')
            spelling.text[++spelling.length] = (char)tolower((unsigned char)*name);
    spelling.text[spelling.length + 1] = ' ';
    return spelling;
}

void suggestion_consider_word(Suggestion *suggestion, const char *candidate) {
    suggestion_consider(suggestion, candidate);
    for (size_t i = 0; candidate && i < COUNT_OF(foreign_words); i++) {
        if (strcmp(foreign_words[i].word, candidate) != 0)
            continue;
        Spelling written = spelling_of(suggestion->written);
        if (strstr(foreign_words[i].spellings, written.text))
            *suggestion = (Suggestion){suggestion->written, candidate};
    }
}

static const char *format_spelled(const char *name) {
    Spelling written = spelling_of(name);
    for (int id = 0; id < FORMAT_COUNT; id++)
        if (spellings[id] && strstr(spellings[id], written.text))
            return formats[id].name;
    const Format *format = format_named(written.text + 1, written.length);
    return format ? format->name : NULL;
}

// C and C++ libraries decorate the same names: `__nv_fp8_e4m3`, `float_e4m3_t`, `kFloat16`.
const char *format_spelled_elsewhere(const char *name) {
    static const char *const prefixes[] = {"", "nv", "float", "k"};
    Spelling written = spelling_of(name);
    const char *found = NULL;
    for (size_t i = 0; i < 2 * COUNT_OF(prefixes) && !found; i++) {
        const char *prefix = prefixes[i / 2];
        size_t skipped = strlen(prefix);
        Spelling bare = written;
        bare.text[bare.length + 1 - (i % 2 && bare.text[bare.length] == 't')] = '\0';
        if (strncmp(bare.text + 1, prefix, skipped) == 0)
            found = format_spelled(bare.text + 1 + skipped);
    }
    return found;
}
