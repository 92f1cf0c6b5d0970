/* Visits. */
#include "runner/commands/visit.h"

#include "conf/error.h"
#include "conf/variable.h"
#include "runner/report/text.h"
#include "runner/store/home.h"
#include "runner/store/run_folder.h"

enum { LINGER_MS = 25, JOBS_NAMED_MOST = 8 };

const Key VISIT_KEYS[] = {
    {"run", 0, KEY_TEXT, offsetof(Visit, run), .placeholder = "RUN",
     .help = "a run's number or folder, or last (default: SKERRY_RUN, else the live one)"},
    {0},
};

const Key VISIT_JSON_KEYS[] = {
    {"json", 0, KEY_SWITCH, offsetof(Visit, json), .help = "print JSON"},
    {0},
};

void visit_close(Visit *visit) {
    if (visit->recorder)
        record_free(recorder_finish(visit->recorder));
    g_clear_pointer(&visit->reader, event_reader_free);
    g_clear_pointer(&visit->client, client_free);
    g_clear_pointer(&visit->arena, arena_free);
}

/* A folder that was given to --out twice is listed twice. */
static char *live_find(const char *home, GError **error) {
    g_autoptr(GPtrArray) paths = run_folders_list(home);
    g_autoptr(GHashTable) sockets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) numbers = g_string_new(NULL);
    const char *found = NULL;
    for (size_t i = 0; i < paths->len; i++) {
        Client *client = client_open(paths->pdata[i]);
        if (client && g_hash_table_add(sockets, g_strdup(client_socket(client)))) {
            found = paths->pdata[i];
            g_string_append_printf(numbers, "%s%s", numbers->len ? ", " : "",
                                   strrchr(found, '/') + 1);
        }
        g_clear_pointer(&client, client_free);
    }
    if (g_hash_table_size(sockets) == 1)
        return g_strdup(found);
    if (found)
        error_set(error, "several runs are live: %s. Choose one with --run.", numbers->str);
    else
        error_set(error, "no run is live. For one that has finished, try --run last.");
    return NULL;
}

/* In a strict sandbox the home can't be written to, and need not be. */
static char *folder_find(const char *name, GError **error) {
    if (name && g_path_is_absolute(name) && g_file_test(name, G_FILE_TEST_IS_DIR))
        return g_strdup(name);
    g_autofree char *home = home_open(error);
    if (!home)
        return NULL;
    return name ? run_folder_find(home, name, error) : live_find(home, error);
}

bool visit_open(Visit *visit, const Command *command, const OptionGroup *groups, char **words,
                size_t least, size_t most, GError **error) {
    const char *inherited = g_getenv(VARIABLE_NAMES[VARIABLE_RUN]);
    *visit = (Visit){arena_new(), .run = inherited && *inherited ? inherited : NULL};
    if (!(visit->words = options_parse_mixed(command, groups, words, most, visit->arena, error)))
        return false;
    if (strings_count(visit->words) < least)
        return error_set(error, "usage: %.*s", (int)strcspn(command->usage, "\n"), command->usage);
    if (!(visit->run = arena_adopt(visit->arena, folder_find(visit->run, error))) ||
        !run_folder_check(visit->run, error))
        return false;
    visit->client = client_open(visit->run);
    return (visit->reader = event_reader_open(visit->run, error));
}

void visit_sync(Visit *visit) {
    g_autoptr(GError) error = NULL;
    if (visit->client)
        json_decref(client_call(visit->client, "run.sync", NULL, VISIT_PATIENCE_MS, &error));
    if ((visit->mute = error && client_linger(visit->client, 0)))
        line_print(stderr, "skerry: %s", error->message);
}

bool visit_read(Visit *visit, GError **error) {
    if (!visit->recorder) {
        visit_sync(visit);
        visit->recorder = recorder_new(visit->run);
    }
    return (visit->record = recorder_catch_up(visit->recorder, visit->reader, error));
}

void visit_linger(Visit *visit) {
    if (!client_linger(visit->client, LINGER_MS))
        g_clear_pointer(&visit->client, client_free);
}

static const JobRecord *job_look_up(const Record *record, const char *word) {
    uint64_t id = 0;
    if (g_ascii_string_to_unsigned(word, 10, 1, record->jobs->len, &id, NULL))
        return record->jobs->pdata[id - 1];
    for (size_t i = 0; i < record->jobs->len; i++)
        if (g_str_equal(((const JobRecord *)record->jobs->pdata[i])->name, word))
            return record->jobs->pdata[i];
    return NULL;
}

bool visit_find_job(const Visit *visit, const char *word, const JobRecord **job, GError **error) {
    const GPtrArray *jobs = visit->record->jobs;
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < MIN(jobs->len, JOBS_NAMED_MOST); i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "",
                               ((const JobRecord *)jobs->pdata[i])->name);
    return (*job = job_look_up(visit->record, word)) ||
           error_set(error, "this run has no job \"%s\". It has %s%s.", word, names->str,
                     jobs->len > JOBS_NAMED_MOST ? " and more" : "");
}

/* Names may have slashes of their own. */
bool visit_find(const Visit *visit, const char *word, Target *target, GError **error) {
    *target = (Target){job_look_up(visit->record, word)};
    for (const char *slash = word; !target->job && (slash = strchr(slash, '/')); slash++) {
        g_autofree char *name = g_strndup(word, slash - word);
        *target = (Target){job_look_up(visit->record, name), slash + 1};
    }
    if (target->job)
        return !target->copies || *target->copies ||
               error_set(error, "\"%s\" has no task after its slash", word);
    *target = (Target){visit->record->jobs->pdata[0], word};
    g_autoptr(GPtrArray) copies = target_list(target);
    g_autofree char *name = g_strndup(word, strcspn(word, "/"));
    return (visit->record->jobs->len == 1 && copies->len) ||
           visit_find_job(visit, name, &target->job, error);
}

/* A task's exact name wins. One with a single copy also answers to TASK.0. */
GPtrArray *target_list(const Target *target) {
    GPtrArray *found = g_ptr_array_new();
    const GPtrArray *const lists[] = {target->job->copies, target->job->asked};
    int64_t index = UNKNOWN;
    g_autofree char *stem =
        target->copies ? g_strndup(target->copies, target_split(target->copies, &index)) : NULL;
    for (int round = 0; round < 2 && !found->len; round++)
        for (size_t list = 0; list < G_N_ELEMENTS(lists); list++)
            for (size_t i = 0; i < lists[list]->len; i++) {
                CopyRecord *copy = lists[list]->pdata[i];
                if (!stem || g_str_equal(round ? copy->name : copy->task, target->copies) ||
                    (round && !index && g_str_equal(copy->name, stem)))
                    g_ptr_array_add(found, copy);
            }
    return found;
}

json_t *visit_call(const Visit *visit, const char *method, json_t *params, GError **error) {
    if (visit->client && !visit->mute)
        return client_call(visit->client, method, params, -1, error);
    json_decref(params);
    error_set(error,
              visit->mute ? "nothing was done to the run in %s" : "the run in %s is not live",
              visit->run);
    return NULL;
}
