/* The event log. */
#include "runner/store/event_log.h"

#include <fcntl.h>
#include <unistd.h>

#include "conf/error.h"
#include "runner/report/outlet.h"
#include "runner/report/text.h"
#include "runner/store/run_folder.h"

/* Room is set aside ahead of need, so that a task that fills the disk still gets its record. */
#define RESERVE_BYTES (64 * KIB)

enum { OUTLET_RUN, OUTLET_EXTRA, OUTLETS };

struct EventLog {
    Outlet *outlets[OUTLETS]; /* the second may be NULL */
    bool replaces[OUTLETS];   /* it is a file whose earlier content must go */
    GString *line;
    int64_t written_bytes;
    int64_t reserved_bytes;
};

/* Opening /dev/stdout afresh would lose the place of a `>>`, and write over our other output. */
static bool destination_open(EventLog *log, int place, const char *path, const Signals *signals,
                             GError **error) {
    bool dash = g_str_equal(path, "-");
    int shared = -1;
    for (int fd = STDERR_FILENO; fd >= STDOUT_FILENO; fd--)
        if (dash || (place == OUTLET_EXTRA && descriptor_is_path(fd, path)))
            shared = fd;
    int fd = shared >= 0 ? fcntl(shared, F_DUPFD_CLOEXEC, 0)
                         : open(path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
    if (fd < 0) {
        error_set_errno(error, "cannot write events to %s", path);
        return false;
    }
    log->outlets[place] = outlet_new(fd, dash ? "standard output" : path, signals);
    log->replaces[place] = shared < 0 && log->outlets[place]->file.st_size > 0;
    return true;
}

EventLog *event_log_open(const char *run, const char *extra, const Signals *signals,
                         GError **error) {
    EventLog *log = g_new(EventLog, 1);
    *log = (EventLog){.line = g_string_new(NULL)};
    g_autofree char *path = g_build_filename(run, RUN_EVENTS, NULL);
    if (destination_open(log, OUTLET_RUN, path, signals, error) &&
        (!extra || descriptor_is_path(log->outlets[OUTLET_RUN]->fd, extra) ||
         destination_open(log, OUTLET_EXTRA, extra, signals, error)))
        return log;
    event_log_free(log);
    return NULL;
}

bool event_log_begin(EventLog *log, GError **error) {
    for (int place = 0; place < OUTLETS; place++)
        if (log->replaces[place] && ftruncate(log->outlets[place]->fd, 0) < 0)
            return error_set_errno(error, "cannot empty %s", log->outlets[place]->name);
    return true;
}

void event_log_free(EventLog *log) {
    for (int place = 0; place < OUTLETS && log->outlets[place]; place++) {
        close(log->outlets[place]->fd);
        outlet_free(log->outlets[place]);
    }
    g_string_free(log->line, true);
    g_free(log);
}

static void line_add(EventLog *log) {
    log->written_bytes += (int64_t)log->line->len;
    if (log->written_bytes + RESERVE_BYTES / 2 > log->reserved_bytes) {
        log->reserved_bytes = log->written_bytes + RESERVE_BYTES;
        fallocate(log->outlets[OUTLET_RUN]->fd, FALLOC_FL_KEEP_SIZE, log->written_bytes,
                  RESERVE_BYTES);
    }
    outlet_add_text(log->outlets[OUTLET_RUN], log->line->str, log->line->len);
    if (log->outlets[OUTLET_EXTRA])
        outlet_add_text(log->outlets[OUTLET_EXTRA], log->line->str, log->line->len);
    if (log->outlets[OUTLET_RUN]->pending->len > RESERVE_BYTES)
        event_log_flush(log);
}

void event_log_add(EventLog *log, const Event *event) {
    event_write(log->line, event, g_get_real_time());
    line_add(log);
}

void event_log_add_json(EventLog *log, const json_t *event) {
    json_append_line(g_string_truncate(log->line, 0), event);
    line_add(log);
}

EventReader *event_log_follow(const EventLog *log, GError **error) {
    g_autofree char *run = g_path_get_dirname(log->outlets[OUTLET_RUN]->name);
    EventReader *reader = event_reader_open(run, error);
    if (reader)
        event_reader_seek(reader, log->written_bytes, 0);
    return reader;
}

bool event_log_flush(EventLog *log) {
    return outlet_flush(log->outlets[OUTLET_RUN]) &&
           (!log->outlets[OUTLET_EXTRA] || outlet_flush(log->outlets[OUTLET_EXTRA]));
}

bool event_log_check(const EventLog *log, GError **error) {
    return outlet_check(log->outlets[OUTLET_RUN], error) &&
           (!log->outlets[OUTLET_EXTRA] || outlet_check(log->outlets[OUTLET_EXTRA], error));
}
