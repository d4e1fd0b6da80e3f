// The lsp command.
#include "cli/cli.h"

Status command_lsp(Request *request) {
    return fault("`tensorc %s` is not written yet", request->command->name);
}
