/* Which server of the config a daemon is: its command line, and its own files. */
#pragma once

#include "core/key.h"
#include "core/setup/config.h"
#include "core/setup/path.h"

struct server_kind {
	const char *name;    /* "lwfsd" */
	const char *section; /* "lwfs" */
	const char *summary; /* the line of --help that says what it does */
	const char *served;  /* "export": what --check tests, beside the config and the key */
};

struct server_role {
	struct server_kind kind;
	const char *config_path;
	const char *pid_file;
	bool check_only;
	long index; /* in its section's `servers` */

	struct config config;
	struct key key;
};

/* Needs only `kind` set. Returns an exit status, or -1 to go on. */
int role_read_arguments(struct server_role *role, int argc, char **argv);

/* Once the config is loaded: settles the index, and reads the key. */
int role_settle(struct server_role *role, const struct hostlist *servers, struct problem *problem);

/* Its Unix socket. */
struct path role_socket_path(const struct server_role *role);

/* Makes its own directory in state_dir, as lwfsd-0, which only its user may enter. */
int role_make_state_dir(const struct server_role *role, struct path *path, struct problem *problem);

int role_hold_pid_file(const struct server_role *role, struct problem *problem);

/* Opens, or opens again, its file in log_dir, if there is one. */
int role_open_log(const struct server_role *role, struct problem *problem);

/* What --check prints if all is well. */
void role_print_approval(const struct server_role *role);
