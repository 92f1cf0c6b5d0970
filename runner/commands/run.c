/* skerry run: turns the command line into a job, and runs it in the foreground. */
#include <sys/stat.h>
#include <unistd.h>

#include "conf/each.h"
#include "conf/error.h"
#include "conf/input.h"
#include "runner/commands/foreground.h"
#include "runner/commands/options.h"

static const char *const ENFORCE_WORDS[] = {"auto", "cgroup", "watchdog", NULL};
static const char *const OUTPUT_WORDS[] = {"failed", "all", "none", NULL};

static const Key RUN_KEYS[] = {
    {"each", 0, KEY_TEXT, offsetof(RunOptions, each), .placeholder = "FILE",
     .help = "a task per line of FILE (- is stdin); {} stands for the line"},
    {"enforce", 0, KEY_CHOICE, offsetof(RunOptions, enforce), .choices = ENFORCE_WORDS,
     .initial = "auto", .help = "cgroup refuses to run without one"},
    {"out", 0, KEY_PATH, offsetof(RunOptions, out), .placeholder = "DIR",
     .help = "the run's folder (default: under SKERRY_HOME)"},
    {"events", 0, KEY_TEXT, offsetof(RunOptions, events), .placeholder = "FILE",
     .help = "also write the events here; - is stdout"},
    {"output", 0, KEY_CHOICE, offsetof(RunOptions, output), .choices = OUTPUT_WORDS,
     .help = "whose output is shown (default: failed; all for one command)"},
    {"log-max", 0, KEY_SIZE, offsetof(RunOptions, log_max_bytes), KIB, 1024 * TIB, .initial = "64M",
     .help = "the cap on each stored log"},
    {"quiet", 'q', KEY_SWITCH, offsetof(RunOptions, quiet), .help = "show only what failed"},
    {0},
};

static bool list_check_distinct(const RunOptions *options, GError **error) {
    struct stat list;
    struct stat events;
    bool from_stdin = g_str_equal(options->each, "-");
    if (options->events && stat(options->events, &events) == 0 && S_ISREG(events.st_mode) &&
        (from_stdin ? fstat(STDIN_FILENO, &list) : stat(options->each, &list)) == 0 &&
        list.st_dev == events.st_dev && list.st_ino == events.st_ino)
        return error_set(error, "--events would overwrite the list, %s", options->events);
    return true;
}

static bool list_add_tasks(Job *job, const Task *model, const RunOptions *options, GError **error) {
    g_autofree char *list = input_read(options->each, error);
    if (!list || !list_check_distinct(options, error))
        return false;
    if (each_add_tasks(job, model, list, error))
        return true;
    g_prefix_error(error, "%s: ", input_name(options->each));
    return false;
}

static bool job_fill(Job *job, Task model, const RunOptions *options, GError **error) {
    if (!model.command[0])
        return error_set(error, "run needs a command, as in `skerry run -m 256M -- make`");
    job->name = model.name =
        model.name ?: arena_adopt(job->arena, g_path_get_basename(model.command[0]));
    if (!options->each)
        g_array_append_val(job->tasks, model);
    else if (!list_add_tasks(job, &model, options, error))
        return false;
    for (Strings file = model.files; file && *file && options->events; file++) {
        g_autofree char *staged = realpath(*file, NULL);
        g_autofree char *events = realpath(options->events, NULL);
        if (staged && g_strcmp0(staged, events) == 0)
            return error_set(error, "--events would overwrite the staged file %s", *file);
    }
    /* The tasks of a list differ in nothing that is checked. */
    return task_check(job_task(job, 0), error);
}

static int run_main(char **words, GError **error) {
    g_autoptr(Job) job = job_new();
    Task model = task_initial();
    RunOptions options = {.output = OUTPUT_UNSET};
    keys_set_initial(RUN_KEYS, &options);
    const OptionGroup groups[] = {{"Each container", TASK_KEYS, &model},
                                  {"The budget", BUDGET_KEYS, &options.budget},
                                  {"The run", RUN_KEYS, &options},
                                  {0}};
    KeyScope scope = {job->arena, job->folder};
    model.command = (Strings)options_parse(&COMMAND_RUN, groups, words, &scope, error);
    if (!model.command || !job_fill(job, model, &options, error))
        return *error ? STATUS_REFUSED : EXIT_SUCCESS;
    options.single = !options.each && model.count == 1;
    return foreground_run(job, &options, error);
}

const Command COMMAND_RUN = {
    "run",
    "run a command, copies of it, or a task for each line of a list",
    "skerry run [OPTIONS] [--] COMMAND [ARG...]\n"
    "       skerry run [OPTIONS] --each FILE [--] COMMAND [ARG...]\n\n"
    "Sizes need a unit, as in 512M or 2G. Times are like 500ms, 30s or 1h30m.",
    run_main,
};
