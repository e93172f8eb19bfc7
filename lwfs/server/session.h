/*
 * A session is one credential and one job. It has numbered channels, each of which a connection
 * occupies and which remember their last reply, and it owns the files that it opened. It outlives
 * its connections by the lease. An open that processes hand down is *kept* by all their sessions.
 */
#pragma once

#include <stdatomic.h>
#include <uthash.h>

#include "lwfs/handshake.h"
#include "lwfs/server/accounts.h"
#include "lwfs/server/backend.h"
#include "lwfs/server/tenancy.h"

struct server_channel {
	uint32_t number;
	uint64_t incarnation; /* a client that sees the same one again can trust `last` */
	struct link *link;    /* NULL while unoccupied */
	atomic_bool evicted;  /* its client has moved on to a newer connection */
	struct session *session;
	struct server_channel *next;

	struct frame last; /* its id is 0 if there is none */
	uint8_t last_body[REPLY_BODY_MAX];
};

struct session {
	struct session_id id;
	struct credential credential; /* as its tickets have it */
	struct credential squashed;   /* with nobody in the place of root */
	char job[JOB_NAME_SIZE];
	struct account *account;
	struct accounts *accounts; /* that it came from */
	struct tap *_Atomic tap;   /* the monitor's */
	struct server_channel *channels;
	struct server_open *opens;
	unsigned connections;
	unsigned references;
	uint64_t vacant_since;
	struct tenancy *_Atomic tenancy; /* once it has joined one */
	atomic_bool is_bound;		 /* its requests run only under that tenancy's promise */
	bool is_over;			 /* it ends as soon as its connections have */
	bool was_left;			 /* its client has gone to another server */
	uint64_t next_check;		 /* of whether its client has vanished */
	UT_hash_handle hh;
};

struct server_open {
	uint64_t token;
	void *file;		  /* the back end's */
	struct file_label *label; /* the monitor's; may be NULL */
	struct session *session;
	struct usage *usage;
	unsigned references;
	struct server_open *prev, *next;
	UT_hash_handle hh;

	struct keeper *keepers; /* if any, it lasts as long as they do, and not as its session */
	bool is_kept_briefly;
	unsigned awaiters; /* in open_await_others() */

	pthread_mutex_t staging;
	uint64_t applied; /* the position up to which staged bytes are written */
	uint64_t fence;	  /* the oldest epoch that may still write */
};

struct sessions {
	pthread_mutex_t mutex;
	pthread_cond_t vacated;
	pthread_cond_t handed_back; /* an open that somebody awaits */
	struct tenancies tenancies;
	struct session *by_id;
	struct server_open *by_token;
	struct server_open *kept;
	struct backend *backend;
	struct accounts accounts;
};

void sessions_init(struct sessions *sessions, struct backend *backend);
void sessions_count(struct sessions *sessions, struct server_status *status);

/*
 * Ends the sessions whose client has left, or has not been heard from for `lease_ns`, and closes
 * their files. Time before `awake_since` does not count.
 */
void sessions_expire(struct sessions *sessions, uint64_t lease_ns, uint64_t awake_since);

/* Does what a JOIN asks. */
int session_join(struct sessions *sessions, struct session *session, const struct frame *frame);

/*
 * Puts `link` on the channel that `login` names, making the session if need be. An earlier
 * connection there is severed first, so that nothing it still holds can run later.
 */
int channel_occupy(struct sessions *sessions, const struct login *login,
		   const struct credential *credential, struct link *link,
		   struct server_channel **channel);
void channel_vacate(struct sessions *sessions, struct server_channel *channel);

/*
 * Returns a new token for `file`, which `usage` has counted. With no memory it closes the file and
 * returns 0. It takes over `label`.
 */
uint64_t open_register(struct sessions *sessions, struct session *session, void *file,
		       struct usage *usage, struct file_label *label);

/* Returns NULL, or an open to hand back with open_put(). */
struct server_open *open_get(struct sessions *sessions, uint64_t token);
void open_put(struct sessions *sessions, struct server_open *open);

/* Does what a KEEP with these flags asks, for `session`. */
int open_keep(struct sessions *sessions, struct server_open *open, struct session *session,
	      uint32_t flags);

/* Forgets the token. The file is closed when its last user has handed it back. */
void open_revoke(struct sessions *sessions, uint64_t token);

/* Waits until no other request is using an open that the caller has, and has revoked. */
void open_await_others(struct sessions *sessions, struct server_open *open);
