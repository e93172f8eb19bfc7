/* Choosing a job's forwarders from what is known of it and of them. */
#pragma once

#include "spillway/sharing/decree.h"

/* `program` may be NULL. An empty set says that it needs none of its own. */
int choose_forwarders(struct decree *decree, const char *job, struct server_set *chosen,
		      struct problem *reason);
