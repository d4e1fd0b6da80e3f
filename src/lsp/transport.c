// Reading skips whatever is not a Content-Length header, so it finds its place again after noise.
#include "lsp/transport.h"

#include "support/text.h"
#include "syntax/source.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_MESSAGE_BYTES = 64 << 20, HEADER_TAIL_BYTES = 128 };

static bool fill(Transport *transport) {
    while (transport->start == transport->end && !transport->is_closed) {
        ssize_t got = read(transport->input, transport->buffer, sizeof(transport->buffer));
        transport->start = 0;
        transport->end = got > 0 ? got : 0;
        if (got < 0 && errno == EAGAIN)
            poll(&(struct pollfd){transport->input, POLLIN}, 1, -1);
        else if (got == 0 || (got < 0 && errno != EINTR))
            transport->is_closed = true;
    }
    return !transport->is_closed;
}

// Keeps only the end of a long line, which is where a header would be after noise.
static bool read_line(Transport *transport, char line[2 * HEADER_TAIL_BYTES + 1]) {
    int length = 0;
    while (fill(transport)) {
        char c = transport->buffer[transport->start++];
        if (c == '\n') {
            line[length] = '\0';
            return true;
        }
        if (length == 2 * HEADER_TAIL_BYTES) {
            length = HEADER_TAIL_BYTES;
            memcpy(line, line + length, length);
        }
        if (c != '\r' && c != '\0')
            line[length++] = c;
    }
    return false;
}

// The length that the next headers state, or -1 at the end of the input.
static long long read_headers(Transport *transport) {
    static const char name[] = "Content-Length:";
    char line[2 * HEADER_TAIL_BYTES + 1];
    long long length = -1;
    while (read_line(transport, line)) {
        if (!line[0] && length >= 0)
            return length;
        const char *header = strcasestr(line, name);
        if (!header)
            continue;
        char *end;
        length = strtoll(header + strlen(name), &end, 10);
        if (end == header + strlen(name))
            length = -1;
    }
    return -1;
}

static bool read_body(Transport *transport, char *body, size_t length) {
    while (length > 0 && fill(transport)) {
        size_t ready = transport->end - transport->start, count = ready < length ? ready : length;
        memcpy(body, transport->buffer + transport->start, count);
        transport->start += count;
        body += count;
        length -= count;
    }
    return length == 0;
}

static void append_utf8(Text *out, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        uint32_t c;
        int bytes = utf8_decode(text + at, &c);
        text_append(out, bytes ? text + at : "\xEF\xBF\xBD", bytes ? bytes : 3);
        at += bytes ? bytes : 1;
    }
}

json_t *json_of_text(Arena *arena, const char *text) {
    json_t *string = json_string(text);
    if (string)
        return string;
    Text repaired = {arena};
    append_utf8(&repaired, text, strlen(text));
    return json_string(text_string(&repaired));
}

// Whether the text starts with `\uD` and one of `digits`.
static bool is_surrogate(const char *text, const char *digits) {
    return strncasecmp(text, "\\ud", 3) == 0 && text[3] && strchr(digits, text[3]) && text[4] &&
           text[5];
}

// Editors send what their buffers hold, which may be Latin-1 or half of a surrogate pair. To refuse
// such a change would leave the two sides with different texts.
static Text repaired_body(Arena *arena, const char *body, size_t length) {
    Text text = {arena};
    append_utf8(&text, body, length);
    for (size_t at = 0; at < text.length; at++) {
        char *next = text.data + at;
        if (is_surrogate(next, "89abAB") && is_surrogate(next + 6, "cdefCDEF"))
            at += 6;
        else if (is_surrogate(next, "89abcdefABCDEF"))
            next[2] = next[3] = next[4] = 'f', next[5] = 'd';
        at += next[0] == '\\';
    }
    return text;
}

json_t *transport_read(Transport *transport, Arena *arena, const char **error) {
    *error = NULL;
    long long length = read_headers(transport);
    // The length itself may be the mistake, so its body is not waited for.
    if (length > MAX_MESSAGE_BYTES)
        *error = arena_printf(arena, "a message holds at most %s",
                              format_bytes(arena, MAX_MESSAGE_BYTES));
    if (length < 0 || *error)
        return NULL;
    char *body = arena_alloc(arena, length + 1, 1);
    if (!read_body(transport, body, length))
        return NULL;
    json_error_t failure;
    json_t *message = json_loadb(body, length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &failure);
    if (!message) {
        Text text = repaired_body(arena, body, length);
        message =
            json_loadb(text_string(&text), text.length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &failure);
    }
    if (!message)
        *error = arena_printf(arena, "the message is not JSON: %s", failure.text);
    return message;
}

bool transport_is_busy(const Transport *transport) {
    return transport->start < transport->end ||
           poll(&(struct pollfd){transport->input, POLLIN}, 1, 0) > 0;
}

static int append_piece(const char *piece, size_t length, void *text) {
    text_append(text, piece, length);
    return 0;
}

void transport_write(Transport *transport, Arena *arena, json_t *message) {
    Text body = {arena}, whole = {arena};
    json_dump_callback(message, append_piece, &body, JSON_COMPACT);
    json_decref(message);
    text_printf(&whole, "Content-Length: %zu\r\n\r\n", body.length);
    text_append(&whole, body.data, body.length);
    for (size_t sent = 0; sent < whole.length && !transport->is_closed;) {
        ssize_t count = write(transport->output, whole.data + sent, whole.length - sent);
        if (count >= 0)
            sent += count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){transport->output, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            transport->is_closed = true;
    }
}
