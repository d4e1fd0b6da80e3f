// The fmt command.
#include "cli/cli.h"

Status command_fmt(Request *request) {
    return fault("`tensorc %s` is not written yet", request->command->name);
}
