/* A *site* is where a walk has ended on a volume. These are the requests on it. */
#pragma once

#include "libio/unmounted/cwd.h"

/* What an action gives if the file changed between two of its requests. */
#define RACED (TO_KERNEL - 1)

struct site {
	struct visit *visit;
	struct spot base;    /* which the server knows by its id, wherever it has been moved */
	char path[PATH_MAX]; /* from the volume's root; it starts with the base's */
	bool follows;	     /* a link at the end */
	bool is_careful;     /* the path has no link in it */
	bool is_entry;	     /* it ends in a name: not in ".", ".." or the base */
	bool wants_directory;
};

/* From the base; empty for the base itself. */
const char *site_name(const struct site *site);

static inline struct file_ref site_base(const struct site *site)
{
	return (struct file_ref){site->base.id, site->base.path};
}

/* Makes `request` on the entry, which it names. */
int site_ask(struct site *site, struct request *request, struct reply *reply);

/* Finds the entry there, whatever it is. `flags` are LOOKUP's. */
int site_describe(struct site *site, uint32_t flags, struct attr *attr);

/* The same for the file that the path means: a link to follow gives -ELOOP or RACED. */
int site_look_up(struct site *site, uint32_t flags, struct attr *attr);

/* Makes `request` on the file that was found there, which it names. */
int site_ask_file(struct site *site, const struct attr *found, struct request *request,
		  struct reply *reply);

/* Gives -ESTALE unless the base still has the path that it is known by. */
int site_check_base(struct site *site);
