/* The event reader. */
#include "runner/store/event_reader.h"

#include <inttypes.h>
#include <stdio.h>

#include "conf/error.h"
#include "runner/store/run_folder.h"

struct EventReader {
    char *path;
    FILE *file;
    char *line;
    size_t room;
    int64_t number; /* of that line */
    json_t *event;
};

EventReader *event_reader_open(const char *run, GError **error) {
    g_autofree char *path = g_build_filename(run, RUN_EVENTS, NULL);
    FILE *file = fopen(path, "re");
    if (file)
        return g_memdup2(&(EventReader){g_steal_pointer(&path), file}, sizeof(EventReader));
    error_set_errno(error, "cannot read %s", path);
    return NULL;
}

void event_reader_free(EventReader *reader) {
    (void)fclose(reader->file);
    json_decref(reader->event);
    free(reader->line);
    g_free(reader->path);
    g_free(reader);
}

void event_reader_seek(EventReader *reader, int64_t offset) {
    fseeko(reader->file, offset, SEEK_SET);
}

json_t *event_reader_next(EventReader *reader, GError **error) {
    g_clear_pointer(&reader->event, json_decref);
    clearerr(reader->file);
    ssize_t size = getline(&reader->line, &reader->room, reader->file);
    if (ferror(reader->file)) {
        error_set_errno(error, "cannot read %s", reader->path);
    } else if (size > 0 && reader->line[size - 1] != '\n') {
        fseeko(reader->file, -size, SEEK_CUR);
    } else if (size > 0) {
        json_error_t fault;
        reader->number++;
        if (!(reader->event = json_loadb(reader->line, size, 0, &fault)))
            error_set(error, "%s:%" PRId64 ": this event is damaged: %s", reader->path,
                      reader->number, fault.text);
    }
    return reader->event;
}

const char *event_reader_line(const EventReader *reader) {
    return reader->line;
}
