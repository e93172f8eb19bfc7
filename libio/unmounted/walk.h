/*
 * From a program's path to a server's name. The kernel walks nothing that leads into a volume, so
 * that is done here, through local links and /proc too. A server takes many parts in one request
 * but follows no link, so on a volume a path is at first only tidied. If the server then meets a
 * link, it is walked again, with one request for each part.
 */
#pragma once

#include "libio/unmounted/site.h"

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
