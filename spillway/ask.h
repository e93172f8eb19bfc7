/* Asking every file server something, all at once, as the user who runs the command. */
#pragma once

#include <jansson.h>

#include "hadafs/client/bridge.h"

struct respondent {
	char name[48]; /* "lwfsd-0" */
	const struct service_config *service;
	size_t index;

	/* From the last round. */
	int error;
	struct problem problem; /* if there is an error; it names the server's address */
	json_t *answer;		/* if a question left one */

	struct bridge *bridge; /* NULL while not logged in */
};

struct panel {
	const struct config *config;
	struct respondent *respondents; /* each lwfsd, then each hadafsd */
	size_t count;
};

/* It connects to nobody yet. `config` outlives it. */
int panel_open(struct panel *panel, const struct config *config, struct problem *problem);
void panel_close(struct panel *panel);

/* Loads the config, and lends `use` its panel. Both return an exit status. */
typedef int panel_user(struct panel *panel, void *context);
int with_panel(const char *config_path, panel_user *use, void *context);

/* Runs on a thread of its own, for a server that has accepted the login. Gives a negative errno. */
typedef int question(struct respondent *respondent, void *context);

/* One round. It logs in where it has not yet, and returns how many servers have an error. */
size_t panel_ask(struct panel *panel, question *ask, void *context);

/* Logs a line for each server that has an error. Returns the exit status. */
int panel_complain(const struct panel *panel);

/* For a question: as client_call(), but it gives up after a few seconds. */
int respondent_call(struct respondent *respondent, const struct request *request,
		    struct reply *reply);

/* The same for a request that has JSON for its data, and gets JSON, which goes to `answer`. */
int respondent_call_json(struct respondent *respondent, enum op op, const json_t *given);
