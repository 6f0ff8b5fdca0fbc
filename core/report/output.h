// A report as text and as JSON. The JSON also carries reports from workers and to the viewer.
#ifndef UF_REPORT_OUTPUT_H
#define UF_REPORT_OUTPUT_H

#include "core/report/report.h"

#include <jansson.h>
#include <stdio.h>

void uf_report_print(const uf_report *report, FILE *out);

// A verdict's last line: the count of findings or `none`, then `scope`, doubts and overrides.
void uf_report_print_verdict(const uf_report *report, const char *none, const char *scope,
                             FILE *out);
// "the fusion matcher: FUNCTION in FILE", or "" if the component is unknown.
const char *uf_finding_culprit(uf_arena *arena, const uf_finding *finding);

// Sets `findings`, `notes`, `unexamined` and its part that is `inconclusive` in `object`.
void uf_report_to_json(const uf_report *report, json_t *object);
// The same with `verdict` and `overrides`, for a command that gives a verdict.
void uf_report_verdict_to_json(const uf_report *report, json_t *object);
// Adds those of `object` to `report`. False if they are not what uf_report_to_json writes.
bool uf_report_from_json(uf_report *report, json_t *object, uf_error *error);

// A JSON string of any bytes, made clean text.
json_t *uf_json_text(const char *text);
json_t *uf_json_texts(const char *const *texts, size_t count);
// JSON has no infinity or NaN; both become the largest number.
json_t *uf_json_number(double value);
// These give "" and 0 for a value that is missing or of another type.
const char *uf_json_as_text(const json_t *value);
uint64_t uf_json_as_count(const json_t *value);
const char *uf_json_text_in(const json_t *object, const char *key);
uint64_t uf_json_count_in(const json_t *object, const char *key);

#endif
