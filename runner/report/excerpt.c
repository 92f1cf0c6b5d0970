/* Excerpts. */
#include "runner/report/excerpt.h"

#include <unistd.h>

/* Enough for the stacks of a JVM with a few dozen threads. */
enum { EXCERPT_LINES = 500, EXCERPT_BYTES = 65536 };

off_t excerpt_start(int log) {
    off_t start = MAX(lseek(log, 0, SEEK_END) - EXCERPT_BYTES, 0);
    g_autofree char *text = g_malloc(EXCERPT_BYTES);
    ssize_t size = pread(log, text, EXCERPT_BYTES, start);
    const char *line = NULL;
    int lines = 0;
    for (ssize_t i = size - 2; i >= 0 && lines < EXCERPT_LINES; i--)
        if (text[i] == '\n') {
            line = text + i + 1;
            lines++;
        }
    return line && (start || lines == EXCERPT_LINES) ? start + (line - text) : start;
}
