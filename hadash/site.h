/* A command's config, and its connection to the group that it is about. */
#pragma once

#include "hadafs/client/place.h"
#include "hadash/arguments.h"
#include "hadash/inner_mounts.h"

struct site {
	const struct options *options;
	struct config config;
	struct hadafs *fs; /* NULL until one of the calls below has connected */
};

/* All of these say what went wrong, and return an exit status. */
int site_open(struct site *site, const struct options *options);

/* Connects to the group of --group, or else the config's. */
int site_connect(struct site *site);

/* Connects to the group that has the path. `location->path` is then good for calls on `fs`. */
int site_enter(struct site *site, const char *typed, struct location *location);

/* Follows site_enter(). As inner_mounts_check(), for where the path's links lead. */
int site_check_mounts(struct site *site, const char *typed, const struct location *location,
		      bool follow, enum reach reach);

/* A file that a user named. `place.name` is its path from the group's root. */
struct operand {
	const char *typed;
	struct location location;
	struct place place;
	struct attr attr;
};

/* Enters its group and looks it up; with `follow`, through a link at its end. */
int site_look_up(struct site *site, const char *typed, bool follow, struct operand *operand);

/* Flushes the output too. Returns the command's status. */
int site_close(struct site *site, int status);
