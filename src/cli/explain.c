// The explain command.
#include "cli/cli.h"

#include "plan/explain.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

static bool looks_like_code(const char *word) {
    return isalpha((unsigned char)word[0]) && word[1] &&
           word[1 + strspn(word + 1, "0123456789")] == '\0' && access(word, F_OK) != 0;
}

static Status explain_code(const Request *request) {
    char *code = arena_printf(request->arena, "%s", request->file);
    code[0] = (char)toupper((unsigned char)code[0]);
    const char *page = diag_page(request->arena, code);
    if (!page)
        return misuse(request, "no diagnostic has the code %s", code);
    if (request->format == FORMAT_JSON)
        return misuse(request, "a code's page is text only");
    Text text = {request->arena};
    text_printf(&text, "%s", page);
    return deliver("-", &text);
}

Status command_explain(Request *request) {
    if (looks_like_code(request->file))
        return explain_code(request);
    Compilation compilation;
    Status status = compile(request, true, &compilation);
    if (status != STATUS_SUCCESS)
        return status;
    Text text = {request->arena};
    (request->format == FORMAT_JSON ? explain_json : explain_text)(
        compilation.program, compilation.plans.items, compilation.plans.count, &text);
    return deliver("-", &text);
}
