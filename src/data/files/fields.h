// Arrays whose entries are fields of other arrays' bytes. Leading dimensions are kept, so each
// function serves a stack of matrices as it does one.
#pragma once

#include "data/array.h"
#include "data/files/wanted.h"

// The narrowest integer format of that kind with at least `bits`, which are 1 to 8.
const Format *integer_format(FormatKind kind, int bits);

// The narrowest that holds those integers, and that a plane of zero points may have.
const Format *zero_format_for(const Format *format);

// How many whole fields a row has.
int64_t fields_in_row(const Array *array, int bits);

// The first `count` fields of each row, which has that many: field i starts at bit i * bits. A
// signed format extends their sign. The result may share the data.
Array fields_of_rows(Arena *arena, const Array *array, const Format *format, int bits,
                     int64_t count);

// With the last two dimensions swapped.
Array array_transposed(Arena *arena, const Array *array);

// Of nibbles, whose words each hold the columns 0 2 4 6 1 3 5 7, as AWQ's do.
Array array_uninterleaved(Arena *arena, const Array *array);

bool array_is_all(const Array *array, double value);

// Array libraries lack the narrow formats, so they keep those as uint8, and bf16 as uint16. Makes
// such an array one of the wanted format, and leaves any other as it is.
bool array_decode_bytes(Arena *arena, Array *array, Wanted wanted, const char **error);
