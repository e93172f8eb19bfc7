/* Host lists as administrators type them: "fwd[01-16,20]:7100, login1, [::1]:7101". */
#pragma once

#include <stdint.h>

#include "core/problem.h"
#include "core/transport.h"

#define HOST_NAME_SIZE 256
#define HOSTLIST_MAX 65536

struct host {
	char name[HOST_NAME_SIZE]; /* an IPv6 address has no brackets here */
	uint16_t port;
	enum transport transport; /* the config sets it for LWFS and HADAFS */
};

struct hostlist {
	struct host *hosts;
	size_t count;
};

/* Expands `text` in the order written. The caller frees `list` with hostlist_free(). */
int hostlist_parse(const char *text, uint16_t default_port, struct hostlist *list,
		   struct problem *problem);
void hostlist_free(struct hostlist *list);

static inline void hostlist_set_transport(struct hostlist *list, enum transport transport)
{
	for (size_t i = 0; i < list->count; i++)
		list->hosts[i].transport = transport;
}

/* Sets `*twice` to a host that `list`, which is not empty, has more than once; else to NULL. */
int hostlist_find_repeat(const struct hostlist *list, const struct host **twice);

/* "name:port", as messages show it and hostlist_parse() reads it. */
struct host_label {
	char text[HOST_NAME_SIZE + 8];
};

struct host_label host_label(const struct host *host);
