/*
 * The other servers. They have no leader: each merges what the others know, and fetches the bytes
 * that it lacks. Whichever sees that all have a whole copy of a version publishes it.
 */
#pragma once

#include "rofs/server/visit.h"

/* The thread that catches up. */
void peers_keep_up(struct server *server, void *context);

/* Has it look at once for what the store lacks. */
void peers_wake(struct server *server);

/* Waits, but not long, until a server that has just started knows what the others do. */
void peers_await_news(struct server *server);

/* Waits until every server has a pending version, and publishes it. */
int peers_spread(struct visit *visit, const char *id);

/* Gives our record of a version to each server that can be reached. Returns how many could not. */
unsigned peers_tell(struct server *server, const char *id);

/* Calls store_fence() on each server that can be reached, this one too, and sums the sessions. */
unsigned peers_fence(struct server *server, const char *id, bool is_raised);
