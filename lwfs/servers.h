/*
 * The servers of an export, as one mount or one process sees them. A mount keeps this on its board,
 * where LIBIO reads it. lwfs/client/tender.h keeps it up to date.
 *
 * A *site* says where a token lives or a write landed: which server, in which of its boots. 0
 * stands for none.
 */
#pragma once

#include <stdatomic.h>

#include "core/link.h"

#define SERVERS_MAX 1024
#define NO_SERVER SERVERS_MAX

enum server_state {
	SERVER_UNHEARD, /* nobody has needed it yet */
	SERVER_UP,
	SERVER_SILENT, /* it does not answer, but may yet run what it was sent */
	SERVER_AWAY,   /* it has been left, and its tokens are void */
};

struct server_view {
	_Atomic uint64_t tenancy; /* its id; 0 while there is none */
	_Atomic uint64_t boot;	  /* 0 until it has answered */
	atomic_uint state;
	atomic_bool is_draining;
	struct address address; /* set before the first tenancy */
};

struct servers {
	uint32_t count;
	uint32_t spread; /* differs between nodes, so that a lost server's load is shared out */
	bool is_bound;	 /* a server can be left, so requests run only under a promise */
	struct server_view views[SERVERS_MAX];
};

#define SITE_SERVER_MASK UINT64_C(0xffff)

static inline uint64_t site_at(unsigned server, uint64_t boot)
{
	return (boot & ~SITE_SERVER_MASK) | (server + 1);
}

/* NO_SERVER for a site that is none of these. */
static inline unsigned site_server(const struct servers *servers, uint64_t site)
{
	unsigned server = (unsigned)(site & SITE_SERVER_MASK) - 1;

	return server < servers->count ? server : NO_SERVER;
}

static inline bool sites_share_machine(uint64_t a, uint64_t b)
{
	return (a & ~SITE_SERVER_MASK) == (b & ~SITE_SERVER_MASK);
}

/* Whether a new session or open may go there. */
static inline bool server_takes_work(const struct servers *servers, unsigned server)
{
	return servers->views[server].state != SERVER_AWAY && !servers->views[server].is_draining;
}

/* The `step`th choice of one whose first is `home`. Each server comes once in `count` steps. */
unsigned choice_among(unsigned count, unsigned spread, unsigned home, unsigned step);

static inline unsigned servers_choice(const struct servers *servers, unsigned home, unsigned step)
{
	return choice_among(servers->count, servers->spread, home, step);
}

/* The first choice that takes work, else one that is draining, else NO_SERVER. */
unsigned servers_pick(const struct servers *servers, unsigned home);

/* Whether that server has been heard from in another boot. */
bool site_has_rebooted(const struct servers *servers, uint64_t site);
