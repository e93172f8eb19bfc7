/* How a server shares itself among jobs, together with the other servers. See docs/sharing.md. */
#pragma once

#include "core/setup/role.h"
#include "lwfs/server/backend.h"
#include "lwfs/server/sharing/throttle.h"

struct sharing;

/* Says whether the stored rules can be read. */
int sharing_check(const struct server_role *role, struct problem *problem);

/* `role` and `backend` outlive it. It outlives the server loop that is given it. */
int sharing_open(const struct server_role *role, const struct service_config *service,
		 struct backend *backend, struct sharing **sharing, struct problem *problem);
void sharing_close(struct sharing *sharing);

/* Starts conferring with the other servers, once this one listens. */
int sharing_start(struct sharing *sharing, struct problem *problem);

/* Ends that, before the server loop stops. */
void sharing_stop(struct sharing *sharing);

struct throttle *sharing_throttle(const struct sharing *sharing);
uint32_t sharing_ailments(const struct sharing *sharing);

/* Whether the frame is for serve_sharing(), from a connection that has said HELLO. */
static inline bool op_is_for_sharing(unsigned op)
{
	return op >= OP_PEER && op <= OP_PROBE;
}
