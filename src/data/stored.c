#include "data/stored.h"

#include "data/number.h"
#include "support/checked.h"
#include "support/parallel.h"

#include <assert.h>
#include <string.h>

enum { SWIZZLE_ROWS = 128, SWIZZLE_COLUMNS = 4, TILE = 64, ENTRY_COST = 16 };

static int64_t matrix_rows(const Array *plain) {
    assert(plain->rank >= 2 && plain->rank <= ARRAY_MAX_RANK);
    return plain->shape[plain->rank - 2];
}

static int64_t same_index(const Array *plain, int64_t index) {
    (void)plain;
    return index;
}

// Tiles of 128 rows by 4 columns follow each other in row-major order. Within one, the entries of
// rows r, r + 32, r + 64 and r + 96 lie together.
static int64_t swizzled_index(const Array *plain, int64_t index) {
    int64_t rows = matrix_rows(plain), columns = array_columns(plain);
    int64_t column = index % columns, row = index / columns % rows, batch = index / columns / rows;
    int64_t tile_row = batch * ceil_div(rows, SWIZZLE_ROWS) + row / SWIZZLE_ROWS;
    int64_t tile = tile_row * ceil_div(columns, SWIZZLE_COLUMNS) + column / SWIZZLE_COLUMNS;
    return tile * SWIZZLE_ROWS * SWIZZLE_COLUMNS + row % 32 * 16 + row % SWIZZLE_ROWS / 32 * 4 +
           column % SWIZZLE_COLUMNS;
}

static int64_t unswizzled_index(const Array *plain, int64_t stored) {
    int64_t rows = matrix_rows(plain), columns = array_columns(plain);
    int64_t across = ceil_div(columns, SWIZZLE_COLUMNS), down = ceil_div(rows, SWIZZLE_ROWS);
    int64_t tile = stored / (SWIZZLE_ROWS * SWIZZLE_COLUMNS),
            at = stored % (SWIZZLE_ROWS * SWIZZLE_COLUMNS);
    int64_t row = tile / across % down * SWIZZLE_ROWS + at % 16 / 4 * 32 + at / 16;
    int64_t column = tile % across * SWIZZLE_COLUMNS + at % SWIZZLE_COLUMNS;
    return row < rows && column < columns ? (tile / across / down * rows + row) * columns + column
                                          : -1;
}

static int64_t across_diagonal(int64_t index, int64_t rows, int64_t columns) {
    int64_t within = index % (rows * columns);
    return index - within + within % columns * rows + within / columns;
}

static int64_t transposed_index(const Array *plain, int64_t index) {
    return across_diagonal(index, matrix_rows(plain), array_columns(plain));
}

static int64_t untransposed_index(const Array *plain, int64_t stored) {
    return across_diagonal(stored, array_columns(plain), matrix_rows(plain));
}

// Rows are whole runs, so a run's place in the array does not matter.
static int64_t interleaved_index(const Array *plain, int64_t index) {
    (void)plain;
    int64_t within = index % INTERLEAVED_RUN;
    return index - within + within / 2 + within % 2 * (INTERLEAVED_RUN / 2);
}

static int64_t uninterleaved_index(const Array *plain, int64_t stored) {
    (void)plain;
    int64_t within = stored % INTERLEAVED_RUN, half = INTERLEAVED_RUN / 2;
    return stored - within + within % half * 2 + within / half;
}

static const struct {
    int64_t (*store)(const Array *plain, int64_t index);
    int64_t (*find)(const Array *plain, int64_t stored);
} layouts[] = {
    [PLANE_PLAIN] = {same_index, same_index},
    [PLANE_SWIZZLED] = {swizzled_index, unswizzled_index},
    [PLANE_TRANSPOSED] = {transposed_index, untransposed_index},
    [PLANE_INTERLEAVED] = {interleaved_index, uninterleaved_index},
};

Array stored_outline(PlaneLayout layout, const Array *plain) {
    Array stored = *plain;
    int last = plain->rank - 1;
    stored.data = NULL;
    if (layout == PLANE_SWIZZLED) {
        stored.shape[last] = round_up(plain->shape[last], SWIZZLE_COLUMNS);
        stored.shape[last - 1] = round_up(plain->shape[last - 1], SWIZZLE_ROWS);
    } else if (layout == PLANE_TRANSPOSED) {
        stored.shape[last] = plain->shape[last - 1];
        stored.shape[last - 1] = plain->shape[last];
    }
    return stored;
}

int64_t stored_index(PlaneLayout layout, const Array *plain, int64_t index) {
    return layouts[layout].store(plain, index);
}

int64_t index_of_stored(PlaneLayout layout, const Array *plain, int64_t stored) {
    return layouts[layout].find(plain, stored);
}

// Fills `to` from `from`. Either is the plain array, and the other is as it is stored.
typedef struct Move {
    PlaneLayout layout;
    Array from, to;
    bool restores;
} Move;

static void move_entries(void *context, int64_t begin, int64_t end) {
    const Move *move = context;
    const Array *plain = move->restores ? &move->to : &move->from;
    for (int64_t i = begin; i < end; i++) {
        int64_t stored = stored_index(move->layout, plain, i);
        array_set_code(&move->to, move->restores ? i : stored,
                       array_code(&move->from, move->restores ? stored : i));
    }
}

static inline uint32_t swap_bits(uint32_t word, uint32_t mask, int distance) {
    uint32_t differing = (word >> distance ^ word) & mask;
    return word ^ differing ^ differing << distance;
}

// The middle nibbles of each half change places, and so do the middle bytes.
static void interleave_words(void *context, int64_t begin, int64_t end) {
    const Move *move = context;
    const uint8_t *restrict from = move->from.data;
    uint8_t *restrict to = move->to.data;
    uint32_t before = move->restores ? 0xff00 : 0, after = 0xff00 ^ before;
#pragma omp simd
    for (int64_t i = begin; i < end; i++) {
        uint32_t word;
        memcpy(&word, from + i * sizeof word, sizeof word);
        word = swap_bits(swap_bits(swap_bits(word, before, 8), 0xf000f0, 4), after, 8);
        memcpy(to + i * sizeof word, &word, sizeof word);
    }
}

// Of one matrix. A tile at a time, so that both sides stay in the cache.
static inline __attribute__((always_inline)) void transpose_band(const Array *from, const Array *to,
                                                                 int64_t first, int bits) {
    int64_t rows = from->shape[0], last = min_i64(first + TILE, from->shape[1]);
    int64_t from_bytes = array_row_bytes(from), to_bytes = array_row_bytes(to);
    for (int64_t top = 0; top < rows; top += TILE) {
        int64_t bottom = min_i64(top + TILE, rows);
        for (int64_t column = first; column < last; column++) {
            uint8_t *restrict line = to->data + column * to_bytes;
            const uint8_t *restrict entry = from->data + top * from_bytes;
            for (int64_t row = top; row < bottom; row++, entry += from_bytes)
                if (bits % 8 == 0)
                    memcpy(line + row * (bits / 8), entry + column * (bits / 8), bits / 8);
                else
                    code_write(line, row, bits, code_read(entry, column, bits));
        }
    }
}

// Eight words of eight nibbles, by swapping ever smaller corners.
static inline void transpose_nibbles(uint32_t words[8]) {
    static const uint32_t masks[] = {[1] = 0x0f0f0f0f, [2] = 0x00ff00ff, [4] = 0x0000ffff};
#pragma GCC unroll 3
    for (int apart = 4; apart > 0; apart /= 2)
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            if (!(i & apart)) {
                uint32_t differing = (words[i] >> 4 * apart ^ words[i + apart]) & masks[apart];
                words[i] ^= differing << 4 * apart;
                words[i + apart] ^= differing;
            }
}

static void transpose_nibble_band(const Array *from, const Array *to, int64_t first) {
    int64_t rows = from->shape[0], columns = from->shape[1];
    for (int64_t row = 0; row < rows; row += 8)
        for (int64_t column = first; column < min_i64(first + TILE, columns); column += 8) {
            uint32_t words[8];
            for (int i = 0; i < 8; i++)
                memcpy(&words[i], from->data + ((row + i) * columns + column) / 2, sizeof *words);
            transpose_nibbles(words);
            for (int i = 0; i < 8; i++)
                memcpy(to->data + ((column + i) * rows + row) / 2, &words[i], sizeof *words);
        }
}

static Array matrix_of(const Array *stack, int64_t index) {
    Array matrix = {stack->format, 2, {matrix_rows(stack), array_columns(stack)}};
    matrix.data = stack->data + index * array_bytes(&matrix);
    return matrix;
}

// A band is TILE columns of one matrix.
static void transpose_bands(void *context, int64_t begin, int64_t end) {
    const Move *move = context;
    int64_t across = ceil_div(array_columns(&move->from), TILE);
    for (int64_t band = begin; band < end; band++) {
        Array from = matrix_of(&move->from, band / across),
              to = matrix_of(&move->to, band / across);
        int64_t first = band % across * TILE;
        int bits = from.format->bits;
        if (bits == 4 && (from.shape[0] | from.shape[1]) % 8 == 0)
            transpose_nibble_band(&from, &to, first);
        else if (bits == 32)
            transpose_band(&from, &to, first, 32);
        else if (bits == 16)
            transpose_band(&from, &to, first, 16);
        else if (bits == 8)
            transpose_band(&from, &to, first, 8);
        else
            transpose_band(&from, &to, first, bits);
    }
}

static void move_array(Move move) {
    const Array *from = &move.from;
    int64_t count = array_count(move.restores ? &move.to : from);
    if (count == 0)
        return;
    if (move.layout == PLANE_TRANSPOSED)
        parallel_for(shape_count(from->shape, from->rank - 2) * ceil_div(array_columns(from), TILE),
                     TILE * matrix_rows(from), transpose_bands, &move);
    else if (move.layout == PLANE_INTERLEAVED)
        parallel_for(count / INTERLEAVED_RUN, sizeof(uint32_t), interleave_words, &move);
    else if (move.layout == PLANE_SWIZZLED)
        parallel_for(count, ENTRY_COST, move_entries, &move);
    else if (move.to.data != from->data)
        memcpy(move.to.data, from->data, (size_t)array_bytes(from));
}

Array stored_array(Arena *arena, PlaneLayout layout, const Array *plain, int padding) {
    if (layout == PLANE_PLAIN)
        return *plain;
    Array stored = stored_outline(layout, plain);
    stored = array_new(arena, stored.format, stored.rank, stored.shape);
    if (layout == PLANE_SWIZZLED)
        memset(stored.data, padding, (size_t)array_bytes(&stored));
    move_array((Move){layout, *plain, stored});
    return stored;
}

void restore_array(PlaneLayout layout, const Array *plain, uint8_t *bytes) {
    Array stored = stored_outline(layout, plain);
    stored.data = bytes;
    move_array((Move){layout, stored, *plain, .restores = true});
}
