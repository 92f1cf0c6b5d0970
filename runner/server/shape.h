/* A shape: the options that a server is started with. What is 0 or NULL was not given. */
#pragma once

#include "conf/cluster.h"
#include "runner/engine/host.h"

typedef struct {
    ClusterOptions options; /* without the file */
    const char *text;       /* as in a Cluster, as is the next */
    const char *folder;
    Enforce enforce;
    int64_t keep;
} Shape;

extern const Key SERVER_KEYS[];

char *shape_write(const Shape *shape);
bool shape_read(const char *text, Shape *shape, Arena *arena);

/* Fails if the wish has an option that the server, which has that cluster, does not meet. */
bool shape_check(const Shape *wish, const Shape *own, const Cluster *cluster, GError **error);
