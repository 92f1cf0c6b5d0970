/* The archive. A run's events file is a copy of what is stored, and each line has its place in it,
 * so one that is written twice does no harm. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "launch/folder.h"
#include "runner/server/server.h"
#include "runner/store/run_folder.h"

enum { CLUSTER_EVENTS_KEPT = 100000, PASSAGE_MOST_BYTES = 65536 };

/* Lines that follow each other in one file. */
typedef struct {
    char *folder;
    off_t place;
    GString *text;
    int64_t seq; /* of the last */
} Passage;

/* What fails for want of room is tried again. A folder that was removed stays so. */
static void passage_write(Server *server, Passage *passage) {
    g_autofree char *folder = g_steal_pointer(&passage->folder);
    if (!folder)
        return;
    g_autofree char *path = g_build_filename(folder, RUN_EVENTS, NULL);
    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
    errno = ENOSPC;
    server->unpublished |= fd >= 0 &&
                           pwrite(fd, passage->text->str, passage->text->len, passage->place) !=
                               (ssize_t)passage->text->len &&
                           (errno == ENOSPC || errno == EDQUOT);
    server->published = MAX(server->published, server->unpublished ? 0 : passage->seq);
    close(fd);
    g_string_truncate(passage->text, 0);
}

#define LINES                                                                                      \
    "SELECT seq, line, place, folder FROM events CROSS JOIN jobs ON jobs.id = job CROSS JOIN "     \
    "runs ON runs.id = run "

static void lines_publish(Server *server, sqlite3_stmt *rows) {
    g_autoptr(GString) text = g_string_new(NULL);
    Passage passage = {.text = text};
    while (state_step(server->state, rows)) {
        off_t place = sqlite3_column_int64(rows, 2);
        if (g_strcmp0(passage.folder, row_text(rows, 3)) != 0 || text->len > PASSAGE_MOST_BYTES ||
            place != passage.place + (off_t)text->len) {
            passage_write(server, &passage);
            passage = (Passage){g_strdup(row_text(rows, 3)), place, text};
        }
        g_string_append(text, row_text(rows, 1));
        passage.seq = sqlite3_column_int64(rows, 0);
    }
    passage_write(server, &passage);
}

void archive_rewrite(Server *server) {
    State *state = server->state;
    sqlite3_stmt *rows = state_ask(state, "SELECT folder FROM runs WHERE open > 0", "");
    while (state_step(state, rows)) {
        g_autofree char *path = g_build_filename(row_text(rows, 0), RUN_EVENTS, NULL);
        close(open(path, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    }
    lines_publish(server, state_ask(state, LINES "WHERE open > 0 AND seq <= ? ORDER BY seq", "i",
                                    server->published));
}

void archive_publish(Server *server) {
    server->unpublished = false;
    lines_publish(server, state_ask(server->state, LINES "WHERE seq > ? ORDER BY seq", "i",
                                    server->published));
    server->unpublished |= !state_check(server->state, NULL);
    server->published = server->unpublished ? server->published : server->seq;
}

/* Failures are still counted, and apart those that no one has waited for, so that `skerry wait` is
 * not green. */
static void run_drop(State *state, int64_t id) {
    int64_t last = id - 1 + STATE_DO(state, "SELECT jobs FROM runs WHERE id = ?", "i", id);
    g_autofree char *folder = state_text(
        state, state_ask(state, "SELECT folder FROM runs WHERE id = ? AND own", "i", id));
    if (folder)
        folder_remove(folder);
    const char *tally =
        "REPLACE INTO facts SELECT ?3, count(*) + ifnull((SELECT value FROM facts WHERE name = "
        "?3), "
        "0) FROM jobs WHERE id BETWEEN ?1 AND ?2 AND awaited <= ?4 AND result != 'passed'";
    STATE_DO(state, tally, "iisi", id, last, "forgotten", INT64_C(0));
    STATE_DO(state, tally, "iisi", id, last, "pruned_failures", INT64_C(1));
    STATE_DO(state, "DELETE FROM events WHERE job BETWEEN ? AND ?", "ii", id, last);
    STATE_DO(state, "DELETE FROM jobs WHERE id BETWEEN ? AND ?", "ii", id, last);
    STATE_DO(state, "DELETE FROM runs WHERE id = ?", "i", id);
}

void archive_prune(Server *server) {
    State *state = server->state;
    state_begin(state, false);
    for (int64_t id;
         (id = STATE_DO(state,
                        "SELECT id FROM runs WHERE open = 0 ORDER BY ended DESC LIMIT 1 OFFSET ?",
                        "i", server->shape.keep));)
        run_drop(state, id);
    STATE_DO(state, "DELETE FROM events WHERE job = 0 AND seq < ?", "i",
             server->seq - CLUSTER_EVENTS_KEPT);
    state_note(state, "published", count_format(server->published).text);
    state_commit(state, NULL);
}
