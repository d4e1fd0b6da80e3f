// An input is all that a client sends, and every reply must be framed JSON. Mutation seldom keeps a
// Content-Length true, so in an input that starts with '{' each line is given one.
#include "fuzz.h"

#include "lsp/lsp.h"
#include "support/file.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static Text framed(Arena *arena, const char *input, size_t size) {
    Text stream = {arena};
    if (input[0] != '{') {
        text_append(&stream, input, size);
        return stream;
    }
    for (size_t at = 0, length; at < size; at += length + 1) {
        length = strcspn(input + at, "\n");
        text_printf(&stream, "Content-Length: %zu\r\n\r\n%.*s", length, (int)length, input + at);
    }
    return stream;
}

static void check_replies(const char *replies, size_t size) {
    static const char HEADER[] = "Content-Length: ";
    for (const char *at = replies; at < replies + size;) {
        REQUIRE(strncmp(at, HEADER, strlen(HEADER)) == 0);
        char *end;
        size_t length = strtoul(at + strlen(HEADER), &end, 10);
        REQUIRE(strncmp(end, "\r\n\r\n", 4) == 0 && length <= (size_t)(replies + size - end - 4));
        json_t *reply = json_loadb(end + 4, length, JSON_ALLOW_NUL, NULL);
        REQUIRE(json_object_get(reply, "jsonrpc"));
        json_decref(reply);
        at = end + 4 + length;
    }
}

void fuzz_one(Arena *arena, const char *input, size_t size) {
    Text stream = framed(arena, input, size);
    const char *sent = scratch_file(arena, "sent", text_string(&stream), stream.length);
    const char *received = scratch_file(arena, "received", "", 0), *error;
    LspOptions options = {open(sent, O_RDONLY | O_CLOEXEC), open(received, O_WRONLY | O_CLOEXEC),
                          .version = "0"};
    REQUIRE(options.input >= 0 && options.output >= 0);
    lsp_serve(&options);
    close(options.input);
    close(options.output);
    const char *replies = file_read(arena, received, 1 << 30, &size, &error);
    REQUIRE(replies);
    check_replies(replies, size);
}
