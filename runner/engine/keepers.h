/* The engine's keepers: starts them as needed, reuses idle ones, and stands in for one that dies.
 */
#pragma once

#include <uv.h>

#include "launch/claim.h"
#include "runner/engine/event.h"

typedef struct Keepers Keepers;

typedef struct {
    void *context;
    void (*started)(void *context, Allocation *allocation, const Start *start);
    void (*ready)(void *context, Allocation *allocation);
    void (*paused)(void *context, Allocation *allocation);
    void (*lingering)(void *context, Allocation *allocation, const Exit *exit);
    void (*exited)(void *context, Allocation *allocation, const Exit *exit);
} KeeperHooks;

/* All of it is borrowed. `setup` and `filters` are read at a keeper's first launch, and may be
 * filled in later. */
typedef struct {
    uv_loop_t *loop;
    const char *program;
    const Claim *claim;
    const Setup *setup;
    const Filter *filters; /* for each sandbox */
    bool attached;         /* evaluators get our standard input, and keepers our standard output */
    KeeperHooks hooks;
} KeeperTerms;

Keepers *keepers_new(const KeeperTerms *terms);

/* Starts an idle one, and returns its pid, or -1. From then on there is always a keeper to clean
 * up if the engine is killed. */
pid_t keepers_add(Keepers *keepers, GError **error);

/* Lets go of the claim, and waits for each keeper to end. The loop must run once more. */
void keepers_free(Keepers *keepers);

/* How many containers can be held at once, within our limit on descriptors. */
int64_t keepers_most(const Keepers *keepers);

bool keepers_launch(Keepers *keepers, Allocation *allocation, const Launch *launch, GError **error);

/* Sends an order to the keeper that holds this container; or to all that hold one, for NULL. */
void keepers_tell(const Keepers *keepers, const Allocation *allocation, const Message *message);

/* Finds the container that a process is in, or NULL. False if the process is gone. */
bool keepers_find(const Keepers *keepers, pid_t pid, const Allocation **allocation);

/* Lets go of the private network of a job that has finished. */
void keepers_forget(Keepers *keepers, int64_t job_id);
