// iconv is not used because it loads its converters at run time, and small containers lack them.
#include "syntax/encoding.h"

#include "support/file.h"
#include "syntax/source.h"

enum { BYTE_ORDER_MARK = 0xFEFF, REPLACEMENT = 0xFFFD, LAST_CODE_POINT = 0x10FFFF };
enum { HIGH_SURROGATE = 0xD800, LOW_SURROGATE = 0xDC00, SURROGATE_BITS = 10, PAIRED = 0x10000 };

static int shift_of_byte(Encoding encoding, int i) {
    return 8 * (encoding.is_big_endian ? encoding.unit - 1 - i : i);
}

static uint32_t unit_at(const char *bytes, Encoding encoding) {
    uint32_t unit = 0;
    for (int i = 0; i < encoding.unit; i++)
        unit |= (uint32_t)(uint8_t)bytes[i] << shift_of_byte(encoding, i);
    return unit;
}

Encoding encoding_of(const char *bytes, size_t length) {
    static const Encoding wide[] = {{4, false}, {4, true}, {2, false}, {2, true}};
    for (size_t i = 0; i < COUNT_OF(wide); i++) {
        bool is_whole = length > 0 && length % (size_t)wide[i].unit == 0;
        uint32_t first = is_whole ? unit_at(bytes, wide[i]) : 0;
        if (first == BYTE_ORDER_MARK || (first >= '\t' && first <= '~'))
            return wide[i];
    }
    return (Encoding){1};
}

static bool is_surrogate(uint32_t unit, uint32_t kind) {
    return unit >> SURROGATE_BITS == kind >> SURROGATE_BITS;
}

static void append_utf8(Text *text, uint32_t c) {
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    if (c > LAST_CODE_POINT || is_surrogate(c, HIGH_SURROGATE) || is_surrogate(c, LOW_SURROGATE))
        c = REPLACEMENT;
    int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    char bytes[4] = {(char)(leads[more] | c >> 6 * more)};
    for (int i = 1; i <= more; i++)
        bytes[i] = (char)(0x80 | (c >> 6 * (more - i) & 0x3F));
    text_append(text, bytes, (size_t)more + 1);
}

Text encoding_to_utf8(Arena *arena, const char *bytes, size_t length) {
    Encoding encoding = encoding_of(bytes, length);
    if (encoding.unit == 1)
        return (Text){arena, (char *)bytes, length}; // with no capacity, it is copied to grow
    Text text = {arena};
    for (size_t at = 0; at < length; at += (size_t)encoding.unit) {
        uint32_t c = unit_at(bytes + at, encoding);
        uint32_t next =
            encoding.unit == 2 && at + 2 < length ? unit_at(bytes + at + 2, encoding) : 0;
        if (is_surrogate(c, HIGH_SURROGATE) && is_surrogate(next, LOW_SURROGATE)) {
            c = PAIRED + ((c - HIGH_SURROGATE) << SURROGATE_BITS) + (next - LOW_SURROGATE);
            at += 2;
        }
        append_utf8(&text, c);
    }
    return text;
}

static void append_unit(Text *text, uint32_t unit, Encoding encoding) {
    for (int i = 0; i < encoding.unit; i++)
        text_append(text, &(char){(char)(unit >> shift_of_byte(encoding, i))}, 1);
}

Text encoding_from_utf8(const Text *text, Encoding encoding) {
    if (encoding.unit == 1)
        return *text;
    Text wide = {text->arena};
    for (size_t at = 0; at < text->length;) {
        uint32_t c;
        int length = utf8_decode(text->data + at, &c);
        at += length ? (size_t)length : 1;
        if (c >= PAIRED && encoding.unit == 2) {
            append_unit(&wide, HIGH_SURROGATE + ((c - PAIRED) >> SURROGATE_BITS), encoding);
            c = LOW_SURROGATE + c % (1 << SURROGATE_BITS);
        }
        append_unit(&wide, length ? c : REPLACEMENT, encoding);
    }
    return wide;
}

const char *file_read_text(Arena *arena, const char *path, size_t limit, size_t *length,
                           const char **error) {
    const char *bytes = file_read(arena, path, limit, length, error);
    if (!bytes)
        return NULL;
    Text text = encoding_to_utf8(arena, bytes, *length);
    *length = text.length;
    return text_string(&text);
}
