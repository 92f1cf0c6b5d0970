/* Outlets. A descriptor that others share can't be made non-blocking, so it is polled instead. */
#include "runner/report/outlet.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "conf/error.h"

enum { INTERRUPTED_PATIENCE_MS = 1000 };

Outlet *outlet_new(int fd, const char *name, const Signals *signals) {
    Outlet *outlet = g_new(Outlet, 1);
    *outlet = (Outlet){fd, g_strdup(name), signals, .pending = g_string_new(NULL)};
    fstat(fd, &outlet->file);
    return outlet;
}

void outlet_free(Outlet *outlet) {
    g_string_free(outlet->pending, true);
    g_free(outlet->name);
    g_free(outlet);
}

void outlet_add_text(Outlet *outlet, const char *text, size_t size) {
    if (!outlet->abandoned)
        g_string_append_len(outlet->pending, text, (gssize)size);
}

/* How much can be written without blocking; 0 for nothing. */
static size_t outlet_wait(Outlet *outlet) {
    if (S_ISREG(outlet->file.st_mode))
        return SSIZE_MAX;
    struct pollfd polls[] = {{outlet->fd, POLLOUT}, {outlet->signals->fd, POLLIN}};
    int patience_ms = outlet->signals->first ? INTERRUPTED_PATIENCE_MS : -1;
    outlet->abandoned = TEMP_FAILURE_RETRY(poll(polls, G_N_ELEMENTS(polls), patience_ms)) == 0;
    return polls[0].revents ? PIPE_BUF : 0;
}

bool outlet_flush(Outlet *outlet) {
    GString *pending = outlet->pending;
    size_t done = 0;
    for (size_t room; done < pending->len && !outlet->abandoned && (room = outlet_wait(outlet));) {
        ssize_t written = write(outlet->fd, pending->str + done, MIN(room, pending->len - done));
        if (written >= 0)
            done += written;
        else if (errno != EINTR && errno != EAGAIN)
            outlet->abandoned = (outlet->error = errno);
    }
    g_string_erase(pending, 0, outlet->abandoned ? -1 : (gssize)done);
    return !pending->len;
}

bool outlet_check(const Outlet *outlet, GError **error) {
    errno = outlet->error;
    return !errno || error_set_errno(error, "cannot write to %s", outlet->name);
}

bool descriptor_is_path(int fd, const char *path) {
    struct stat one;
    struct stat other;
    return fstat(fd, &one) == 0 && stat(path, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}
