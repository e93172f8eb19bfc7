/*
 * The export's other servers. Before a client leaves a silent one, it asks its successor to *shun*
 * it. If the successor can reach that server, it ends the client's tenancy there, and agrees once
 * no call of it is under way. If it can't, it agrees after `fence_command`, or at once with none.
 * So no client can have a server fenced that the successor hears.
 */
#pragma once

#include "core/setup/config.h"
#include "lwfs/protocol.h"

struct peers;

/* `config` outlives the result. Returns NULL if there is no memory. */
struct peers *peers_create(const struct config *config, const struct service_config *service,
			   unsigned self);
void peers_free(struct peers *peers);

/* Answers a SHUN. -EAGAIN asks the client to come again. `peers` may be NULL. */
int peers_shun(struct peers *peers, const struct request *request);

/* Starts and awaits fence commands. Its thread has the server's own rights. `peers` may be NULL. */
void peers_tidy(struct peers *peers);
