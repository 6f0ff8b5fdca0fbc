#include "viewer/scene/document.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/system.h"
#include "core/report/output.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// Enough for warm-up, prompt and the first tokens, where overlaps first show.
enum { FIRST_STEPS = 16 };

static size_t found_so_far(const vw_document *document)
{
    return arrlenu(uf_checker_report(document->checker)->findings);
}

static void check_step(vw_document *document, uf_step *step)
{
    if (!uf_trace_step(document->trace, document->steps_checked, step, &document->damage))
        return;
    uf_checker_step(document->checker, step);
    document->steps_checked++;
}

static bool has_work(const vw_document *document)
{
    return document->steps_checked < document->catalog->step_count && !document->damage.status;
}

void vw_document_stop(vw_document *document)
{
    uf_report_free(&document->checked);
    uf_checker_close(document->checker, &document->checked);
    document->checker = NULL;
}

static void collect(vw_document *document)
{
    const uf_report *so_far = uf_checker_report(document->checker);
    if (!has_work(document)) {
        vw_document_stop(document);
        return;
    }
    uf_report_free(&document->checked);
    for (ptrdiff_t i = 0; i < arrlen(so_far->findings); i++)
        uf_report_adopt(&document->checked, &so_far->findings[i]);
}

bool vw_document_open(vw_document *document, const char *path, uf_error *error)
{
    *document = (vw_document){.trace = uf_trace_open(path, UF_OPEN_QUICK, error)};
    if (!document->trace)
        return false;
    document->catalog = uf_trace_catalog(document->trace);
    document->checker = uf_checker_of(document->trace);
    uf_step step = {0};
    while (has_work(document) && document->steps_checked < FIRST_STEPS)
        check_step(document, &step);
    uf_step_free(&step);
    collect(document);
    return true;
}

bool vw_document_check(vw_document *document, double seconds)
{
    if (!document->checker)
        return false;
    double deadline = uf_now() + seconds;
    size_t known = found_so_far(document);
    uf_step step = {0};
    bool changed;
    do {
        check_step(document, &step);
        changed = !has_work(document) || found_so_far(document) > known;
    } while (!changed && uf_now() < deadline);
    uf_step_free(&step);
    if (changed)
        collect(document);
    return changed;
}

void vw_document_close(vw_document *document)
{
    if (document->checker)
        vw_document_stop(document);
    uf_report_free(&document->checked);
    uf_report_free(&document->replayed);
    arrfree(document->errors);
    vw_diff_free(&document->diff);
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
    if (!root && file.size >= 2 && memcmp(file.data, "\xff\xfe", 2) == 0)
        uf_error_set(error, UF_BAD_INPUT, "%s is UTF-16 text; save it as UTF-8", path);
    else if (!root)
        uf_error_set(error, UF_BAD_INPUT,
                     "%s is not the output of 'unfuse replay --json' or 'diff --json': line %d: %s",
                     path, reason.line, reason.text);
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
    vw_diff diff = {0};
    bool ok = uf_report_from_json(&report, root, &reason) &&
              report_fits(document, &report, &reason) &&
              vw_diff_read(&diff, root, document->trace, &reason);
    if (ok) {
        vw_diff_free(&document->diff);
        document->diff = diff;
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
