/*
 * Watching over servers: sending pulses, leaving one that has fallen silent, and taking it back.
 * Like the client it has no thread. Whoever needs a server tends it, and a mount also does so by
 * the clock.
 *
 * A server is judged only by its pulses, never by how long a request takes. It is left when the
 * last promise to it has run out, and another server has agreed; see lwfs/server/peers.h.
 */
#pragma once

#include "lwfs/client/client.h"

struct tender;

struct tender_settings {
	const char *export;
	uint64_t failover; /* about how long after a server's last sign of life it is left */
	uint64_t patience; /* after so long it is left even with no other to go to; 0 for never */
	uint64_t lease;
	bool are_bridges; /* of HADAFS: a sync at any of them reaches all of a file */
	bool guest;	  /* see core/guest.h */
	bool is_steady;	  /* tender_watch() is called for as long as the process lives */

	/* Leaves `address` alone if it fails. */
	int (*resolve)(struct tender *tender, unsigned server, struct address *address);

	/* Hears of each change of a server's state, or of its draining. May be NULL. */
	void (*on_change)(struct tender *tender, unsigned server, enum server_state former,
			  int error);
};

/* What only the owner of the tenancies knows of a server. */
struct tie {
	atomic_bool is_taken; /* by a thread that tends it, which the rest then belongs to */
	_Atomic uint64_t due;
	_Atomic uint64_t glance_due;
	_Atomic uint64_t run;
	_Atomic uint64_t left_at; /* 0 once it is up again */
	atomic_int error;	  /* of the last pulse */

	struct link *link;
	uint64_t key;	 /* while it is away, that of the tenancy to be ended, or 0 */
	uint32_t number; /* by which other servers know it */
	bool is_drained;
	uint64_t clock;	      /* the server's, at or before `heard_at` */
	uint64_t heard_at;    /* these are on our own clock */
	uint64_t promised;    /* we may not leave before */
	uint64_t since;	      /* it has been silent, or while it is away has answered; else 0 */
	unsigned next_choice; /* of a successor */
};

struct tender {
	struct tender_settings settings;
	struct servers *servers;
	struct client *client; /* by which it asks a successor */
	unsigned home;
	uint64_t export;
	atomic_bool is_leaving; /* a thread is looking for a successor */
	struct tie ties[SERVERS_MAX];
};

/* `tender` and `servers` are zeroed but for the servers' count and spread. */
void tender_start(struct tender *tender, const struct tender_settings *settings,
		  struct servers *servers, struct client *client, unsigned home);

/* Closes its connections. Also right in a forked child, whatever the parent's threads did. */
void tender_stop(struct tender *tender);

/* For a forked child, after tender_stop(): it gets tenancies of its own. */
void tender_renew(struct tender *tender);

/* Finds the server's address and gives it a tenancy, if it has none. It says nothing to it. */
int tender_meet(struct tender *tender, unsigned server);

/* Takes a server for away that has been sent no request. */
void tender_pass_over(struct tender *tender, unsigned server, int error);

/* For a request that needs the server or waits for it. It sends a pulse if one is due. */
void tender_tend(struct tender *tender, unsigned server, struct waiter *waiter);

/* The same by the clock. Returns how long to sleep before the next call. */
uint64_t tender_watch(struct tender *tender, unsigned server);

/*
 * Waits until the server of `site` is up. Gives -EIO if it has rebooted, or has stayed away for a
 * lease since it was left, or for `patience` if that is shorter.
 */
int tender_await(struct tender *tender, uint64_t site, struct waiter *waiter);

/* Learns the server's boot, if it answers at once. */
void tender_glance(struct tender *tender, unsigned server);

/* A connection to it has broken, so a pulse is due at once. */
static inline void tender_doubt(struct tender *tender, unsigned server)
{
	if (tender->servers->views[server].state == SERVER_UP)
		tender->ties[server].due = 0;
}
