// What the printers share.
#pragma once

#include "ir/operations.h"
#include "ir/print.h"

typedef struct Printer {
    Text *out;
    int depth;
    size_t line_start;
    const Source *source;    // lines of other files are given with the file's name
    const char **names;      // by the id of an operation or a node
    Vec(const char *) given; // the source's names, once for each value that has taken one
    int numbered;
    const Interface *interface;
    int *uses;            // by node id
    const Loop *unmasked; // the loop whose unmasked step this is, or NULL
} Printer;

// Writes what one placeholder of a row's syntax stands for.
typedef void Filler(Printer *printer, const void *subject, char placeholder);

// With `is_operand`, infix syntax goes in parentheses.
void print_syntax(Printer *printer, const char *syntax, bool is_operand, Filler *fill,
                  const void *subject);
bool syntax_is_infix(const char *syntax);
// "sum", "max" and so on.
const char *reduction_name(int math);
// Of an atomic operation, such as `+=` or `max=`.
const char *update_name(Arena *arena, Math math);

void begin_line(Printer *printer);
// `type` may be NULL.
void end_line(Printer *printer, const char *type, Span span);
// `%name` if the source has one, and else a number. Values that share a name are told apart.
const char *value_name(Printer *printer, int id, const char *name);
const char *axis_name(Arena *arena, const Axis *axis);
void print_constant(Printer *printer, const Format *format, double real, int64_t integer);
void print_quoted(Printer *printer, const char *text);
// ` by 128`, after the range of a window that has an axis.
void print_window_length(Printer *printer, const Window *window);

// print_schedule.c
const char *role_name(WarpRole role);

// print_graph.c
Printer graph_printer(const Interface *interface, const GridPlan *grid, const Nodes *nodes,
                      Text *out);
// Whether its users spell it out, so that it needs no line.
bool node_is_inline(const Printer *printer, const Node *node);
// Its name, or itself if it is inline.
void print_use(Printer *printer, const Node *node, bool is_operand);
void print_node(Printer *printer, const Node *node);
// One placeholder of VALUE_OP's, for a node.
void fill_node(Printer *printer, const void *subject, char placeholder);
// `f32[m 128, n 256]`, or NULL if it yields nothing.
const char *node_type(Arena *arena, const Node *node);
// `@name`, which tells it from the tensor that it holds a part of.
const char *buffer_name(Arena *arena, const Buffer *buffer);
const char *variable_name(Arena *arena, const Register *variable);
