/* One request of the kernel's: who made it, and how long to wait on their behalf. */
#pragma once

#include "lwfs/fuse/nodes.h"
#include "lwfs/fuse/users.h"

struct caller {
	struct mount *mount;
	fuse_req_t request; /* NULL for the mount's own work */
	uint64_t tick;	    /* the board's, before anything was asked of the server */
	struct user *user;  /* found at the first need */
	struct waiter waiter;
	uint64_t next_look; /* at its signals, unless the kernel says that one came */
	bool is_paging;	    /* only its death ends a wait: an error would be a SIGBUS */
};

struct caller caller_begin(fuse_req_t request);
void caller_end(struct caller *caller);

#define CALLER(name, request)                                                                      \
	__attribute__((cleanup(caller_end))) struct caller name = caller_begin(request)

/*
 * For work that follows a reply, and waits for ever. The thread that replied is the next to read
 * the device, so it hands that over before it sleeps.
 */
struct caller caller_after_reply(struct mount *mount);

/*
 * For other work of the mount's own that holds a node's mutex. It gives up when the mount ends, so
 * that parting_close_all() can send what is staged, or name it as lost.
 */
struct caller caller_until_parting(struct mount *mount);

static inline struct caller caller_within(struct mount *mount, uint64_t timeout_ns)
{
	return (struct caller){.mount = mount, .waiter = waiter_for(timeout_ns)};
}

/* Makes a request about `node`, with the caller's rights. */
int caller_ask(struct caller *caller, const struct node *node, struct request *request,
	       struct reply *reply);

static inline int caller_lock(struct caller *caller, struct node *node)
{
	return wait_for_mutex(&node->mutex, &caller->waiter);
}

static inline void node_unlock(struct node *node)
{
	pthread_mutex_unlock(&node->mutex);
}
