// The page: a section for each kernel, and a card for each figure of each of its launches.
#include "report/report.h"

#include "plan/schedule/schedule.h"
#include "report/explain.h"
#include "report/figure.h"

static const struct {
    const char *name, *text;
} style[] = {
#include "style.inc"
};

// A figure that draws nothing gets no card.
static const struct {
    const char *classes, *title;
    void (*draw)(const Sheet *sheet);
} cards[] = {
    {"timeline wide", "Schedule", draw_timeline},
    {"shared wide", "Shared memory", draw_shared_memory},
    {"tensor wide", "Tensor memory", draw_tensor_memory},
    {"paths wide", "From global memory to the instruction", draw_paths},
    {"lanes wide", "Which lane holds which element", draw_lanes},
    {"occupancy", "Occupancy", draw_occupancy},
    {"model", "Roofline", draw_roofline},
};

static void write_tensors(const json_t *tensors, Text *out) {
    Arena *arena = out->arena;
    text_printf(out, "<div class='scroll'><table class='tensors'>\n");
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *tensor = json_array_get(tensors, i);
        const json_t *planes = json_object_get(tensor, "planes");
        text_printf(out, "<tr><th>%s</th><td><code>%s</code></td><td>",
                    text_at(arena, tensor, "name"), text_at(arena, tensor, "type"));
        bool is_known = json_is_integer(json_object_get(tensor, "bytes"));
        size_t count = is_known && json_array_size(planes) > 1 ? json_array_size(planes) : 0;
        text_printf(out, "%s", is_known ? format_bytes(arena, number_at(tensor, "bytes")) : "");
        for (size_t p = 0; p < count; p++)
            text_printf(out, "%s %s of %s", p ? " +" : " =",
                        format_bytes(arena, number_at(json_array_get(planes, p), "bytes")),
                        text_at(arena, json_array_get(planes, p), "name"));
        text_printf(out, "</td></tr>\n");
    }
    text_printf(out, "</table></div>\n");
}

static void write_windows(const json_t *windows, const char *keyword, Text *out) {
    for (size_t i = 0; i < json_array_size(windows); i++) {
        const json_t *window = json_array_get(windows, i);
        int stages = (int)number_at(window, "stages");
        text_printf(out, "<li>%s <b>%s</b> by %d", keyword, text_at(out->arena, window, "name"),
                    (int)number_at(window, "length"));
        text_printf(out, stages > 1 ? ", %d stages</li>" : "</li>", stages);
    }
}

static void write_launch_header(const Sheet *sheet) {
    Text *out = sheet->out;
    const Entry *entry = sheet->entry;
    int warps = sheet->grid->threads / WARP_SIZE;
    text_printf(out, "<ul class='facts'><li class='entry'>%s</li>",
                escape_html(sheet->arena, entry->name));
    write_windows(json_object_get(sheet->launch, "grid"), "grid", out);
    write_windows(json_object_get(sheet->launch, "loops"), "for", out);
    text_printf(out, "<li>%d computing warp%s</li>", warps, plural(warps));
    if (entry->threads > warps * WARP_SIZE)
        text_printf(out, "<li>%d threads with the producer warps</li>", entry->threads);
    if (entry->cluster > 1)
        text_printf(out, "<li>clusters of %d%s</li>", entry->cluster,
                    sheet->grid->paired ? ", which share each instruction" : "");
    text_printf(out, "%s</ul>\n", entry->persistent ? "<li>persistent</li>" : "");
    if (sheet->grid->no_tma)
        text_printf(out, "<p class='note'>Without TMA: %s</p>\n",
                    escape_html(sheet->arena, sheet->grid->no_tma));
}

static void write_launch(const Sheet *sheet) {
    text_printf(sheet->out, "<article>\n");
    write_launch_header(sheet);
    text_printf(sheet->out, "<div class='cards'>\n");
    for (size_t i = 0; i < COUNT_OF(cards); i++) {
        Text contents = {sheet->arena};
        Sheet card = *sheet;
        card.out = &contents;
        cards[i].draw(&card);
        if (contents.length > 0)
            text_printf(sheet->out, "<div class='card %s'><h3>%s</h3>\n%s</div>\n",
                        cards[i].classes, cards[i].title, text_string(&contents));
    }
    text_printf(sheet->out, "</div></article>\n");
}

static void write_kernel(const Plan *plan, const json_t *kernel, const char *ptxas_log, Text *out) {
    Arena *arena = out->arena;
    const char *name = text_at(arena, kernel, "name");
    const char *partition = text_at(arena, kernel, "partition");
    text_printf(out, "<section id='%s'><h2><span>kernel</span> %s</h2>\n", name, name);
    write_tensors(json_object_get(kernel, "tensors"), out);
    if (*partition)
        text_printf(out,
                    "<details><summary>With its grid written out</summary><pre>%s</pre>"
                    "</details>\n",
                    partition);
    for (int i = 0; i < plan->fast.count; i++)
        write_launch(&(Sheet){arena, out, plan->program, gpu_model(plan->program->target),
                              ptxas_log, &plan->interface.launches.items[i].fast,
                              plan->fast.items[i], fast_schedule(plan, i),
                              json_array_get(json_object_get(kernel, "launches"), i)});
    text_printf(out, "</section>\n");
}

static void write_head(const Program *program, const json_t *kernels, Text *out) {
    const char *file = escape_html(out->arena, program->sources.items[0]->path);
    const char *target = program->target->name;
    text_printf(out,
                "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'/>\n"
                "<meta name='viewport' content='width=device-width, initial-scale=1'/>\n"
                "<meta name='generator' content='tensorc %s'/>\n"
                "<meta http-equiv='Content-Security-Policy' "
                "content=\"default-src 'none'; style-src 'unsafe-inline'\"/>\n"
                "<title>%s on %s</title>\n<style>\n%s",
                TENSORC_VERSION, file, target, style[0].text);
    write_lane_style(out);
    text_printf(out, "</style></head>\n<body><header><h1>%s <span>on %s</span></h1><nav>", file,
                target);
    for (size_t i = 0; json_array_size(kernels) > 1 && i < json_array_size(kernels); i++) {
        const char *name = text_at(out->arena, json_array_get(kernels, i), "name");
        text_printf(out, "<a href='#%s'>%s</a>", name, name);
    }
    text_printf(out, "</nav></header>\n");
}

void report_html(const Program *program, const Plan *const *plans, int count, const char *ptxas_log,
                 Text *out) {
    Arena *arena = out->arena;
    json_t *document = explain_document(arena, program, plans, count);
    const json_t *kernels = json_object_get(document, "kernels");
    write_head(program, kernels, out);
    if (program->globals.count > 0) {
        text_printf(out, "<section><h2>%s <span>of %s of global memory</span></h2>\n",
                    format_bytes(arena, number_at(document, "global_bytes")),
                    format_bytes(arena, program->global_capacity));
        write_tensors(json_object_get(document, "tensors"), out);
        text_printf(out, "</section>\n");
    }
    for (int i = 0; i < count; i++)
        write_kernel(plans[i], json_array_get(kernels, i), ptxas_log, out);
    text_printf(out, "<footer>%s Nothing here was measured on a GPU.</footer></body></html>\n",
                count ? "The pictures show each launch's fast entry, as tensorc plans it."
                      : "This file has no kernel.");
    json_decref(document);
}
