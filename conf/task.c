/* A task's keys and checks. */
#include "conf/task.h"

#include <sys/stat.h>
#include <unistd.h>

#include "conf/error.h"
#include "conf/variable.h"

#define YEAR_MS (INT64_C(365) * 24 * 3600 * 1000)

static const char *const RUNTIME_WORDS[] = {"auto", "native", "jvm", "mono", "dotnet", NULL};
static const char *const SANDBOX_WORDS[] = {"default", "none", NULL};

const Key TASK_KEYS[] = {
    {"memory", 'm', KEY_SIZE, offsetof(Task, amount.memory_bytes), MIB, 1024 * TIB,
     .help = "memory per container (default: the budget's share for its cores)"},
    /* The least is the kernel's shortest quota, 1ms, in a period of 100ms. */
    {"cores", 'c', KEY_CORES, offsetof(Task, amount.millicores), 10, 1000000 * MILLICORES_PER_CORE,
     .help = "cores per container; 0.25 is fine (default: 1)"},
    {"processes", 0, KEY_COUNT, offsetof(Task, processes), 1, 4194304, .initial = "4096",
     .help = "the cap on a container's processes and threads"},
    {"count", 'n', KEY_COUNT, offsetof(Task, count), 1, CONTAINERS_PER_JOB_MAX, .initial = "1",
     .help = "how many copies to run"},
    {"timeout", 't', KEY_TIME, offsetof(Task, timeout_ms), 1, YEAR_MS,
     .help = "how long each attempt may run (default: no limit)"},
    {"grace", 0, KEY_TIME, offsetof(Task, grace_ms), 0, YEAR_MS, .initial = "5s",
     .help = "the wait between TERM and KILL"},
    {"retries", 0, KEY_COUNT, offsetof(Task, retries), 0, 1000000, .initial = "0",
     .help = "extra attempts for a copy that fails"},
    {"skip-code", 0, KEY_COUNT, offsetof(Task, skip_code), 1, 255,
     .help = "the exit code that means skipped"},
    {"name", 0, KEY_TEXT, offsetof(Task, name), .placeholder = "NAME",
     .help = "the name in reports (default: the program's)"},
    {"env", 'e', KEY_ENV, offsetof(Task, env), .help = "add to the environment; may be repeated"},
    {"workdir", 0, KEY_PATH, offsetof(Task, workdir), .placeholder = "DIR",
     .help = "the folder to start in"},
    {"file", 0, KEY_PATHS, offsetof(Task, files),
     .help = "copy into the container's folder, and start there; may be repeated"},
    {"runtime", 0, KEY_CHOICE, offsetof(Task, runtime), .choices = RUNTIME_WORDS, .initial = "auto",
     .help = "whose heap to size from the grant"},
    {"sandbox", 0, KEY_CHOICE, offsetof(Task, sandbox), .choices = SANDBOX_WORDS,
     .initial = "default", .help = "none keeps only the limits and the clean-up"},
    {0},
};

Task task_initial(void) {
    Task task = {0};
    keys_set_initial(TASK_KEYS, &task);
    return task;
}

char *task_staged_name(const char *path) {
    g_autofree char *plain = g_canonicalize_filename(path, NULL);
    return g_path_get_basename(plain);
}

static bool files_check(Strings files, GError **error) {
    g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_hash_table_insert(owners, g_strdup("stdout"), "a log");
    g_hash_table_insert(owners, g_strdup("stderr"), "a log");
    for (Strings file = files; *file; file++) {
        struct stat status;
        if (stat(*file, &status) < 0 || access(*file, R_OK) < 0)
            return error_set_errno(error, "cannot stage %s", *file);
        if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
            return error_set(error, "cannot stage %s: it is neither a file nor a folder", *file);
        g_autofree char *name = task_staged_name(*file);
        const char *owner = g_hash_table_lookup(owners, name);
        if (owner)
            return error_set(error, "cannot stage %s: %s has the name \"%s\" too. Rename it.",
                             *file, owner, name);
        g_hash_table_insert(owners, g_steal_pointer(&name), (char *)*file);
    }
    return true;
}

static bool references_check(const Task *task, Strings texts, GError **error) {
    const char *values[VARIABLES];
    for (Variable variable = 0; variable < VARIABLES; variable++)
        values[variable] = "";
    values[VARIABLE_ITEM] = task->item;
    for (; *texts; texts++) {
        g_autofree char *expanded = variable_expand(*texts, values, error);
        if (!expanded)
            return false;
    }
    return true;
}

bool task_check(const Task *task, GError **error) {
    return (!task->files || files_check(task->files, error)) &&
           (!task->env || references_check(task, task->env, error));
}
