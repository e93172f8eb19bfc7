/* A server's copy of the rules, and the file that keeps it over restarts. */
#pragma once

#include "core/setup/role.h"
#include "lwfs/server/sharing/throttle.h"

struct book {
	const struct server_role *role;
	struct throttle *throttle;
	_Atomic uint64_t digest;

	pthread_mutex_t amending; /* held while the file is written */
	pthread_mutex_t mutex;	  /* for the rest */
	struct rules rules;
	struct server_set assigned; /* to any job */
};

/* A missing file holds no rules. One that can't be understood is refused, and left as it is. */
int book_read(const struct server_role *role, struct rules *rules, struct problem *problem);

int book_open(struct book *book, const struct server_role *role, struct throttle *throttle,
	      struct problem *problem);
void book_close(struct book *book);

/*
 * Merges `more` in and has the throttle obey. They are on the disk when it returns. If they can't
 * be stored, a strict amendment changes nothing, and another holds until the server stops.
 */
int book_amend(struct book *book, const struct rules *more, bool is_strict);
