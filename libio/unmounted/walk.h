/*
 * From a program's path to a server's name. The kernel walks nothing that leads into a volume, so
 * that is done here, through local links and /proc too. A server takes many parts in one request
 * but follows no link, so on a volume a path is at first only tidied. If the server then meets a
 * link, it is walked again, with one request for each part.
 */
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

/* It gives -ELOOP to have the path walked with care. */
typedef ssize_t site_action(struct site *site, void *context);

/* Runs `action` if the route ends on a volume. It knows AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
ssize_t route_act(struct route *route, int flags, site_action *action, void *context);

/* For `flags`: a final slash does not make it follow a link, as for calls on the entry itself. */
#define AT_ENTRY (AT_SYMLINK_NOFOLLOW | 1 << 30)

/* Walks with care, for a call that has two routes. Gives 0, an error or TO_KERNEL. */
int site_walk(struct visit *visit, struct route *route, int flags, struct site *site);

/* False if the route surely stays off the volumes. */
bool route_may_lead_in(struct visit *visit, const struct route *route, int flags);

/* From the base; empty for the base itself. */
const char *site_name(const struct site *site);

static inline struct file_ref site_base(const struct site *site)
{
	return (struct file_ref){site->base.id, site->base.path};
}

/* Makes `request` on the entry, which it names. */
int site_ask(struct site *site, struct request *request, struct reply *reply);

/* Finds the file there. `flags` are LOOKUP's. */
int site_look_up(struct site *site, uint32_t flags, struct attr *attr);

/* Makes `request` on the file that was found there, which it names. */
int site_ask_file(struct site *site, const struct attr *found, struct request *request,
		  struct reply *reply);

/* Gives -ESTALE unless the base still has the path that it is known by. */
int site_check_base(struct site *site);
