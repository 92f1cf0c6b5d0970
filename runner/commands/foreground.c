/* A run in the foreground. */
#include "runner/commands/foreground.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/error.h"
#include "runner/commands/command.h"
#include "runner/engine/engine.h"
#include "runner/engine/plan.h"
#include "runner/engine/ports.h"
#include "runner/engine/signals.h"
#include "runner/protocol/server.h"
#include "runner/report/live.h"
#include "runner/store/event_log.h"
#include "runner/store/recorder.h"
#include "runner/store/run_folder.h"

enum { DRAW_EVERY_MS = 100, DRAW_AT_MOST_EVERY_MS = 20, TAIL_EVERY_MS = 50 };

typedef struct {
    const Workload *workload;
    const RunOptions *options;
    int64_t origin_us;
    uv_loop_t loop;
    Signals signals;
    uv_timer_t timer; /* wakes the loop for a deadline, or to draw */
    int64_t drawn_ms;
    RunFolder *folder;
    off_t input_start; /* -1 if our input has no place to go back to */
    EventLog *log;
    Console *console;
    Host *host;
    Engine *engine;
    Plan plan;
    Ports *ports;
    Service service;
    Server *server;
    GPtrArray *outsiders; /* of Job: those of drivers that are in no container */
    bool closed;          /* to more of those */
    bool driven;          /* a driver would wait for ever for events that can't be written */
    int status;
    GError *failure; /* Skerry's own, which overrides the status */
} Foreground;

static int exit_status(const Exit *exit) {
    switch (exit->reason) {
    case REASON_EXIT:
        return (int)exit->exit_code;
    case REASON_CANCELLED:
        return STATUS_SIGNAL + SIGTERM;
    case REASON_SIGNAL:
    case REASON_FAULT:
    case REASON_NODE_LOST:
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

/* One that was cut short says nothing of how long its task takes. */
static bool exit_is_timing(const Exit *exit) {
    return exit->reason == REASON_EXIT || exit->reason == REASON_TIMEOUT;
}

static void exit_follow(Foreground *run, const Event *event) {
    const Exit *exit = event->exited.exit;
    if (run->workload->single)
        run->status = exit_status(exit);
    if (run->workload->history && exit_is_timing(exit) && !event->allocation->request)
        history_note(run->workload->history, event->job, event->allocation->task, exit->wall_ms);
    if (exit->echo_error && !run->failure)
        error_set(&run->failure, "cannot pass on the output of %s: %s", event->job->name,
                  exit->echo_error);
}

static void on_event(void *context, const Event *event) {
    Foreground *run = context;
    event_log_add(run->log, event);
    console_show(run->console, event);
    if (event->kind == EVENT_SUBMITTED)
        run->driven |= event->job->has_driver;
    if (event->kind == EVENT_EXITED)
        exit_follow(run, event);
    if (event->kind == EVENT_FINISHED)
        keepers_forget(run->host->keepers, event->job_id);
    if (event->kind == EVENT_FINISHED && event->finished.result != RESULT_PASSED && !run->status)
        run->status = STATUS_FAILED;
    if (event->kind == EVENT_REFUSED)
        run->status = STATUS_REFUSED;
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
    Task task = *allocation->task;
    if (task.test && !task.command &&
        !(task.command = ctest_find_command(&run->options->ctest, allocation->job, &task,
                                            allocation->arena, error)))
        return false;
    return plan_launch(&run->plan, allocation, &task, &launch, error) &&
           (launch.isolation == ISOLATION_NONE ||
            host_provide(run->host, launch.isolation, error)) &&
           keepers_launch(run->host->keepers, allocation, &launch, error);
}

static void on_started(void *context, Allocation *allocation, const Start *start) {
    const Foreground *run = context;
    const Site *site = &run->host->obtained.site;
    Enforced enforced = {site_enforcer(site, CONTROLLER_MEMORY),
                         site_enforcer(site, CONTROLLER_CPU), start->seccomp, start->landlock};
    engine_started(run->engine, allocation, start->pid, enforced);
}

static void on_stop(void *context, const Allocation *allocation, Stop stop) {
    const Foreground *run = context;
    keepers_tell(run->host->keepers, allocation, &(Message){MESSAGE_STOP, .stop = stop});
}

static bool on_pause(void *context, const Allocation *allocation, Pause pause) {
    const Foreground *run = context;
    keepers_tell(run->host->keepers, allocation, &(Message){MESSAGE_PAUSE, .pause = pause});
    return true;
}

static int on_take_port(void *context, GError **error) {
    return ports_take(((const Foreground *)context)->ports, error);
}

static void on_give_port(void *context, int port) {
    ports_give(((const Foreground *)context)->ports, port);
}

static void on_ready(void *context, Allocation *allocation) {
    engine_ready(((const Foreground *)context)->engine, allocation);
}

static void on_paused(void *context, Allocation *allocation) {
    engine_paused(((const Foreground *)context)->engine, allocation);
}

static void on_lingering(void *context, Allocation *allocation, const Exit *exit) {
    const Foreground *run = context;
    engine_lingering(run->engine, allocation, exit);
}

static void on_exited(void *context, Allocation *allocation, const Exit *exit) {
    const Foreground *run = context;
    engine_exited(run->engine, allocation, exit);
}

static void on_interrupt(void *context, int signal) {
    Foreground *run = context;
    run->closed = true;
    engine_cancel(run->engine, "the run was interrupted");
    on_stop(run, NULL, (Stop){REASON_CANCELLED, signal});
}

static void on_suspend(void *context, bool suspended) {
    Foreground *run = context;
    engine_suspend(run->engine, suspended);
    console_draw(run->console, 0, NULL, 0);
}

static int64_t on_adopt(void *context, Job *job, GError **error) {
    g_autoptr(Job) given = job;
    Foreground *run = context;
    int64_t id = run->workload->jobs->len + run->outsiders->len + 1;
    if (run->workload->single)
        return error_set(error, "this run is for one command. Start it with --driver.");
    if (run->closed || run->failure || id > JOBS_PER_RUN_MAX)
        return error_set(error, "this run takes no more jobs");
    if (!run_folder_add_job(run->folder, id, error))
        return 0;
    job->class_name = run->workload->cluster->default_class;
    g_ptr_array_add(run->outsiders, g_steal_pointer(&given));
    return engine_submit(run->engine, job, id, error) ? id : 0;
}

static bool foreground_listen(Foreground *run, GError **error) {
    run->service = (Service){NULL, run->folder->path, run->log, run, on_adopt};
    run->plan.socket = arena_printf(run->host->arena, "%s/socket", run->host->tmp);
    return (run->server = server_open(&run->loop, run->plan.socket, &run->service,
                                      run->host->keepers, error));
}

static bool foreground_take_host(Foreground *run, GError **error) {
    const Workload *workload = run->workload;
    HostWish wish = {workload->home,
                     run->options->enforce,
                     workload->single,
                     &run->loop,
                     {run, on_started, on_ready, on_paused, on_lingering, on_exited}};
    if (!(run->host = host_open(&wish, error)) || !host_check(run->host, wish.enforce, error))
        return false;
    for (Isolation isolation = ISOLATION_NETWORK; isolation < ISOLATIONS; isolation++)
        if (workload->isolations[isolation] && !host_provide(run->host, isolation, error))
            return false;
    return run->host->seccomp || !g_hash_table_size(workload->profiles) ||
           error_set(error, "a seccomp profile needs a kernel built with CONFIG_SECCOMP_FILTER");
}

/* All that can refuse the run comes before anything of an earlier run's is replaced. */
static bool foreground_open(Foreground *run, GError **error) {
    const RunOptions *options = run->options;
    const GPtrArray *jobs = run->workload->jobs;
    return (run->folder = run_folder_reserve(run->workload->home, options->out, error)) &&
           reports_check(&options->reports, error) &&
           (run->log = event_log_open(run->folder->path, options->events, &run->signals, error)) &&
           signals_open(&run->signals, &run->loop, error) && foreground_take_host(run, error) &&
           workload_fit(run->workload, options, run->host->capacity, error) &&
           reports_outdate(&options->reports, ((const Job *)jobs->pdata[0])->name, NULL, error) &&
           run_folder_begin(run->folder, jobs->len, error) && event_log_begin(run->log, error) &&
           foreground_listen(run, error);
}

static void foreground_plan(Foreground *run) {
    const Workload *workload = run->workload;
    struct stat input;
    run->plan = (Plan){run->folder->path,
                       workload->home,
                       run->host->tmp,
                       run->host->mark,
                       run->plan.socket,
                       workload->cluster->heap_slack,
                       run->options->log_max_bytes,
                       .profiles = workload->profiles};
    run->input_start = workload->single ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
    run->plan.spools = workload->single && fstat(STDIN_FILENO, &input) == 0 &&
                       (S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode));
}

static void foreground_assemble(Foreground *run) {
    const RunOptions *options = run->options;
    const Workload *workload = run->workload;
    bool events_on_stdout = g_strcmp0(options->events, "-") == 0;
    bool stdout_taken = events_on_stdout || !g_strcmp0(options->reports.paths[REPORT_JUNIT], "-") ||
                        !g_strcmp0(options->reports.paths[REPORT_HTML], "-");
    ConsoleStyle style = {.output = options->output,
                          .single = workload->single,
                          .quiet = options->quiet,
                          .qualified = workload->jobs->len > 1,
                          .may_redraw = !events_on_stdout,
                          .stdout_fd = stdout_taken ? STDERR_FILENO : STDOUT_FILENO,
                          .run = run->folder->path};
    foreground_plan(run);
    if (workload->single && (options->output == OUTPUT_UNSET || options->output == OUTPUT_ALL)) {
        style.output = OUTPUT_NONE;
        run->plan.echo[STREAM_STDOUT] = style.stdout_fd;
        run->plan.echo[STREAM_STDERR] = STDERR_FILENO;
    }
    run->console = console_new(&style, &run->signals);
    run->ports = ports_new(workload->cluster->ports);
    run->outsiders = g_ptr_array_new_with_free_func((GDestroyNotify)job_free);
    run->engine = run->service.engine = engine_new(
        workload->cluster, (EngineRules){keepers_most(run->host->keepers), options->fail_fast},
        &(EngineHooks){run, on_event, on_clock, on_admit, on_launch, on_stop, on_pause,
                       on_take_port, on_give_port});
    run->signals.hooks = (SignalHooks){run, on_interrupt, on_suspend};
}

static void notices_show(Foreground *run, const GPtrArray *notices) {
    for (size_t i = 0; i < notices->len; i++)
        console_say(run->console, "skerry: %s", (char *)notices->pdata[i]);
}

static void foreground_submit(Foreground *run) {
    const GPtrArray *jobs = run->workload->jobs;
    bool sandboxed = false;
    for (size_t i = 0; i < jobs->len; i++) {
        const Job *job = jobs->pdata[i];
        if (!engine_submit(run->engine, job, (int64_t)i + 1, &run->failure)) {
            engine_cancel(run->engine, "another job was refused");
            return;
        }
        for (size_t place = 0; place < job->tasks->len; place++)
            sandboxed |= job_task(job, place)->sandbox != SANDBOX_NONE;
    }
    g_autoptr(GPtrArray) notices =
        host_notices(run->host, sandboxed, run->workload->cluster->budget);
    notices_show(run, notices);
    notices_show(run, run->workload->notices);
}

/* True once all is written. A reader that has gone ends the run, as SIGPIPE would. */
static bool foreground_flush(Foreground *run) {
    bool written = event_log_flush(run->log);
    written = console_flush(run->console) && written;
    g_autoptr(GError) error = NULL;
    if (run->failure || (event_log_check(run->log, &error) && console_check(run->console, &error)))
        return written;
    run->failure = g_steal_pointer(&error);
    if ((run->failure->code == EPIPE || run->driven) && !run->signals.first)
        on_interrupt(run, SIGTERM);
    return false;
}

static void timer_ring(uv_timer_t *timer) {
    uv_stop(timer->loop);
}

static int64_t patience_cap(int64_t patience_ms, int64_t most_ms) {
    return patience_ms < 0 ? most_ms : MIN(patience_ms, most_ms);
}

static void foreground_wait(Foreground *run) {
    int64_t patience_ms = engine_patience_ms(run->engine);
    if (console_tail(run->console))
        patience_ms = patience_cap(patience_ms, TAIL_EVERY_MS);
    if (console_is_live(run->console)) {
        const Task *next[LIVE_NEXT_MOST];
        int64_t now_ms = on_clock(run);
        bool due = now_ms >= run->drawn_ms + DRAW_AT_MOST_EVERY_MS;
        if (due)
            console_draw(run->console, run->drawn_ms = now_ms, next,
                         engine_peek(run->engine, next, LIVE_NEXT_MOST));
        patience_ms = patience_cap(patience_ms, due ? DRAW_EVERY_MS : DRAW_AT_MOST_EVERY_MS);
    }
    if (patience_ms >= 0)
        uv_timer_start(&run->timer, timer_ring, patience_ms, 0);
    uv_run(&run->loop, UV_RUN_ONCE);
    uv_timer_stop(&run->timer);
}

static void foreground_loop(Foreground *run) {
    uv_timer_init(&run->loop, &run->timer);
    uv_run(&run->loop, UV_RUN_NOWAIT);
    for (;;) {
        bool finished = engine_schedule(run->engine);
        run->closed |= finished;
        if (server_serve(run->server))
            continue;
        if (!foreground_flush(run) || server_send(run->server))
            uv_run(&run->loop, UV_RUN_NOWAIT);
        else if (finished)
            break;
        else
            foreground_wait(run);
    }
    uv_close((uv_handle_t *)&run->timer, NULL);
    g_autoptr(GError) error = NULL;
    if (run->workload->history && !history_save(run->workload->history, &error))
        console_say(run->console, "skerry: %s", error->message);
}

static void foreground_report(Foreground *run) {
    GError **error = run->failure ? NULL : &run->failure;
    g_autoptr(Record) record = record_read(run->folder->path, error);
    if (record)
        reports_write(&run->options->reports, record, error);
}

static void foreground_close(Foreground *run) {
    g_clear_pointer(&run->server, server_close);
    if (run->host)
        host_close(run->host, run->failure ? NULL : &run->failure);
    signals_close(&run->signals);
    uv_run(&run->loop, UV_RUN_DEFAULT);
    uv_loop_close(&run->loop);
    if (run->engine && reports_wanted(&run->options->reports))
        foreground_report(run);
    g_clear_pointer(&run->engine, engine_free);
    g_clear_pointer(&run->outsiders, g_ptr_array_unref);
    g_clear_pointer(&run->ports, ports_free);
    g_clear_pointer(&run->console, console_free);
    g_clear_pointer(&run->log, event_log_free);
    g_clear_pointer(&run->folder, run_folder_free);
}

int foreground_run(const Workload *workload, const RunOptions *options, GError **error) {
    Foreground run = {workload, options, g_get_monotonic_time(), .signals.fd = -1};
    if (!loop_open(&run.loop, error))
        return STATUS_REFUSED;
    if (foreground_open(&run, &run.failure)) {
        foreground_assemble(&run);
        foreground_submit(&run);
        foreground_loop(&run);
    } else {
        reports_outdate(&options->reports, "skerry", run.failure->message, NULL);
    }
    foreground_close(&run);
    int status = run.failure ? STATUS_REFUSED : run.status;
    if (run.failure)
        g_propagate_error(error, run.failure);
    return run.signals.first ? STATUS_SIGNAL + run.signals.first : status;
}
