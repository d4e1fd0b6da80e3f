// The simulator parses and decodes a module.
#include "fuzz.h"

#include "sim/sim.h"

#include <string.h>

void fuzz_one(Arena *arena, const char *input, size_t size) {
    const char *error = NULL;
    // A copy without the NUL, which sim_load() is not promised.
    const SimModule *module =
        sim_load(arena, "in.ptx", arena_copy(arena, input, size), size, &error);
    REQUIRE(module ? sim_target(module) != NULL : strstr(error, "in.ptx") != NULL);
}
