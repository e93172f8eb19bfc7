/* What lwfsd and hadafsd do alike: the command line, the config, the signals and the files. */
#pragma once

#include "core/setup/role.h"
#include "lwfs/server/backend.h"

struct server_program {
	const char *name, *section, *summary, *served; /* as in struct server_kind */
	const struct service_config *(*service)(const struct config *config);

	/* The name that clients ask for; NULL if the config lacks the key that `served` names. */
	const char *(*export)(const struct config *config);

	/* Says whether open() would work. It changes nothing, and can run beside a live server. */
	int (*check)(const struct server_role *role, struct problem *problem);

	/* Runs with signals blocked and the pid file held. `role` outlives the back end. */
	int (*open)(const struct server_role *role, struct backend **backend,
		    struct problem *problem);

	/* If set, gives the name that clients ask for, in the place of export()'s. */
	const char *(*export_of)(struct backend *backend);

	/* If set, and true, the back end is closed and opened again, and all sessions end. */
	bool (*is_outdated)(struct backend *backend);

	/* If set, comes before the server loop stops, to end the waits of requests under way. */
	void (*interrupt)(struct backend *backend);
	void (*close)(struct backend *backend);

	/* Follows open(), and each reload. May be NULL. */
	void (*configure)(struct backend *backend, const struct config *config);
};

/* The whole of main(). */
int server_program_run(const struct server_program *program, int argc, char **argv);
