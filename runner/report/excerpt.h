/* The part of a stored log that a report shows. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Where its last lines start: 0, unless it is longer than a reader would want on a screen. */
off_t excerpt_start(int log);
