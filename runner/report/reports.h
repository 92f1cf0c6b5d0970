/* The files that a run's reports go to. Each is replaced in one step, so none is ever half written.
 */
#pragma once

#include "conf/key.h"
#include "runner/store/record.h"

typedef enum { REPORT_JUNIT, REPORT_HTML, REPORTS } ReportKind;

/* A path is NULL if that report is not wanted, and "-" for stdout. */
typedef struct {
    const char *paths[REPORTS];
} Reports;

extern const Key REPORT_KEYS[];

bool reports_wanted(const Reports *reports);

/* Fails if one could not be written. Changes nothing. */
bool reports_check(const Reports *reports, GError **error);

/* An earlier run's report could pass for this one's if Skerry were killed. So one that is there is
 * replaced by a report that is not green. */
bool reports_outdate(const Reports *reports, const char *job_name, GError **error);

bool reports_write(const Reports *reports, const Record *record, GError **error);
