// "Did you mean": the nearest name by edit distance, and other tools' names for the formats.
#include "sema/checker.h"

#include "support/checked.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST = 48 };

// Ignores case, and counts swapping two neighbours as one edit.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int table[LONGEST + 1][LONGEST + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            int64_t best = i + j;
            if (i > 0 && j > 0) {
                best = table[i - 1][j - 1] + (tolower(a[i - 1]) != tolower(b[j - 1]));
                best = min_i64(best, 1 + min_i64(table[i - 1][j], table[i][j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min_i64(best, table[i - 2][j - 2] + 1);
            table[i][j] = best;
        }
    }
    return table[a_length][b_length];
}

void suggestion_consider(Suggestion *suggestion, const char *candidate) {
    int64_t length = strlen(suggestion->written), other = candidate ? strlen(candidate) : 0;
    int64_t allowed = length / 3;
    if (!candidate || max_i64(length, other) > LONGEST || other - length > allowed ||
        length - other > allowed || strcmp(candidate, suggestion->written) == 0)
        return;
    int distance = edit_distance(suggestion->written, length, candidate, other);
    if (distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

bool suggestion_offer(const Suggestion *suggestion, Diagnostic *diagnostic) {
    if (suggestion->best)
        diag_help(diagnostic, "did you mean `%s`?", suggestion->best);
    return suggestion->best;
}

// In lower case and without underscores, each between spaces.
static const char *const spellings[FORMAT_COUNT] = {
    [FMT_F64] = " double float64 fp64 ",
    [FMT_F32] = " float float32 fp32 single tf32 ",
    [FMT_F16] = " half float16 fp16 ",
    [FMT_BF16] = " bfloat16 nvbfloat16 bfloat ",
    [FMT_I8] = " int8 int8t s8 si8 ",
    [FMT_I16] = " int16 int16t s16 si16 short ",
    [FMT_I32] = " int int32 int32t s32 si32 ",
    [FMT_I64] = " int64 int64t s64 si64 long ",
    [FMT_U8] = " uint8 uint8t ui8 byte ",
    [FMT_U16] = " uint16 uint16t ui16 ",
    [FMT_U32] = " uint uint32 uint32t ui32 ",
    [FMT_U64] = " uint64 uint64t ui64 usize ",
    [FMT_BOOL] = " boolean i1 int1 pred ",
    [FMT_F8E4M3] = (" e4m3 e4m3fn fp8 f8 float8 fp8e4m3 f8e4m3fn float8e4m3 float8e4m3fn "
                    "float8e4nv mxfp8 ue4m3 "),
    [FMT_F8E5M2] = " e5m2 fp8e5m2 float8e5m2 float8e5 bf8 ",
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

const Format *format_spelled_elsewhere(const char *name) {
    char word[LONGEST + 3] = " ";
    size_t length = 1;
    for (; *name && length <= LONGEST; name++)
        if (*name != '_')
            word[length++] = (char)tolower(*name);
    word[length] = ' ';
    for (int id = 0; id < FORMAT_COUNT; id++)
        if (spellings[id] && strstr(spellings[id], word))
            return &formats[id];
    return format_named(word + 1, length - 1);
}
