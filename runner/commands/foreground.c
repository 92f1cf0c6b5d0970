/* A run in the foreground. */
#include "runner/commands/foreground.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/error.h"
#include "runner/commands/command.h"
#include "runner/engine/engine.h"
#include "runner/engine/plan.h"
#include "runner/engine/signals.h"
#include "runner/store/event_log.h"
#include "runner/store/home.h"
#include "runner/store/run_folder.h"

enum { JOB_ID = 1 };

typedef struct {
    const RunOptions *options;
    int64_t origin_us;
    uv_loop_t loop;
    Signals signals;
    char *home;
    RunFolder *folder;
    off_t input_start; /* -1 if our input has no place to go back to */
    EventLog *log;
    Console *console;
    Host *host;
    Cluster *cluster;
    Engine *engine;
    Plan plan;
    int status;
    GError *failure; /* Skerry's own, which overrides the status */
} Foreground;

static int exit_status(const Exit *exit) {
    switch (exit->reason) {
    case REASON_EXIT:
        return (int)exit->exit_code;
    case REASON_SIGNAL:
        return STATUS_SIGNAL + (exit->signal > 0 ? (int)exit->signal : SIGKILL);
    case REASON_TIMEOUT:
        return STATUS_TIMEOUT;
    case REASON_OOM:
    case REASON_HEAP_OOM:
        return STATUS_OUT_OF_MEMORY;
    case REASON_LAUNCH_FAILED:
        return exit->not_found ? STATUS_NOT_FOUND : STATUS_CANNOT_START;
    default:
        return STATUS_REFUSED;
    }
}

static void on_event(void *context, const Event *event) {
    Foreground *run = context;
    event_log_add(run->log, event);
    console_show(run->console, event);
    if (event->kind == EVENT_EXITED && run->options->single)
        run->status = exit_status(event->exited.exit);
    if (event->kind == EVENT_EXITED && event->exited.exit->echo_error && !run->failure)
        error_set(&run->failure, "cannot pass on the output of %s: %s", event->job->name,
                  event->exited.exit->echo_error);
    if (event->kind == EVENT_FINISHED && event->finished.result != RESULT_PASSED && !run->status)
        run->status = STATUS_FAILED;
}

static int64_t on_clock(void *context) {
    const Foreground *run = context;
    return (g_get_monotonic_time() - run->origin_us) / G_TIME_SPAN_MILLISECOND;
}

static bool on_admit(void *context, const Allocation *sample, GError **error) {
    const Foreground *run = context;
    return plan_check(&run->plan, sample, error);
}

static bool on_launch(void *context, Allocation *allocation, GError **error) {
    Foreground *run = context;
    Launch launch;
    if (run->input_start >= 0)
        lseek(STDIN_FILENO, run->input_start, SEEK_SET);
    allocation->dir = plan_dir(&run->plan, allocation);
    return plan_launch(&run->plan, allocation, &launch, error) &&
           keepers_launch(run->host->keepers, allocation, &launch, error);
}

static void on_started(void *context, Allocation *allocation, const Start *start) {
    const Foreground *run = context;
    const Site *site = &run->host->obtained.site;
    Enforced enforced = {site_enforcer(site, CONTROLLER_MEMORY),
                         site_enforcer(site, CONTROLLER_CPU), start->seccomp, start->landlock};
    engine_started(run->engine, allocation, start->pid, enforced);
}

static void on_exited(void *context, Allocation *allocation, const Exit *exit) {
    const Foreground *run = context;
    engine_exited(run->engine, allocation, exit);
}

static void on_interrupt(void *context, int signal) {
    Foreground *run = context;
    engine_cancel(run->engine);
    keepers_tell(run->host->keepers, &(Message){MESSAGE_CANCEL, .signal = signal});
}

static void on_pause(void *context, bool paused) {
    Foreground *run = context;
    keepers_tell(run->host->keepers, &(Message){paused ? MESSAGE_PAUSE : MESSAGE_RESUME});
}

/* All that can refuse the run comes before anything of an earlier run's is replaced. */
static bool foreground_open(Foreground *run, GError **error) {
    const RunOptions *options = run->options;
    const char *home = run->home = home_open(error);
    if (!home || !(run->folder = run_folder_reserve(home, options->out, error)) ||
        !(run->log = event_log_open(run->folder->path, options->events, &run->signals, error)) ||
        !signals_open(&run->signals, &run->loop, error))
        return false;
    HostWish wish = {
        home, options->enforce, options->single, &run->loop, {run, on_started, on_exited}};
    return (run->host = host_open(&wish, error)) &&
           host_check(run->host, options->enforce, error) &&
           run_folder_begin(run->folder, JOB_ID, error) && event_log_begin(run->log, error);
}

static void foreground_size(Foreground *run, Job *job) {
    run->cluster = cluster_new(budget_resolve(run->options->budget, run->host->capacity));
    Amount *asked = &job_task(job, 0)->amount;
    if (run->options->single && !asked->millicores)
        asked->millicores = cluster_largest(run->cluster).millicores;
    if (run->options->single && !asked->memory_bytes)
        asked->memory_bytes = cluster_largest(run->cluster).memory_bytes;
}

static void foreground_assemble(Foreground *run, Job *job) {
    const RunOptions *options = run->options;
    bool events_on_stdout = g_strcmp0(options->events, "-") == 0;
    bool echo =
        options->single && (options->output == OUTPUT_UNSET || options->output == OUTPUT_ALL);
    ConsoleStyle style = {.output =
                              options->output == OUTPUT_UNSET ? OUTPUT_FAILED : options->output,
                          .single = options->single,
                          .quiet = options->quiet,
                          .stdout_fd = events_on_stdout ? STDERR_FILENO : STDOUT_FILENO,
                          .run = run->folder->path};
    foreground_size(run, job);
    run->plan = (Plan){run->folder->path,        run->home,
                       run->host->tmp,           run->host->mark,
                       run->cluster->heap_slack, options->log_max_bytes};
    struct stat input;
    run->input_start = options->single ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
    run->plan.spools = options->single && fstat(STDIN_FILENO, &input) == 0 &&
                       (S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode));
    if (echo) {
        style.output = OUTPUT_NONE;
        run->plan.echo[STREAM_STDOUT] = style.stdout_fd;
        run->plan.echo[STREAM_STDERR] = STDERR_FILENO;
    }
    run->console = console_new(&style, &run->signals);
    run->engine = engine_new(run->cluster, keepers_most(run->host->keepers),
                             &(EngineHooks){run, on_event, on_clock, on_admit, on_launch});
    run->signals.hooks = (SignalHooks){run, on_interrupt, on_pause};
}

static void foreground_warn(Foreground *run, const Job *job) {
    g_autoptr(GPtrArray) notices =
        host_notices(run->host, job_task(job, 0)->sandbox, run->options->budget);
    for (size_t i = 0; i < notices->len; i++)
        console_say(run->console, "skerry: %s", (char *)notices->pdata[i]);
}

/* True once all is written. A reader that has gone ends the run, as SIGPIPE would. */
static bool foreground_flush(Foreground *run) {
    bool written = event_log_flush(run->log);
    written = console_flush(run->console) && written;
    g_autoptr(GError) error = NULL;
    if (run->failure || (event_log_check(run->log, &error) && console_check(run->console, &error)))
        return written;
    run->failure = g_steal_pointer(&error);
    if (run->failure->code == EPIPE && !run->signals.first)
        on_interrupt(run, SIGTERM);
    return false;
}

static void foreground_loop(Foreground *run) {
    for (;;) {
        bool finished = engine_schedule(run->engine);
        if (!foreground_flush(run))
            uv_run(&run->loop, UV_RUN_NOWAIT);
        else if (finished)
            return;
        else
            uv_run(&run->loop, UV_RUN_ONCE);
    }
}

static void foreground_close(Foreground *run) {
    if (run->host)
        host_close(run->host, run->failure ? NULL : &run->failure);
    signals_close(&run->signals);
    uv_run(&run->loop, UV_RUN_DEFAULT);
    uv_loop_close(&run->loop);
    g_clear_pointer(&run->engine, engine_free);
    g_clear_pointer(&run->cluster, cluster_free);
    g_clear_pointer(&run->console, console_free);
    g_clear_pointer(&run->log, event_log_free);
    g_clear_pointer(&run->folder, run_folder_free);
    g_free(run->home);
}

int foreground_run(Job *job, const RunOptions *options, GError **error) {
    Foreground run = {options, g_get_monotonic_time(), .signals.fd = -1};
    if (!loop_open(&run.loop, error))
        return STATUS_REFUSED;
    if (foreground_open(&run, &run.failure)) {
        foreground_assemble(&run, job);
        if (engine_submit(run.engine, job, JOB_ID, &run.failure))
            foreground_warn(&run, job);
        uv_run(&run.loop, UV_RUN_NOWAIT);
        foreground_loop(&run);
    }
    foreground_close(&run);
    int status = run.failure ? STATUS_REFUSED : run.status;
    if (run.failure)
        g_propagate_error(error, run.failure);
    return run.signals.first ? STATUS_SIGNAL + run.signals.first : status;
}
