/* One container's life in its keeper, from the launch to the evidence about its end. It ends when
 * its main process does: then what is left is killed, and only then are the counters read. */
#pragma once

#include <poll.h>

#include "launch/message.h"

enum { POLL_ALARM = STREAMS, POLL_FEED, CONTAINER_POLLS };

typedef struct Container Container;

/* All of these outlive the container. */
typedef struct {
    const Launch *launch;
    Group *group;
    int ruleset; /* Landlock's, or -1 */
    Arena *arena;
} Berth;

/* NULL, with nothing left behind but its folder, if it could not start. */
Container *container_start(const Berth *berth, GError **error);

pid_t container_pid(const Container *container);

/* Fills in what to wait for, besides SIGCHLD, and returns poll's timeout. */
int container_wish(const Container *container, struct pollfd polls[CONTAINER_POLLS]);

/* Does what is due. True once the container is over, and container_finish is next. */
bool container_step(Container *container, const struct pollfd polls[CONTAINER_POLLS]);

/* To be called for each SIGCHLD. */
void container_reap(Container *container);

/* Sends `signal`, and KILL after the grace. For REASON_LOST it is the one that the keeper got. */
void container_stop(Container *container, Reason reason, int signal);

/* Stops or continues its processes and its clock. */
void container_pause(Container *container, bool paused);

/* Frees it. */
Exit container_finish(Container *container);
