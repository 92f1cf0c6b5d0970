/* Somewhere that the engine writes. A slow reader holds the engine up, so nothing is lost and
 * little is buffered, but it never keeps a signal from being handled. */
#pragma once

#include <sys/stat.h>

#include "runner/engine/signals.h"

typedef struct {
    int fd; /* borrowed */
    char *name;
    const Signals *signals;
    struct stat file;
    GString *pending;
    int error;      /* from the first write that failed */
    bool abandoned; /* nothing more is written */
} Outlet;

Outlet *outlet_new(int fd, const char *name, const Signals *signals);
void outlet_free(Outlet *outlet);

void outlet_add_text(Outlet *outlet, const char *text, size_t size);

/* False if it broke off for a signal. Once the run is interrupted, a stalled reader is given up. */
bool outlet_flush(Outlet *outlet);

bool outlet_check(const Outlet *outlet, GError **error);

/* Whether they are the same file. */
bool descriptor_is_path(int fd, const char *path);
