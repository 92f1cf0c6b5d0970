/* SKERRY_HOME: the folder that holds a user's recent runs, and the claims of those that are live.
 */
#pragma once

#include <glib.h>

#define HOME_LIVE "live"
#define HOME_RUNS "runs"

/* Makes it if need be, and returns its absolute path. */
char *home_open(GError **error);
