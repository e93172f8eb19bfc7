/* The subcommands of rofs, and what they share. */
#pragma once

#include "core/setup/command.h"
#include "rofs/client.h"
#include "rofs/node/mounts.h"

/* The command line, and the config that it names. */
struct call {
	char **operands;
	const char *at, *config_path, *order_by, *output, *share;
	bool all, force, json, quick, raw;

	struct config config;
	struct label label; /* if an operand is one */
	struct problem problem;
};

/* Each returns 0, or a negative errno with `problem` filled, or an exit status. */
typedef int subcommand(struct call *call);

subcommand run_build, run_publish;
subcommand run_list, run_remove, run_share, run_url, run_verify;
subcommand run_mount, run_status, run_umount;
subcommand run_trace;

/* This node's server. */
size_t home_server(const struct config *config);

/* Logs in to the first server that answers, from `first` on. */
int call_connect(struct call *call, size_t first, struct client *client);

/* The same, from the server that all changes to the call's name go to, so that they meet. */
int call_connect_to_change(struct call *call, struct client *client);

/* Resolves the label. `*server` gets the one that answered. */
int call_find(struct call *call, struct access *access, struct host_label *server);

/* Reads "everyone", "nobody", or a group's name or number. NULL is nobody. */
int audience_parse(const char *text, json_int_t *audience, struct problem *problem);

/* What `rofs list --json` says of a version. */
json_t *describe_image(const struct image *image);

/* Prints the record in `reply`: as JSON, or as "VERB NAME:VERSION" and a few words. */
int print_outcome(const struct call *call, const char *verb, const json_t *reply);

/* Shows `text` on a terminal in place of the last; NULL clears the line. */
void show_progress(const char *text);

/* Takes a hold of the call's image, and mounts it if need be. */
int take_hold(struct call *call, struct mount *mount);
