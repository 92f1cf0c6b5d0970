/* The console. */
#include "runner/report/console.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "runner/report/excerpt.h"
#include "runner/report/live.h"
#include "runner/report/outlet.h"
#include "runner/report/text.h"

enum { LISTED_MOST = 50, CHUNK_BYTES = 65536 };

static const char *const COLOURS[] = {
    [VERDICT_PASSED] = "32", [VERDICT_FAILED] = "1;31", [VERDICT_SKIPPED] = "2",
    [VERDICT_FLAKY] = "33",  [VERDICT_NOT_RUN] = "31",  [VERDICT_RETRY] = "33"};

struct Console {
    ConsoleStyle style;
    Outlet *outlets[STREAMS];
    bool one_file; /* both streams end up in the same place */
    bool refused;
    int64_t copies;
    int64_t decided;
    int64_t failed;
    int64_t jobs; /* that have not finished */
    bool cancelled;
    bool coloured;
    Live *live;          /* NULL unless stderr is a terminal */
    GPtrArray *failures; /* the first few, as lines of the summary */
    GPtrArray *flakes;
    GPtrArray *omissions;
    int64_t totals[VERDICTS]; /* of the jobs that have finished */
};

Console *console_new(const ConsoleStyle *style, const Signals *signals) {
    Console *console = g_new(Console, 1);
    *console = (Console){*style,
                         {outlet_new(style->stdout_fd, "standard output", signals),
                          outlet_new(STDERR_FILENO, "standard error", signals)},
                         descriptor_is_path(style->stdout_fd, "/proc/self/fd/2"),
                         .failures = g_ptr_array_new_with_free_func(g_free),
                         .flakes = g_ptr_array_new_with_free_func(g_free),
                         .omissions = g_ptr_array_new_with_free_func(g_free)};
    bool terminal = isatty(STDERR_FILENO) && !g_str_equal(g_getenv("TERM") ?: "dumb", "dumb");
    console->coloured = terminal && !*(g_getenv("NO_COLOR") ?: "");
    if (terminal && style->may_redraw && !style->single && !style->quiet)
        console->live = live_new();
    return console;
}

void console_free(Console *console) {
    for (int stream = 0; stream < STREAMS; stream++)
        outlet_free(console->outlets[stream]);
    g_ptr_array_unref(console->failures);
    g_ptr_array_unref(console->flakes);
    g_ptr_array_unref(console->omissions);
    g_clear_pointer(&console->live, live_free);
    g_free(console);
}

bool console_flush(Console *console) {
    return outlet_flush(console->outlets[STREAM_STDOUT]) &&
           outlet_flush(console->outlets[STREAM_STDERR]);
}

/* With nowhere to complain, only a reader that has gone away matters on stderr. */
bool console_check(const Console *console, GError **error) {
    const Outlet *words = console->outlets[STREAM_STDERR];
    return outlet_check(console->outlets[STREAM_STDOUT], error) &&
           (words->error != EPIPE || outlet_check(words, error));
}

bool console_is_live(const Console *console) {
    return console->live;
}

/* A run in the background leaves the screen to the shell. */
void console_draw(Console *console, int64_t elapsed_ms, const Task *const *next,
                  size_t next_count) {
    if (!console->live)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    Moment moment = {elapsed_ms, console->copies - console->decided, console->failed, next,
                     next_count};
    pid_t foreground = next ? tcgetpgrp(STDERR_FILENO) : 0;
    if (next && console->jobs && (foreground <= 0 || foreground == getpgrp()))
        live_draw(console->live, &moment, text);
    else
        live_erase(console->live, text);
    outlet_add_text(console->outlets[STREAM_STDERR], text->str, text->len);
    console_flush(console);
}

static void console_write(Console *console, int stream, const char *text, size_t size) {
    console_draw(console, 0, NULL, 0);
    outlet_add_text(console->outlets[stream], text, size);
    console_flush(console);
}

/* `start` is our own, and may have colour. */
static void line_write(Console *console, const char *start, const char *text) {
    g_autofree char *printable = text_printable(text);
    g_autofree char *line = g_strconcat(start, printable, "\n", NULL);
    console_write(console, STREAM_STDERR, line, strlen(line));
}

void console_say(Console *console, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    line_write(console, "", text);
}

static void verdict_show(Console *console, Verdict verdict, const char *description) {
    g_autoptr(GString) start = g_string_new(NULL);
    g_string_printf(start, "[%*" PRId64 "/%" PRId64 "] ",
                    (int)strlen(count_format(console->copies).text), console->decided,
                    console->copies);
    if (console->coloured)
        g_string_append_printf(start, "\033[%sm", COLOURS[verdict]);
    g_string_append_printf(start, "%-7s%s ",
                           verdict == VERDICT_FAILED ? "FAILED" : verdict_words(verdict),
                           console->coloured ? "\033[m" : "");
    line_write(console, start->str, description);
}

static GString *name_begin(const Console *console, const Job *job, const char *name) {
    GString *text = g_string_new(NULL);
    if (console->style.qualified)
        g_string_printf(text, "%s/", job->name);
    return g_string_append(text, name);
}

static void log_show(Console *console, const Allocation *allocation, int stream) {
    g_autofree char *path = g_build_filename(allocation->dir, STREAM_NAMES[stream], NULL);
    int log = excerpt_open(allocation->dir, stream);
    if (log < 0)
        return;
    bool whole = console->style.output == OUTPUT_ALL;
    off_t place = whole ? 0 : excerpt_start(log, EXCERPT_BYTES);
    if (!whole)
        console_say(console, "--- %s%s of %s%s%s", place ? "the end of the " : "",
                    STREAM_NAMES[stream], allocation_name(allocation), place ? ", from " : "",
                    place ? path : "");
    g_autofree char *chunk = g_malloc(CHUNK_BYTES);
    char last = '\n';
    for (ssize_t size; (size = pread(log, chunk, CHUNK_BYTES, place)) > 0; place += size) {
        console_write(console, stream, chunk, size);
        last = chunk[size - 1];
    }
    close(log);
    if (last != '\n' && (stream == STREAM_STDERR || console->one_file || console->live || !whole))
        console_write(console, stream, "\n", 1);
}

static void logs_show(Console *console, const Allocation *allocation, bool failed) {
    Output output = console->style.output;
    for (int stream = 0; stream < STREAMS; stream++)
        if (output == OUTPUT_ALL || (output == OUTPUT_FAILED && failed))
            log_show(console, allocation, stream);
}

/* The name, and what there is to say of how the attempt ended. */
static const char *attempt_describe(const Console *console, const Allocation *allocation,
                                    const Exit *exit, Verdict verdict) {
    g_autoptr(GString) text = name_begin(console, allocation->job, allocation_name(allocation));
    bool remarks = exit->log_error || exit->forks_refused || exit->leaked;
    if (exit->message && (verdict == VERDICT_FAILED || verdict == VERDICT_RETRY || remarks))
        g_string_append_printf(text, " %s", exit->message);
    else if (verdict == VERDICT_FLAKY)
        g_string_append(text, " passed.");
    else
        g_string_append_printf(text, " (%s)", time_format(exit->wall_ms).text);
    if (verdict == VERDICT_RETRY && exit->reason == REASON_PREEMPTED)
        g_string_append(text, " It will run again.");
    else if (allocation->attempt > 1 || (verdict == VERDICT_RETRY && allocation->attempts > 1))
        g_string_append_printf(text, " That was attempt %" PRId64 " of %" PRId64 ".",
                               allocation->attempt, allocation->attempts);
    return arena_copy(allocation->arena, text->str);
}

/* An ordinary exit code speaks for itself, and so does a closed pipe. */
static void single_show(Console *console, const Event *event, const char *description) {
    const Exit *exit = event->exited.exit;
    Verdict verdict = event->exited.verdict;
    bool plain = exit->reason == REASON_EXIT || (exit->echo_closed && exit->signal == SIGPIPE);
    logs_show(console, event->allocation, verdict == VERDICT_FAILED || verdict == VERDICT_RETRY);
    if (!plain || exit->log_error || exit->forks_refused || verdict == VERDICT_RETRY ||
        verdict == VERDICT_FLAKY)
        console_say(console, "skerry: %s", description);
}

static void progress_show(Console *console, const Event *event, const char *description) {
    Verdict verdict = event->exited.verdict;
    bool failed = verdict == VERDICT_FAILED ||
                  (verdict == VERDICT_RETRY && event->exited.exit->reason != REASON_PREEMPTED);
    console->decided += verdict != VERDICT_RETRY;
    console->failed += verdict == VERDICT_FAILED;
    if (failed || event->exited.exit->log_error || !console->style.quiet)
        verdict_show(console, verdict, description);
    logs_show(console, event->allocation, failed);
    GPtrArray *list = verdict == VERDICT_FLAKY ? console->flakes : console->failures;
    if ((verdict == VERDICT_FAILED || verdict == VERDICT_FLAKY) && list->len < LISTED_MOST)
        g_ptr_array_add(list, g_strdup(description));
}

/* When a whole job is stopped, the summary's count says enough. */
static void omission_show(Console *console, const Event *event) {
    Verdict verdict = event->omitted.verdict;
    console->decided += event->omitted.copies;
    g_autoptr(GString) text = name_begin(console, event->job, event->omitted.task->name);
    g_string_append_printf(text, " %s", event->omitted.message);
    if (!event->omitted.wholesale && (verdict == VERDICT_NOT_RUN || !console->style.quiet))
        verdict_show(console, verdict, text->str);
    if (!event->omitted.wholesale && verdict == VERDICT_NOT_RUN &&
        console->omissions->len < LISTED_MOST)
        g_ptr_array_add(console->omissions, g_strdup(text->str));
}

static void list_show(Console *console, const char *title, const GPtrArray *lines, int64_t count) {
    if (!lines->len)
        return;
    console_write(console, STREAM_STDERR, "\n", 1);
    console_say(console, "%s:", title);
    for (size_t i = 0; i < lines->len; i++)
        console_say(console, "  %s", (char *)lines->pdata[i]);
    if (count > lines->len)
        console_say(console, "  and %" PRId64 " more", count - lines->len);
}

static void summary_show(Console *console, const Event *event) {
    const int64_t *counts = console->totals;
    if (console->style.quiet && !console->cancelled &&
        counts[VERDICT_PASSED] + counts[VERDICT_SKIPPED] == console->copies)
        return;
    list_show(console, "Flaky", console->flakes, counts[VERDICT_FLAKY]);
    list_show(console, "Not run", console->omissions, counts[VERDICT_NOT_RUN]);
    list_show(console, "Failed", console->failures, counts[VERDICT_FAILED]);
    g_autoptr(GString) tally = g_string_new(NULL);
    for (Verdict verdict = 0; verdict < VERDICTS; verdict++)
        if (counts[verdict] || verdict == VERDICT_PASSED)
            g_string_append_printf(tally, "%s%" PRId64 " %s", verdict ? ", " : "", counts[verdict],
                                   verdict_words(verdict));
    console_write(console, STREAM_STDERR, "\n", 1);
    console_say(console, "%s%s in %s. Logs and events are in %s",
                console->cancelled ? "Cancelled: " : "", tally->str,
                time_format(event->elapsed_ms).text, console->style.run);
}

static void finish_show(Console *console, const Event *event) {
    for (Verdict verdict = 0; verdict < VERDICTS; verdict++)
        console->totals[verdict] += event->finished.counts[verdict];
    console->cancelled |= event->finished.result == RESULT_CANCELLED;
    if (!--console->jobs && !console->style.single && !console->refused)
        summary_show(console, event);
}

void console_show(Console *console, const Event *event) {
    if (console->live)
        live_follow(console->live, event);
    if (event->kind == EVENT_SUBMITTED) {
        console->copies += job_count_copies(event->job);
        console->jobs++;
    }
    console->refused |= event->kind == EVENT_REFUSED;
    if (event->kind == EVENT_EXITED)
        (console->style.single ? single_show : progress_show)(
            console, event,
            attempt_describe(console, event->allocation, event->exited.exit,
                             event->exited.verdict));
    if (event->kind == EVENT_OMITTED && !console->refused)
        omission_show(console, event);
    if (event->kind == EVENT_FINISHED)
        finish_show(console, event);
}
