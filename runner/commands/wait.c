/* skerry wait: waits for jobs, and says by its status whether all of them passed. */
#include <inttypes.h>

#include "conf/error.h"
#include "runner/commands/visit.h"
#include "runner/report/text.h"
#include "runner/server/seat.h"

enum { ABSENCE_TOLD_LOOKS = 100 };

static void result_add(json_t *results, int64_t id, const char *name, const char *result) {
    json_array_append_new(results, json_pack("{sI so ss}", "job", (json_int_t)id, "job_name",
                                             text_json(name), "result", result));
}

/* False if it has been pruned. */
static bool stored_await(Visit *visit, int64_t id, json_t *results) {
    for (int absent = 0;; visit_linger(visit)) {
        g_autofree char *name = state_text(
            visit->state, state_ask(visit->state, "SELECT name FROM jobs WHERE id = ?", "i", id));
        g_autofree char *result = state_text(
            visit->state, state_ask(visit->state, "SELECT result FROM jobs WHERE id = ?", "i", id));
        if (result && name)
            result_add(results, id, name, result);
        if (result || !name)
            return name;
        absent = visit->client ? 0 : absent + 1;
        if (absent == ABSENCE_TOLD_LOOKS)
            line_print(stderr, "skerry: no server is running. The job waits for `skerry serve`.");
    }
}

static int64_t fact_count(State *state, const char *name) {
    return STATE_DO(state, "SELECT value FROM facts WHERE name = ?", "s", name);
}

/* With no job named, it is for all that have not finished or not been waited for. Returns how many
 * of those failed and have been pruned. */
static int64_t server_await(Visit *visit, json_t *results, GError **error) {
    State *state = visit->state;
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(int64_t));
    int64_t pruned = fact_count(state, "pruned_failures");
    bool missed = false;
    for (Strings word = visit->words; *word && !*error; word++)
        g_array_append_vals(ids, &(int64_t){visit_look_up(visit, *word, false, error)}, 1);
    sqlite3_stmt *rows =
        *visit->words
            ? NULL
            : state_ask(state,
                        "SELECT id FROM jobs WHERE NOT awaited OR result IS NULL ORDER BY id", "");
    while (state_step(state, rows))
        g_array_append_vals(ids, &(int64_t){sqlite3_column_int64(rows, 0)}, 1);
    int64_t id = 0;
    for (size_t i = 0; i < ids->len && !*error; i++) {
        bool kept = stored_await(visit, id = g_array_index(ids, int64_t, i), results);
        missed |= !kept;
        if (state_check(state, error) && !kept && *visit->words)
            error_set(error, "job %" PRId64 " has finished, and is no longer kept", id);
        if (*visit->words)
            seat_mark_awaited(visit->client, id, id);
    }
    if (*visit->words || *error)
        return 0;
    int64_t forgotten = MAX(fact_count(state, "forgotten"),
                            missed ? fact_count(state, "pruned_failures") - pruned : 0);
    seat_mark_awaited(visit->client, 0, id);
    return forgotten;
}

static void run_await(Visit *visit, json_t *results, GError **error) {
    size_t named = strings_count(visit->words);
    for (size_t i = 0; visit_read(visit, NULL, error) && i < (named ?: visit->record->jobs->len);) {
        const JobRecord *job = named ? NULL : visit->record->jobs->pdata[i];
        if (!job && !visit_find_job(visit, visit->words[i], &job, error))
            return;
        if (!job->result && visit_goes_on(visit)) {
            visit_linger(visit);
            continue;
        }
        result_add(results, job->id, job->name, job->result ?: "unfinished");
        i++;
    }
}

static int wait_main(char **words, GError **error) {
    g_auto(Visit) visit = {0};
    const OptionGroup groups[] = {
        {"Options", VISIT_KEYS, &visit}, {NULL, VISIT_JSON_KEYS, &visit}, {0}};
    json_auto_t *results = json_array();
    int64_t failed = 0;
    if (!visit_open(&visit, &COMMAND_WAIT, groups, words, 0, SIZE_MAX, error))
        return *error ? STATUS_REFUSED : EXIT_SUCCESS;
    if (visit.state)
        failed = server_await(&visit, results, error);
    else
        run_await(&visit, results, error);
    if (*error)
        return STATUS_REFUSED;
    if (failed)
        line_print(stderr, "skerry: %" PRId64 " more did not pass, and are no longer kept.",
                   failed);
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *job = json_array_get(results, i);
        if (!g_str_equal(json_text(job, "result"), RESULT_NAMES[RESULT_PASSED]) && ++failed)
            line_print(
                stderr,
                "skerry: job %1$" PRId64 ", %2$s: %3$s. `skerry why %1$" PRId64 "` says more.",
                json_count(job, "job"), json_text(job, "job_name"), json_text(job, "result"));
    }
    if (visit.json)
        json_print(results);
    return failed ? STATUS_FAILED : EXIT_SUCCESS;
}

const Command COMMAND_WAIT = {"wait", "wait for jobs; the status is 0 if all passed",
                              "skerry wait [--run RUN] [--json] [JOB...]", wait_main};
