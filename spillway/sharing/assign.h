/* Giving a job its own forwarders. These need an administrator. */
#pragma once

#include "core/setup/config.h"

/* `servers` is "auto", or a host list of names such as lwfsd-0, or of the config's hosts. */
int assign_forwarders(const struct config *config, const char *job, const char *servers,
		      struct problem *problem);

/* Does nothing if the job has none. */
int assign_clear(const struct config *config, const char *job, struct problem *problem);
