/* The cluster. */
#include "conf/cluster.h"

const Key BUDGET_KEYS[] = {
    {"budget-memory", 0, KEY_SIZE, offsetof(Amount, memory_bytes), MIB, 1024 * TIB,
     .help = "memory for all containers together (default: 90% of what is usable)"},
    {"budget-cores", 'j', KEY_CORES, offsetof(Amount, millicores), 10,
     1000000 * MILLICORES_PER_CORE,
     .help = "cores for all containers together (default: all that are usable)"},
    {0},
};

Amount budget_resolve(Amount asked, Amount usable) {
    return (Amount){asked.memory_bytes ?: usable.memory_bytes / 10 * 9,
                    asked.millicores ?: usable.millicores};
}

Cluster *cluster_new(Amount budget) {
    Cluster *cluster = g_new(Cluster, 1);
    *cluster = (Cluster){g_array_new(false, false, sizeof(Node)), MIB, 0.15};
    budget.memory_bytes -= budget.memory_bytes % cluster->quantum_bytes;
    Node local = {"local", budget};
    g_array_append_val(cluster->nodes, local);
    return cluster;
}

void cluster_free(Cluster *cluster) {
    g_array_unref(cluster->nodes);
    g_free(cluster);
}

const Node *cluster_node(const Cluster *cluster, size_t index) {
    return &g_array_index(cluster->nodes, Node, index);
}

Amount cluster_largest(const Cluster *cluster) {
    Amount largest = {0};
    for (size_t i = 0; i < cluster->nodes->len; i++) {
        Amount size = cluster_node(cluster, i)->size;
        largest.memory_bytes = MAX(largest.memory_bytes, size.memory_bytes);
        largest.millicores = MAX(largest.millicores, size.millicores);
    }
    return largest;
}

Amount cluster_size_grant(const Cluster *cluster, Amount asked) {
    Amount node = cluster_largest(cluster);
    int64_t quantum = cluster->quantum_bytes;
    int64_t millicores = asked.millicores ?: MIN(MILLICORES_PER_CORE, node.millicores);
    if (asked.memory_bytes)
        return (Amount){(asked.memory_bytes + quantum - 1) / quantum * quantum, millicores};
    int64_t share = (int64_t)((__int128)node.memory_bytes * MIN(millicores, node.millicores) /
                              MAX(node.millicores, 1));
    return (Amount){MAX(share / quantum, 1) * quantum, millicores};
}
