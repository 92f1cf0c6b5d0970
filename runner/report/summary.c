/* The summary. */
#include "runner/report/summary.h"

#include <inttypes.h>

enum { LISTED_MOST = 50 };

typedef struct {
    int64_t job_id;
    char *text;
} Line;

struct Summary {
    GArray *lists[LISTS];     /* of Line */
    int64_t totals[VERDICTS]; /* of the jobs that have finished */
    int64_t problems;
    bool cancelled;
};

static void line_clear(void *line) {
    g_free(((Line *)line)->text);
}

Summary *summary_new(void) {
    Summary *summary = g_new0(Summary, 1);
    for (SummaryList list = 0; list < LISTS; list++)
        g_array_set_clear_func(summary->lists[list] = g_array_new(false, false, sizeof(Line)),
                               line_clear);
    return summary;
}

void summary_free(Summary *summary) {
    for (SummaryList list = 0; list < LISTS; list++)
        g_array_unref(summary->lists[list]);
    g_free(summary);
}

void summary_add(Summary *summary, SummaryList list, int64_t job_id, const char *line) {
    if (summary->lists[list]->len < LISTED_MOST)
        g_array_append_vals(summary->lists[list], (&(Line){job_id, g_strdup(line)}), 1);
}

static void verdicts_forget(Summary *summary, int64_t job_id) {
    for (SummaryList list = 0; list < LISTS; list++)
        for (unsigned i = summary->lists[list]->len; list != LIST_FAULTS && i--;)
            if (g_array_index(summary->lists[list], Line, i).job_id == job_id)
                g_array_remove_index(summary->lists[list], i);
}

void summary_follow(Summary *summary, const Event *event) {
    if (event->kind == EVENT_RESTARTED)
        verdicts_forget(summary, event->job_id);
    if (event->kind != EVENT_FINISHED)
        return;
    for (Verdict verdict = 0; verdict < VERDICTS; verdict++)
        summary->totals[verdict] += event->finished.counts[verdict];
    summary->cancelled |= event->finished.result == RESULT_CANCELLED;
    summary->problems += event->finished.problem != NULL;
}

static bool summary_is_green(const Summary *summary) {
    return !summary->cancelled && !summary->problems && !summary->totals[VERDICT_FAILED] &&
           !summary->totals[VERDICT_NOT_RUN];
}

bool summary_is_clean(const Summary *summary) {
    return summary_is_green(summary) && !summary->totals[VERDICT_FLAKY];
}

static void list_spell(GPtrArray *lines, const char *title, const GArray *list, int64_t count) {
    if (!list->len)
        return;
    g_ptr_array_add(lines, g_strdup(""));
    g_ptr_array_add(lines, g_strconcat(title, ":", NULL));
    for (size_t i = 0; i < list->len; i++)
        g_ptr_array_add(lines, g_strconcat("  ", g_array_index(list, Line, i).text, NULL));
    if (count > list->len)
        g_ptr_array_add(lines, g_strdup_printf("  and %" PRId64 " more", count - list->len));
}

GPtrArray *summary_lines(const Summary *summary, int64_t elapsed_ms, const char *run) {
    const int64_t *counts = summary->totals;
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    list_spell(lines, "Flaky", summary->lists[LIST_FLAKY], counts[VERDICT_FLAKY]);
    list_spell(lines, "Not run", summary->lists[LIST_NOT_RUN], counts[VERDICT_NOT_RUN]);
    if (!summary_is_green(summary))
        list_spell(lines, "Faults", summary->lists[LIST_FAULTS], 0);
    list_spell(lines, "Failed", summary->lists[LIST_FAILED],
               counts[VERDICT_FAILED] + summary->problems);
    list_spell(lines, "First cause", summary->lists[LIST_CAUSES], 0);
    g_autoptr(GString) tally = g_string_new(NULL);
    for (Verdict verdict = 0; verdict < VERDICTS; verdict++)
        if (counts[verdict] || verdict == VERDICT_PASSED)
            g_string_append_printf(tally, "%s%" PRId64 " %s", verdict ? ", " : "", counts[verdict],
                                   verdict_words(verdict));
    if (summary->problems)
        g_string_append_printf(tally, ", but %" PRId64 " job%s failed", summary->problems,
                               count_plural(summary->problems));
    g_ptr_array_add(lines, g_strdup(""));
    g_ptr_array_add(lines, g_strdup_printf("%s%s in %s. Logs and events are in %s",
                                           summary->cancelled ? "Cancelled: " : "", tally->str,
                                           time_format(elapsed_ms).text, run));
    return lines;
}
