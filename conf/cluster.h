/* The cluster: the budget, as named nodes, and the rules for cutting it into containers. */
#pragma once

#include "conf/key.h"
#include "conf/units.h"

typedef struct {
    const char *name;
    Amount size;
} Node;

typedef struct {
    GArray *nodes; /* of Node */
    int64_t quantum_bytes;
    double heap_slack; /* the part of a grant that a managed heap leaves to its runtime */
} Cluster;

/* The keys of an Amount that is the whole budget. */
extern const Key BUDGET_KEYS[];

/* What is 0 in `asked` comes from what this process may use. */
Amount budget_resolve(Amount asked, Amount usable);

/* One node, `local`, that holds the budget. */
Cluster *cluster_new(Amount budget);
void cluster_free(Cluster *cluster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cluster, cluster_free)

const Node *cluster_node(const Cluster *cluster, size_t index);

/* The most memory and the most cores that any node has. */
Amount cluster_largest(const Cluster *cluster);

/* The grant for a task that asks for `asked`: defaults for what is 0, memory in whole quanta. */
Amount cluster_size_grant(const Cluster *cluster, Amount asked);
