/* The namespaces of a private network and of the strict sandbox. */
#pragma once

#include "conf/units.h"

typedef enum { ISOLATION_NONE, ISOLATION_NETWORK, ISOLATION_STRICT, ISOLATIONS } Isolation;

/* Made before the clone, after which our own ids can't be read. */
typedef struct {
    int flags; /* for clone */
    Figure user_map;
    Figure group_map;
} Namespaces;

Namespaces namespaces_plan(Isolation isolation);

/* These two are async-signal-safe, and like a system call they return -1 and set errno. The first
 * is for the new child: it maps our ids to themselves and brings up the loopback. */
int namespaces_enter(const Namespaces *namespaces);
int capabilities_drop(void);

/* Tries it in a child. The error is the cause. */
bool namespaces_probe(Isolation isolation, GError **error);

/* What would most likely mend a failed probe. */
const char *namespaces_remedy(void);
