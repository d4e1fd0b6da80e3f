#include "run/launch.h"

#include "run/failure.h"
#include "run/reference/reference.h"
#include "support/checked.h"
#include "support/text.h"

#include <string.h>

enum { POISON = 0xFF };

// Buffers lie this far apart, so that a stray access lands in none of them.
#define BUFFER_SPACING ((uint64_t)1 << 40)

// One plane in device memory. Its rows are equally spaced; each matrix of a swizzled plane is a
// row.
typedef struct Placement {
    const Param *param;
    const Array *array;
    bool swizzled;
    int64_t rows, row_bytes, pitch;
    SimBuffer buffer;
} Placement;

typedef struct Device {
    Arena *arena;
    const Interface *interface;
    const Call *call;
    Placement *placements; // by parameter and plane number
    Vec(SimBuffer) buffers;
} Device;

static Placement *placement_of(const Device *device, const Argument *argument) {
    return &device->placements[argument->param->index * MAX_PLANES + argument->plane];
}

static int64_t alignment_needed(const Device *device, const Placement *placement) {
    int64_t alignment = 1;
    for (int i = 0; i < device->interface->arguments.count; i++) {
        const Argument *argument = &device->interface->arguments.items[i];
        if (argument->kind == ARGUMENT_STRIDE && placement_of(device, argument) == placement)
            alignment = max_i64(alignment, argument->alignment);
    }
    return alignment;
}

// Row `row` of a placement, as an array of its own.
static Array host_row(const Placement *placement, int64_t row) {
    const Array *array = placement->array;
    int rank = placement->swizzled ? 2 : array->rank > 0;
    Array part = {array->format, rank};
    memcpy(part.shape, array->shape + array->rank - rank, rank * sizeof(int64_t));
    part.data = array->data + row * array_bytes(&part);
    return part;
}

static void upload(const Placement *placement) {
    memset(placement->buffer.data, POISON, placement->buffer.size);
    for (int64_t row = 0; row < placement->rows; row++) {
        Array host = host_row(placement, row);
        uint8_t *bytes = placement->buffer.data + row * placement->pitch;
        if (placement->swizzled)
            swizzle(&host, bytes);
        else
            memcpy(bytes, host.data, (size_t)placement->row_bytes);
    }
}

static void place(Device *device, const Argument *pointer, RowLayout layout) {
    const Tensor *tensor = &device->call->tensors[pointer->param->index];
    PlaneRole role = tensor_role(tensor, pointer->plane);
    const Array *array = &tensor->arrays[role];
    Placement *placement = placement_of(device, pointer);
    *placement = (Placement){pointer->param, array, tensor->planes[role].swizzled};
    Array row = host_row(placement, 0);
    if (placement->swizzled)
        row = swizzled_outline(&row);
    placement->rows = shape_count(array->shape, array->rank - row.rank);
    placement->pitch = placement->row_bytes = array_bytes(&row);
    int64_t element_bytes = ceil_div(array->format->bits, 8);
    if (layout == ROWS_ALIGNED)
        placement->pitch = round_up(placement->pitch, alignment_needed(device, placement));
    if (layout == ROWS_OFFSET) // an odd count of elements
        placement->pitch = ((placement->pitch / element_bytes + 1) | 1) * element_bytes;
    if (placement->rows == 0 || placement->row_bytes == 0) {
        placement->rows = 0; // it has a null pointer and no buffer
        return;
    }
    uint64_t size = (uint64_t)((placement->rows - 1) * placement->pitch + placement->row_bytes);
    uint64_t address = (uint64_t)(device->buffers.count + 1) * BUFFER_SPACING;
    placement->buffer =
        (SimBuffer){pointer->name, address + (layout == ROWS_OFFSET ? element_bytes : 0),
                    array->data, size, pointer->param->is_mut};
    if (pointer->param->is_mut || placement->swizzled || placement->pitch != placement->row_bytes) {
        placement->buffer.data = arena_alloc(device->arena, size, 1);
        upload(placement);
    }
    VEC_PUSH(device->arena, &device->buffers, placement->buffer);
}

static uint64_t argument_value(const Device *device, const Argument *argument) {
    if (argument->kind == ARGUMENT_EXTENT)
        return (uint64_t)device->call->extents[argument->dimension];
    if (argument->kind == ARGUMENT_SCALAR)
        return array_code(device->call->tensors[argument->param->index].arrays, 0);
    const Placement *placement = placement_of(device, argument);
    if (argument->kind == ARGUMENT_POINTER)
        return placement->buffer.address;
    const Array *array = placement->array;
    int inner = array->rank - (placement->swizzled ? 2 : 1) - (argument->dimension + 1);
    return (uint64_t)size_mul(placement->pitch,
                              shape_count(array->shape + argument->dimension + 1, inner));
}

static SimParam *pack_arguments(const Device *device) {
    SimParam *params = ARENA_ARRAY(device->arena, SimParam, device->interface->arguments.count);
    for (int i = 0; i < device->interface->arguments.count; i++) {
        const Argument *argument = &device->interface->arguments.items[i];
        uint64_t value = argument_value(device, argument);
        size_t size = argument->kind == ARGUMENT_EXTENT ? sizeof(int32_t) : sizeof(uint64_t);
        if (argument->kind == ARGUMENT_SCALAR)
            size = (size_t)ceil_div(argument->param->type.element->bits, 8);
        params[i] = (SimParam){arena_copy(device->arena, &value, size), size};
    }
    return params;
}

static const Argument *first_misaligned(const Device *device) {
    for (int i = 0; i < device->interface->arguments.count; i++) {
        const Argument *argument = &device->interface->arguments.items[i];
        if ((argument->kind == ARGUMENT_POINTER || argument->kind == ARGUMENT_STRIDE) &&
            argument->alignment > 1 && argument_value(device, argument) % argument->alignment != 0)
            return argument;
    }
    return NULL;
}

// Few, so that small problems make a persistent block take several turns too.
enum { SIMULATED_RESIDENT_BLOCKS = 4 };

static bool launch_grid(Device *device, const SimModule *module, LaunchRecord *record,
                        const char **error) {
    Arena *arena = device->arena;
    const Launch *launch = record->launch;
    const char *kernel = device->call->kernel->name;
    record->blocks = reference_grid_size(arena, device->call, launch->grid);
    if (record->blocks == 0)
        return true;
    if (record->blocks > INT32_MAX)
        return FAIL(arena, error, "a grid of '%s' has more than the %s blocks that a launch allows",
                    kernel, format_count(arena, INT32_MAX));
    const Argument *misaligned = first_misaligned(device);
    if (misaligned && !launch->general.name)
        return FAIL(arena, error, "kernel '%s' needs '%s' to be a multiple of %d bytes", kernel,
                    misaligned->name, misaligned->alignment);
    record->entry = misaligned ? &launch->general : &launch->fast;
    if (record->entry->persistent)
        record->blocks = min_i64(record->blocks, SIMULATED_RESIDENT_BLOCKS);
    SimLaunch request = {record->entry->name,
                         {(uint32_t)record->blocks, 1, 1},
                         {(uint32_t)record->entry->threads, 1, 1},
                         (uint32_t)record->entry->shared_bytes,
                         pack_arguments(device),
                         device->interface->arguments.count,
                         device->buffers.items,
                         device->buffers.count};
    record->result = sim_launch(arena, module, &request);
    if (record->result.error)
        return FAIL(arena, error, "simulating '%s': %s", record->entry->name, record->result.error);
    return true;
}

// Copies the plane back, then lays it out afresh: any difference is a byte that was not the
// kernel's to write.
static bool download(Arena *arena, const Placement *placement, const char **error) {
    int unused_bits = (int)(-array_columns(placement->array) * placement->array->format->bits & 7);
    for (int64_t row = 0; row < placement->rows; row++) {
        Array host = host_row(placement, row);
        const uint8_t *bytes = placement->buffer.data + row * placement->pitch;
        if (placement->swizzled) {
            unswizzle(&host, bytes);
            continue;
        }
        uint8_t *last = &host.data[placement->row_bytes - 1], before = *last;
        memcpy(host.data, bytes, (size_t)placement->row_bytes);
        if (*last != before && *last >> (8 - unused_bits))
            return FAIL(arena, error, "the kernel set the unused bits that end row %lld of '%s'",
                        (long long)row, placement->buffer.name);
    }
    Placement fresh = *placement;
    fresh.buffer.data = arena_alloc(arena, fresh.buffer.size, 1);
    upload(&fresh);
    for (uint64_t at = 0; at < fresh.buffer.size; at++)
        if (fresh.buffer.data[at] != placement->buffer.data[at])
            return FAIL(arena, error, "the kernel wrote padding, at byte %llu of '%s'",
                        (unsigned long long)at, placement->buffer.name);
    return true;
}

bool launch_in_simulator(Arena *arena, const Interface *interface, const SimModule *module,
                         const Call *call, RowLayout layout, LaunchRecords *records,
                         const char **error) {
    int placement_count = call->kernel->params.count * MAX_PLANES;
    Device device = {arena, interface, call, ARENA_ARRAY(arena, Placement, placement_count)};
    for (int i = 0; i < interface->launches.count; i++)
        if (layout == ROWS_DEFAULT && !interface->launches.items[i].general.name)
            layout = ROWS_ALIGNED;
    for (int i = 0; i < interface->arguments.count; i++)
        if (interface->arguments.items[i].kind == ARGUMENT_POINTER)
            place(&device, &interface->arguments.items[i], layout);
    for (int i = 0; i < interface->launches.count; i++) {
        LaunchRecord record = {.launch = &interface->launches.items[i]};
        if (!launch_grid(&device, module, &record, error))
            return false;
        VEC_PUSH(arena, records, record);
    }
    for (const Placement *placement = device.placements;
         placement < device.placements + placement_count; placement++)
        if (placement->buffer.writable && !download(arena, placement, error))
            return false;
    return true;
}
