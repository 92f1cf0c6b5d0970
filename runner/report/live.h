/* The live view: a few lines at the foot of a terminal that show the budget in use, what runs and
 * what waits. It only makes the text; the console writes it. */
#pragma once

#include "runner/engine/event.h"

enum { LIVE_NEXT_MOST = 6 };

typedef struct Live Live;

typedef struct {
    int64_t elapsed_ms;
    int64_t undecided; /* copies */
    int64_t failed;
    const Task *const *next;
    size_t next_count;
} Moment;

Live *live_new(void);
void live_free(Live *live);

void live_follow(Live *live, const Event *event);

/* Both append to `out`. Drawing erases what was there. */
void live_draw(Live *live, const Moment *moment, GString *out);
void live_erase(Live *live, GString *out);
