/* A run's socket. It learns from the kernel who is calling, and gives each connection a session. */
#pragma once

#include "runner/engine/keepers.h"
#include "runner/protocol/session.h"

typedef struct Server Server;

/* All is borrowed. `service` need have its engine only once the loop runs. */
Server *server_open(uv_loop_t *loop, const char *path, const Service *service,
                    const Keepers *keepers, GError **error);

/* The loop must run once more. */
void server_close(Server *server);

/* Serves the calls that have come. True if a scheduling pass is then due. */
bool server_serve(Server *server);

/* Sends answers and events, which must have been written. True if it has more to send at once. */
bool server_send(Server *server);
