/* skerry report: makes a run's reports again from its events, or lists its verdicts. */
#include <stdio.h>

#include "conf/error.h"
#include "conf/variable.h"
#include "runner/commands/options.h"
#include "runner/report/reports.h"
#include "runner/report/text.h"
#include "runner/store/home.h"
#include "runner/store/recorder.h"
#include "runner/store/run_folder.h"

typedef struct {
    const char *run;
    bool json;
} ReportOptions;

static const Key KEYS[] = {
    {"run", 0, KEY_TEXT, offsetof(ReportOptions, run), .placeholder = "RUN",
     .help = "a run's number or folder, or last (default: SKERRY_RUN, else last)"},
    {"json", 0, KEY_SWITCH, offsetof(ReportOptions, json), .help = "list the verdicts as JSON"},
    {0},
};

static void job_print_text(const JobRecord *job) {
    for (size_t i = 0; i < job->copies->len; i++) {
        const CopyRecord *copy = job->copies->pdata[i];
        line_print(stdout, "%-7s %s/%s", verdict_words(copy->verdict), job->name,
                   copy->verdict == VERDICT_PASSED ? copy->name : copy->message);
    }
    g_autofree char *problem = job_record_problem(job);
    if (problem)
        line_print(stdout, "%s", problem);
}

static json_t *job_json(const JobRecord *job) {
    json_t *copies = json_array();
    for (size_t i = 0; i < job->copies->len; i++) {
        const CopyRecord *copy = job->copies->pdata[i];
        json_array_append_new(copies, json_pack("{ss ss ss si}", "name", copy->name, "verdict",
                                                VERDICT_NAMES[copy->verdict], "message",
                                                copy->message, "attempts", copy->attempts->len));
    }
    g_autofree char *problem = job_record_problem(job);
    return json_pack("{ss ss? ss? so}", "job_name", job->name, "problem", problem, "cause",
                     job->cause, "copies", copies);
}

static void record_print(const Record *record, bool json) {
    json_auto_t *jobs = json_array();
    for (size_t i = 0; i < record->jobs->len; i++) {
        if (json)
            json_array_append_new(jobs, job_json(record->jobs->pdata[i]));
        else
            job_print_text(record->jobs->pdata[i]);
    }
    if (json)
        json_print(jobs);
}

static int report_main(char **words, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    ReportOptions options = {g_getenv(VARIABLE_NAMES[VARIABLE_RUN]) ?: "last"};
    Reports reports = {0};
    const OptionGroup groups[] = {{"Options", KEYS, &options}, {NULL, REPORT_KEYS, &reports}, {0}};
    words = options_parse(&COMMAND_REPORT, groups, words, &(KeyScope){arena}, error);
    if (words && *words)
        error_set(error, "report takes no arguments. Try --run %s.", *words);
    g_autofree char *home =
        words && !*error && reports_check(&reports, error) ? home_open(error) : NULL;
    g_autofree char *run = home ? run_folder_find(home, options.run, error) : NULL;
    g_autofree char *events = run ? g_build_filename(run, RUN_EVENTS, NULL) : NULL;
    g_autoptr(Record) record =
        run && reports_check_apart(&reports, events, error) ? record_read(run, error) : NULL;
    if (record && reports_write(&reports, record, error) &&
        (options.json || !reports_wanted(&reports)))
        record_print(record, options.json);
    return *error ? STATUS_REFUSED : EXIT_SUCCESS;
}

const Command COMMAND_REPORT = {
    "report",
    "make a run's reports again, or list its verdicts",
    "skerry report [--run RUN] [--junit FILE] [--html FILE] [--json]",
    report_main,
};
