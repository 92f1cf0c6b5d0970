/* The audience. */
#include "runner/commands/audience.h"

#include <unistd.h>

#include "runner/commands/command.h"
#include "runner/report/live.h"
#include "runner/report/text.h"
#include "runner/store/recorder.h"

enum { DRAW_EVERY_MS = 100, DRAW_AT_MOST_EVERY_MS = 20, TAIL_EVERY_MS = 50 };

Audience audience_open(const Workload *workload, const RunOptions *options, const char *run,
                       bool echoes, const Signals *signals) {
    bool events_on_stdout = g_strcmp0(options->events, "-") == 0;
    bool stdout_taken = events_on_stdout || !g_strcmp0(options->reports.paths[REPORT_JUNIT], "-") ||
                        !g_strcmp0(options->reports.paths[REPORT_HTML], "-");
    bool copies =
        workload->single && (options->output == OUTPUT_UNSET || options->output == OUTPUT_ALL);
    ConsoleStyle style = {.output = !copies  ? options->output
                                    : echoes ? OUTPUT_NONE
                                             : OUTPUT_ALL,
                          .single = workload->single,
                          .quiet = options->quiet,
                          .qualified = workload->jobs->len > 1,
                          .may_redraw = !events_on_stdout,
                          .stdout_fd = stdout_taken ? STDERR_FILENO : STDOUT_FILENO,
                          .run = run};
    return (Audience){workload,        options, run, console_new(&style, signals),
                      style.stdout_fd, copies};
}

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

void audience_follow(Audience *audience, const Event *event) {
    const Workload *workload = audience->workload;
    const Exit *exit = event->kind == EVENT_EXITED ? event->exited.exit : NULL;
    console_show(audience->console, event);
    if (exit && workload->single)
        audience->status = exit_status(exit);
    if (exit && workload->history && exit_is_timing(exit) && !event->allocation->request)
        history_note(workload->history, event->job, event->allocation->task, exit->wall_ms);
    if (event->kind == EVENT_FINISHED && event->finished.result != RESULT_PASSED &&
        !audience->status)
        audience->status = STATUS_FAILED;
    if (event->kind == EVENT_REFUSED)
        audience->status = STATUS_REFUSED;
}

void audience_tell(const Audience *audience, const GPtrArray *notices) {
    for (size_t i = 0; i < notices->len; i++)
        console_say(audience->console, "skerry: %s", (char *)notices->pdata[i]);
}

int64_t audience_refresh(Audience *audience, int64_t elapsed_ms, const Engine *engine) {
    int64_t patience_ms = console_tail(audience->console) ? TAIL_EVERY_MS : -1;
    if (!console_is_live(audience->console))
        return patience_ms;
    const Task *next[LIVE_NEXT_MOST];
    bool due = elapsed_ms >= audience->drawn_ms + DRAW_AT_MOST_EVERY_MS;
    if (due)
        console_draw(audience->console, audience->drawn_ms = elapsed_ms, next,
                     engine ? engine_peek(engine, next, LIVE_NEXT_MOST) : 0);
    return patience_least(patience_ms, due ? DRAW_EVERY_MS : DRAW_AT_MOST_EVERY_MS);
}

bool audience_close(Audience *audience, GError **error) {
    g_autoptr(GError) trouble = NULL;
    const Reports *reports = &audience->options->reports;
    g_clear_pointer(&audience->console, console_free);
    if (audience->workload->history && !history_save(audience->workload->history, &trouble))
        line_print(stderr, "skerry: %s", trouble->message);
    g_autoptr(Record) record = reports_wanted(reports) ? record_read(audience->run, error) : NULL;
    return !reports_wanted(reports) || (record && reports_write(reports, record, error));
}
