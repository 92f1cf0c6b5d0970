/* The seat: a home's one place for a server. Whoever holds its lock serves. */
#pragma once

#include "runner/protocol/client.h"
#include "runner/server/shape.h"

char *seat_folder(const char *home);

/* Until this process ends. */
bool seat_take(const char *folder, GError **error);

/* The pid of the server that has it; or 0. */
pid_t seat_holder(const char *folder);

/* The same for every server of this home, and short enough for a socket. */
char *seat_make_socket_path(const char *folder, GError **error);

/* Removes what that made, once the socket is gone. */
void seat_tidy(const char *folder);

/* Connects to the server, and starts one of that shape in the background if none runs. */
Client *seat_summon(const char *home, const Shape *shape, GError **error);

/* Tells the server that someone has seen the results of those jobs. `client` may be NULL. From 0,
 * it is also for those that were pruned. */
void seat_mark_awaited(Client *client, int64_t first, int64_t last);
