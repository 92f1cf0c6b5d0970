/* SKERRY_HOME: the folder that holds a user's recent runs, and the claims of those that are live.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define HOME_LIVE "live"
#define HOME_RUNS "runs"
#define HOME_SERVER "server"
#define HOME_SERVER_SOCKET "queue"
#define HOME_ANNEX_PREFIX "/tmp/skerry-" /* of that socket's folder, if the home's is too long */

/* Makes it if need be, and returns its absolute path. */
char *home_open(GError **error);

/* Makes it if need be. False unless it is a folder of our own, which in /tmp anyone could have
 * made. */
bool folder_make_own(const char *path);
