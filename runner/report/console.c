/* The console. */
#include "runner/report/console.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "runner/report/excerpt.h"
#include "runner/report/outlet.h"
#include "runner/report/text.h"

enum { LISTED_MOST = 50, CHUNK_BYTES = 65536 };

struct Console {
    ConsoleStyle style;
    Outlet *outlets[STREAMS];
    bool one_file; /* both streams end up in the same place */
    bool refused;
    int64_t copies;
    int64_t decided;
    GPtrArray *failures; /* the first few, as lines of the summary */
    GPtrArray *flakes;
};

Console *console_new(const ConsoleStyle *style, const Signals *signals) {
    Console *console = g_new(Console, 1);
    *console = (Console){*style,
                         {outlet_new(style->stdout_fd, "standard output", signals),
                          outlet_new(STDERR_FILENO, "standard error", signals)},
                         descriptor_is_path(style->stdout_fd, "/proc/self/fd/2"),
                         .failures = g_ptr_array_new_with_free_func(g_free),
                         .flakes = g_ptr_array_new_with_free_func(g_free)};
    return console;
}

void console_free(Console *console) {
    for (int stream = 0; stream < STREAMS; stream++)
        outlet_free(console->outlets[stream]);
    g_ptr_array_unref(console->failures);
    g_ptr_array_unref(console->flakes);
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

static void console_write(Console *console, int stream, const char *text, size_t size) {
    outlet_add_text(console->outlets[stream], text, size);
    console_flush(console);
}

void console_say(Console *console, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = text_printable(text);
    outlet_add_text(console->outlets[STREAM_STDERR], line, strlen(line));
    console_write(console, STREAM_STDERR, "\n", 1);
}

static void log_show(Console *console, const Allocation *allocation, int stream) {
    g_autofree char *path = g_build_filename(allocation->dir, STREAM_NAMES[stream], NULL);
    int log = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (log < 0)
        return;
    bool whole = console->style.output == OUTPUT_ALL;
    off_t place = whole ? 0 : excerpt_start(log);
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
    if (last != '\n' && (stream == STREAM_STDERR || console->one_file || !whole))
        console_write(console, stream, "\n", 1);
}

static void logs_show(Console *console, const Allocation *allocation, bool failed) {
    Output output = console->style.output;
    for (int stream = 0; stream < STREAMS; stream++)
        if (output == OUTPUT_ALL || (output == OUTPUT_FAILED && failed))
            log_show(console, allocation, stream);
}

/* The name, and what there is to say of how the attempt ended. */
static const char *attempt_describe(const Allocation *allocation, const Exit *exit,
                                    Verdict verdict) {
    g_autoptr(GString) text = g_string_new(allocation_name(allocation));
    bool remarks = exit->log_error || exit->forks_refused;
    if (exit->message && (verdict != VERDICT_SKIPPED || remarks))
        g_string_append_printf(text, " %s", exit->message);
    else if (verdict == VERDICT_FLAKY)
        g_string_append(text, " passed.");
    else
        g_string_append_printf(text, " (%s)", time_format(exit->wall_ms).text);
    if (allocation->attempt > 1 || verdict == VERDICT_RETRY)
        g_string_append_printf(text, " That was attempt %" PRId64 " of %" PRId64 ".",
                               allocation->attempt, allocation->task->retries + 1);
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
    bool failed = verdict == VERDICT_FAILED || verdict == VERDICT_RETRY;
    console->decided += verdict != VERDICT_RETRY;
    if (failed || event->exited.exit->log_error || !console->style.quiet)
        console_say(console, "[%*" PRId64 "/%" PRId64 "] %-7s %s",
                    (int)strlen(count_format(console->copies).text), console->decided,
                    console->copies, verdict == VERDICT_FAILED ? "FAILED" : VERDICT_NAMES[verdict],
                    description);
    logs_show(console, event->allocation, failed);
    GPtrArray *list = verdict == VERDICT_FLAKY ? console->flakes : console->failures;
    if ((verdict == VERDICT_FAILED || verdict == VERDICT_FLAKY) && list->len < LISTED_MOST)
        g_ptr_array_add(list, g_strdup(description));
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
    const int64_t *counts = event->finished.counts;
    Result result = event->finished.result;
    if (console->style.quiet && result == RESULT_PASSED && !counts[VERDICT_FLAKY])
        return;
    list_show(console, "Flaky", console->flakes, counts[VERDICT_FLAKY]);
    list_show(console, "Failed", console->failures, counts[VERDICT_FAILED]);
    g_autoptr(GString) tally = g_string_new(NULL);
    for (Verdict verdict = 0; verdict < VERDICTS; verdict++)
        if (counts[verdict] || verdict == VERDICT_PASSED)
            g_string_append_printf(tally, "%s%" PRId64 " %s", verdict ? ", " : "", counts[verdict],
                                   verdict == VERDICT_NOT_RUN ? "not run" : VERDICT_NAMES[verdict]);
    console_write(console, STREAM_STDERR, "\n", 1);
    console_say(console, "%s%s in %s. Logs and events are in %s",
                result == RESULT_CANCELLED ? "Cancelled: " : "", tally->str,
                time_format(event->elapsed_ms).text, console->style.run);
}

void console_show(Console *console, const Event *event) {
    if (event->kind == EVENT_SUBMITTED)
        console->copies += job_count_copies(event->job);
    console->refused |= event->kind == EVENT_REFUSED;
    if (event->kind == EVENT_EXITED)
        (console->style.single ? single_show : progress_show)(
            console, event,
            attempt_describe(event->allocation, event->exited.exit, event->exited.verdict));
    if (event->kind == EVENT_FINISHED && !console->style.single && !console->refused)
        summary_show(console, event);
}
