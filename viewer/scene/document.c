#include "viewer/scene/document.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/system.h"
#include "core/report/output.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// Enough for warm-up, prompt and the first tokens, where a fault of layout shows first.
enum { FIRST_STEPS = 16 };

static void check_steps(vw_document *document, uint64_t end, double deadline)
{
    uf_step step = {0};
    while (document->next_step < end && !document->damage.status) {
        if (uf_trace_step(document->trace, document->next_step++, &step, &document->damage))
            uf_checker_step(document->checker, &step);
        if (uf_now() > deadline)
            break;
    }
    uf_step_free(&step);
}

static void collect(vw_document *document)
{
    uf_report_free(&document->checked);
    uf_checker_close(document->checker, &document->checked);
    document->checker = NULL;
    document->steps_checked = document->next_step;
}

bool vw_document_open(vw_document *document, const char *path, uf_error *error)
{
    *document = (vw_document){.trace = uf_trace_open(path, UF_OPEN_QUICK, error)};
    if (!document->trace)
        return false;
    const uf_catalog *catalog = document->catalog = uf_trace_catalog(document->trace);
    document->checker = uf_checker_open(catalog);
    check_steps(document, UF_MIN(catalog->step_count, FIRST_STEPS), INFINITY);
    collect(document);
    // A checker tells its findings only when it closes, so the whole trace gets a new one.
    if (document->next_step < catalog->step_count && !document->damage.status) {
        document->checker = uf_checker_open(catalog);
        document->next_step = 0;
        document->end_step = catalog->step_count;
    }
    return true;
}

bool vw_document_check(vw_document *document, double seconds)
{
    if (!document->checker)
        return false;
    check_steps(document, document->end_step, uf_now() + seconds);
    if (document->next_step < document->end_step && !document->damage.status)
        return false;
    collect(document);
    return true;
}

void vw_document_limit(vw_document *document, uint64_t steps)
{
    document->end_step = UF_MIN(document->end_step, steps);
    if (!document->checker || steps > document->steps_checked)
        return;
    uf_report unwanted = {0};
    uf_checker_close(document->checker, &unwanted);
    uf_report_free(&unwanted);
    document->checker = NULL;
}

void vw_document_close(vw_document *document)
{
    if (document->checker)
        collect(document);
    uf_report_free(&document->checked);
    uf_report_free(&document->replayed);
    arrfree(document->errors);
    if (document->trace)
        uf_trace_close(document->trace);
    *document = (vw_document){0};
}

static size_t byte_order_mark(const uf_mapping *file)
{
    return file->size >= 3 && memcmp(file->data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

bool vw_is_report(const char *path)
{
    uf_mapping file = {0};
    if (!uf_map_file(path, &file, &(uf_error){0}))
        return false;
    size_t at = byte_order_mark(&file);
    while (at < file.size && file.data[at] && strchr(" \t\r\n", file.data[at]))
        at++;
    bool is_json = at < file.size && file.data[at] == '{';
    uf_unmap_file(&file);
    return is_json;
}

static json_t *read_json(const char *path, uf_error *error)
{
    uf_mapping file = {0};
    if (!uf_map_file(path, &file, error))
        return NULL;
    json_error_t reason;
    size_t skip = byte_order_mark(&file);
    json_t *root =
        json_loadb(file.size ? (const char *)file.data + skip : "", file.size - skip, 0, &reason);
    if (!root)
        uf_error_set(error, UF_BAD_INPUT,
                     "%s is not the output of 'unfuse replay --json': line %d: %s", path,
                     reason.line, reason.text);
    uf_unmap_file(&file);
    return root;
}

static bool finding_fits(vw_document *document, const uf_finding *finding, uf_step *step)
{
    uint64_t index;
    uf_error ignored = {0};
    if (!arrlen(finding->nodes))
        return true;
    if (!uf_trace_find(document->trace, finding->graph, &index, &ignored) ||
        !uf_trace_step(document->trace, index, step, &ignored))
        return false;
    for (ptrdiff_t i = 0; i < arrlen(finding->nodes); i++) {
        const uf_named_node *node = &finding->nodes[i];
        if (node->index < 0 || node->index >= step->graph->tensor_count ||
            strcmp(node->op, step->graph->tensors[node->index].op_name) != 0)
            return false;
    }
    return true;
}

static bool report_fits(vw_document *document, const uf_report *report, uf_error *error)
{
    uf_step step = {0};
    bool ok = true;
    for (ptrdiff_t i = 0; ok && i < arrlen(report->findings); i++)
        ok = finding_fits(document, &report->findings[i], &step) ||
             uf_fail(error, UF_BAD_INPUT,
                     "it names nodes that graph %" PRIu64 " of this trace does not have",
                     report->findings[i].graph);
    uf_step_free(&step);
    return ok;
}

static double error_of(const json_t *item, const char *key)
{
    const json_t *number = json_object_get(item, key);
    return json_is_number(number) ? json_number_value(number) : -1;
}

static void take_errors(vw_document *document, const json_t *list)
{
    arrclear(document->errors);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        json_int_t node = json_integer_value(json_object_get(item, "index"));
        vw_node_error error = {(uint64_t)json_integer_value(json_object_get(item, "graph")),
                               (int32_t)node, error_of(item, "fused"), error_of(item, "unfused")};
        if (node >= 0 && node <= INT32_MAX)
            arrput(document->errors, error);
    }
}

bool vw_document_load_report(vw_document *document, const char *path, uf_error *error)
{
    json_t *root = read_json(path, error);
    if (!root)
        return false;
    uf_report report = {0};
    uf_error reason = {0};
    bool ok =
        uf_report_from_json(&report, root, &reason) && report_fits(document, &report, &reason);
    if (ok) {
        uf_report_free(&document->replayed);
        document->replayed = report;
        take_errors(document, json_object_get(root, "node_errors"));
    } else {
        uf_error_set(error, UF_BAD_INPUT, "cannot use %s: %s", path, reason.message);
        uf_report_free(&report);
    }
    json_decref(root);
    return ok;
}
