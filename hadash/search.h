/* Running a query, as ls, stat, where, du and find do. */
#pragma once

#include "hadafs/layout.h"
#include "hadafs/queries.h"
#include "hadash/orders.h"
#include "hadash/output.h"

struct search {
	struct site site;
	struct json_list list; /* what --json prints */
	int status;

	/* Set by the command. With no filter, all files are found. */
	struct query query;
	bool follows; /* a link that an operand names */
	void (*take)(struct search *search, const struct sighting *file);
	void (*take_sum)(struct search *search, const struct sum *sum);

	struct operand operand;
	char target[PATH_MAX];
};

/* Returns false if nothing could be asked. Any trouble is told, and sets the status. */
bool search_run(struct search *search, const char *typed);

/* The same for an operand that has been looked up. */
bool search_again(struct search *search);

/* Ends the output and closes the site. Returns the exit status. */
int search_close(struct search *search);

/* It lasts until the next call. */
const char *search_link_target(struct search *search, const struct sighting *link);

/* All that is known of the file. */
json_t *search_describe(struct search *search, const struct sighting *file);
