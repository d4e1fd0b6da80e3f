// The launcher's tables, from one kernel of a manifest. Whatever launches or writes a header gets
// them here, so all of those also try the manifest.
#pragma once

#include "runtime/load.h"
#include "support/arena.h"

#include <jansson.h>

// The targets have no code yet. A kernel without any gets one, uncounted, that serves to check its
// preconditions. Returns NULL if the kernel lacks a field or names what it lacks.
tsr_signature *signature_read(Arena *arena, const json_t *kernel);

static inline int signature_value_count(const tsr_signature *signature) {
    return signature->input_count + TSR_HIDDEN_INPUTS + signature->result_count +
           signature->constant_count;
}

static inline int signature_view_count(const tsr_signature *signature) {
    return signature->plane_count + signature->most_scratch;
}

static inline int signature_parameter_count(const tsr_signature *signature) {
    return signature->argument_count + signature->most_hidden + signature->most_maps;
}

// As the manifest spells them, such as "$sms".
extern const char *const hidden_input_names[TSR_HIDDEN_INPUTS];

// A copy whose only target is its last, with this code and under the name that the code gives.
const tsr_signature *signature_with_code(Arena *arena, const tsr_signature *signature,
                                         const char *ptx);
// The first release that reads tensorc's PTX, such as "12.0". NULL for other PTX.
const char *ptx_oldest_cuda(Arena *arena, const char *ptx);

// As the manifest spells it, such as "add".
const char *operation_name(tsr_operation operation);
