// Changing bytes rarely gets past a parser. So most mutations change whole words and lines, which
// takes an input on to the checks behind it.
#include "fuzz.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed);
// NOLINTEND(readability-identifier-naming)

// clang-format off
static const char *const numbers[] = {
    "0", "1", "2", "3", "4", "5", "7", "8", "16", "24", "32", "33", "48", "64", "96", "128", "255",
    "256", "512", "1024", "4096", "65536", "-1", "1073741824", "2147483647", "2147483648",
    "4294967296", "4611686018427387904", "9223372036854775807", "18446744073709551616",
};
// clang-format on

typedef struct Piece {
    size_t start, length;
} Piece;

static bool is_in_word(uint8_t c) {
    return isalnum(c) || c == '_';
}

static bool is_in_line(uint8_t c) {
    return c != '\n';
}

// The run of such bytes at or after a random place.
static Piece pick(const uint8_t *data, size_t size, bool (*belongs)(uint8_t), unsigned *seed) {
    size_t start = (size_t)rand_r(seed) % size;
    while (start < size && !belongs(data[start]))
        start++;
    size_t end = start;
    while (start > 0 && belongs(data[start - 1]))
        start--;
    while (end < size && belongs(data[end]))
        end++;
    return (Piece){start, end - start};
}

static size_t replace(uint8_t *data, size_t size, size_t limit, Piece old, const void *text,
                      size_t length) {
    uint8_t copy[256];
    if (length > sizeof(copy) || size - old.length + length > limit)
        return LLVMFuzzerMutate(data, size, limit);
    memcpy(copy, text, length);
    memmove(data + old.start + length, data + old.start + old.length,
            size - old.start - old.length);
    memcpy(data + old.start, copy, length);
    return size - old.length + length;
}

// NOLINTNEXTLINE(readability-identifier-naming)
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed) {
    int choice = rand_r(&seed) % 8;
    if (size == 0 || choice < 3)
        return LLVMFuzzerMutate(data, size, limit);
    bool (*belongs)(uint8_t) = choice == 3 ? is_in_line : is_in_word;
    Piece old = pick(data, size, belongs, &seed), other = pick(data, size, belongs, &seed);
    for (int tries = 0; choice > 5 && tries < 20 && !(old.length && isdigit(data[old.start]));
         tries++)
        old = pick(data, size, belongs, &seed);
    if (belongs == is_in_line || !old.length || !isdigit(data[old.start]))
        return replace(data, size, limit, old, data + other.start, other.length);
    const char *number = numbers[(size_t)rand_r(&seed) % COUNT_OF(numbers)];
    return replace(data, size, limit, old, number, strlen(number));
}
