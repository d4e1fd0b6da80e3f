// Runs a harness on the files that are named, as libFuzzer would, with any compiler.
#include "fuzz.h"

#include "support/file.h"

#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        Arena arena = {0};
        size_t size;
        const char *error, *input = file_read(&arena, argv[i], 1 << 24, &size, &error);
        REQUIRE(input);
        fprintf(stderr, "Running: %s\n", argv[i]);
        LLVMFuzzerTestOneInput((const uint8_t *)input, size);
        arena_free(&arena);
    }
    return 0;
}
