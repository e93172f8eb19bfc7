/* Giving a job its own forwarders. These need an administrator. */
#pragma once

#include <sys/types.h>

#include "core/setup/config.h"
#include "lwfs/server_set.h"

/* Adds those in a host list of names such as lwfsd-0, or of the config's hosts. It needs no rights.
 */
int find_forwarders(const struct config *config, const char *text, struct server_set *set,
		    struct problem *problem);

/* For a job that has not started. `reason` says why, even on success. */
int assign_automatically(const struct config *config, const char *job, uid_t uid,
			 struct problem *reason);

/* Does nothing if the job has none. */
int assign_clear(const struct config *config, const char *job, struct problem *problem);
