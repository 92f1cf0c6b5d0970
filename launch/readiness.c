/* Readiness. Each condition stays met once it has been. */
#include "launch/readiness.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LINE_MAX_BYTES = 65536,
    QUOTED_MAX_BYTES = 200,
    PAUSE_LEAST_MS = 10,
    PAUSE_MOST_MS = 200,
    CONNECT_PATIENCE_MS = 10,
};

typedef struct {
    GString *open; /* the line that has not ended yet */
    GString *last; /* that had more than spaces; the streams of an evaluator share one */
} Lines;

enum { LINES_PROBE = STREAMS, LINES };

struct Readiness {
    const Check *check;
    GRegex *regex; /* NULL once it has matched */
    bool connected;
    bool succeeded;
    int probe_output; /* -1 unless the command is running */
    char *probe_fate; /* of the last that ended; or NULL */
    bool hopeless;
    int64_t due_ms;
    Lines lines[LINES];
};

Readiness *readiness_new(const Check *check) {
    Readiness *readiness = g_new(Readiness, 1);
    *readiness =
        (Readiness){check,        check->log ? ready_pattern_compile(check->log, NULL) : NULL,
                    !check->port, !*check->command,
                    -1,           .due_ms = check->after_ms};
    for (int i = 0; i < LINES; i++)
        readiness->lines[i] =
            (Lines){g_string_new(NULL),
                    i == STREAM_STDERR ? readiness->lines[STREAM_STDOUT].last : g_string_new(NULL)};
    return readiness;
}

void readiness_free(Readiness *readiness) {
    g_clear_pointer(&readiness->regex, g_regex_unref);
    if (readiness->probe_output >= 0)
        close(readiness->probe_output);
    for (int i = 0; i < LINES; i++) {
        g_string_free(readiness->lines[i].open, true);
        if (i != STREAM_STDERR)
            g_string_free(readiness->lines[i].last, true);
    }
    g_free(readiness->probe_fate);
    g_free(readiness);
}

/* A line that is still open is tried too, since a prompt never ends. */
void readiness_read(Readiness *readiness, int stream, const char *bytes, size_t size) {
    const Lines *lines = &readiness->lines[stream];
    GString *line = lines->open;
    for (const char *end = bytes + size; bytes < end;) {
        const char *stop = memchr(bytes, '\n', end - bytes);
        g_string_append_len(line, bytes, (stop ?: end) - bytes);
        bytes = stop ? stop + 1 : end;
        size_t length = line->len - (line->len && line->str[line->len - 1] == '\r');
        if (stream < STREAMS && readiness->regex &&
            g_regex_match_full(readiness->regex, line->str, (gssize)length, 0,
                               stop ? 0 : G_REGEX_MATCH_NOTEOL, NULL, NULL))
            g_clear_pointer(&readiness->regex, g_regex_unref);
        if (strspn(line->str, " \t") < length)
            g_string_append_len(g_string_truncate(lines->last, 0), line->str,
                                (gssize)MIN(length, QUOTED_MAX_BYTES));
        if (stop || line->len > LINE_MAX_BYTES)
            g_string_erase(line, 0, stop ? -1 : (gssize)line->len - LINE_MAX_BYTES / 2);
    }
}

/* A socket that is given the very port that it calls would connect to itself. */
static bool port_answers(int port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *named = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    if (connect(fd, named, size) < 0)
        poll(&(struct pollfd){fd, POLLOUT}, 1, CONNECT_PATIENCE_MS);
    bool answers = getpeername(fd, named, &size) == 0 && getsockname(fd, named, &size) == 0 &&
                   address.sin_port != htons(port);
    close(fd);
    return answers;
}

static void probe_drain(Readiness *readiness) {
    char bytes[LINE_MAX_BYTES];
    ssize_t size = read(readiness->probe_output, bytes, sizeof bytes);
    readiness_read(readiness, LINES_PROBE, bytes, MAX(size, 0));
}

static void pause_begin(Readiness *readiness, int64_t now_ms) {
    readiness->due_ms = now_ms + CLAMP(now_ms / 10, PAUSE_LEAST_MS, PAUSE_MOST_MS);
}

bool readiness_was_met(const Readiness *readiness) {
    return !readiness->regex && readiness->connected && readiness->succeeded;
}

/* The command comes last, since it costs the most. */
ReadinessStep readiness_step(Readiness *readiness, int64_t now_ms, bool frozen) {
    const Check *check = readiness->check;
    bool due = now_ms >= readiness->due_ms;
    if (due)
        pause_begin(readiness, now_ms);
    if (due && readiness->probe_output >= 0)
        probe_drain(readiness);
    if (due && !frozen && !readiness->connected)
        readiness->connected = port_answers(check->port);
    if (!frozen && now_ms >= check->after_ms && readiness_was_met(readiness))
        return READINESS_MET;
    if (now_ms >= check->timeout_ms || readiness->hopeless)
        return READINESS_LATE;
    bool idle = readiness->probe_output < 0 && !readiness->succeeded;
    return due && !frozen && idle && readiness->connected && !readiness->regex ? READINESS_PROBE
                                                                               : READINESS_PENDING;
}

int64_t readiness_due_ms(const Readiness *readiness) {
    return readiness->hopeless ? 0 : MIN(readiness->due_ms, readiness->check->timeout_ms);
}

void readiness_probing(Readiness *readiness, int output) {
    fcntl(output, F_SETFL, O_NONBLOCK);
    readiness->probe_output = output;
    g_string_truncate(readiness->lines[LINES_PROBE].open, 0);
    g_string_truncate(readiness->lines[LINES_PROBE].last, 0);
}

void readiness_probed(Readiness *readiness, int status, int64_t now_ms) {
    probe_drain(readiness);
    close(readiness->probe_output);
    readiness->probe_output = -1;
    readiness->succeeded = status == 0;
    pause_begin(readiness, now_ms);
    if (!WIFEXITED(status))
        return;
    const GString *said = readiness->lines[LINES_PROBE].last;
    g_free(readiness->probe_fate);
    readiness->probe_fate =
        g_strdup_printf("last exited with code %d%s%s%s", WEXITSTATUS(status),
                        said->len ? " (\"" : "", said->str, said->len ? "\")" : "");
}

void readiness_give_up(Readiness *readiness, const GError *cause) {
    readiness->hopeless = true;
    g_free(readiness->probe_fate);
    readiness->probe_fate = g_strconcat("could not start: ", cause->message, NULL);
}

const char *readiness_explain(const Readiness *readiness, Arena *arena) {
    const Check *check = readiness->check;
    const GString *last = readiness->lines[STREAM_STDOUT].last;
    const char *unmet =
        readiness->regex ? arena_printf(arena, "no line of its output matched \"%s\"", check->log)
        : !readiness->connected
            ? arena_printf(arena, "nothing listened on 127.0.0.1:%d", check->port)
        : !readiness->succeeded
            ? arena_printf(arena, "its ready command %s", readiness->probe_fate ?: "never ended")
            : "it was paused";
    return arena_printf(arena, "%s%s %s%s%s", unmet, g_str_has_suffix(unmet, ".") ? "" : ".",
                        last->len ? "Its output ends with \"" : "It wrote nothing", last->str,
                        last->len ? "\"." : ".");
}
