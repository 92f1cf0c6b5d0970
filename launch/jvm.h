/* What is particular to JVMs: their options, and asking them for their threads' stacks. */
#pragma once

#include "launch/message.h"

/* The heading that follows a dump's stacks and its account of deadlocks. */
#define JVM_STACKS_END "\nHeap\n"

/* As runtime_size, once the launch holds the heap that its grant would give it. */
bool jvm_size(Launch *launch, Arena *arena, GError **error);

/* Asks each JVM among our descendants to print its stacks, and returns how many there were. */
int jvm_request_stacks(void);
