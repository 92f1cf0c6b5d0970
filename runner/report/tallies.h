/* Adds up waiting times, utilisation and makespan from events: by job, by user and by class. */
#pragma once

#include <stdio.h>

#include "runner/engine/event.h"

typedef struct Tallies Tallies;

Tallies *tallies_new(Amount budget);
void tallies_free(Tallies *tallies);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tallies, tallies_free)

void tallies_follow(Tallies *tallies, const Event *event);

/* For a span that ends then. What still runs counts up to that time. */
json_t *tallies_json(const Tallies *tallies, int64_t end_ms);

/* The same object, as tables. */
void tallies_print(json_t *tallies, FILE *out);
