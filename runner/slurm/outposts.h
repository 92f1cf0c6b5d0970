/* A batch's other nodes, as its engine sees them. On each, srun starts `skerry slurm-node`, which
 * holds the keepers. */
#pragma once

#include "runner/engine/rig.h"
#include "runner/slurm/tools.h"

/* Slurm sets it for each node, so each gives its own to the evaluators that chose no other. */
#define NODE_GPUS "CUDA_VISIBLE_DEVICES"

typedef struct Outposts Outposts;

/* All of it is borrowed. Sets the rig's `afar`, so it comes before rig_assemble. */
Outposts *outposts_new(Rig *rig, const GArray *machines);

/* Starts them, and waits until each has answered. */
bool outposts_open(Outposts *outposts, const Batch *batch, GError **error);

/* Fails once one is gone, which ends the batch. */
bool outposts_check(const Outposts *outposts, GError **error);

/* Waits until each has cleaned up. The loop must run once more. */
void outposts_free(Outposts *outposts);

/* Where a node keeps its claims, which only it can judge. */
char *node_home_make(const char *home, GError **error);
