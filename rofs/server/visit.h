/* One control connection, as the handlers of its requests see it. */
#pragma once

#include "rofs/server/server.h"

enum standing {
	STANDING_NONE,
	STANDING_USER,
	STANDING_PEER,
};

struct visit {
	struct server *server;
	struct channel channel;
	struct usage **usage; /* the connection's */
	uint8_t challenge[CHALLENGE_SIZE];
	enum standing standing;
	struct credential who; /* of a user */

	const json_t *request;
	json_t *reply;
	struct problem problem;
	uint64_t last_news;
};

/* Root, and whoever runs the server. */
bool visit_is_administrator(const struct visit *visit);

/*
 * Tells the caller how the work goes, a few times a second at most. An error says that it has left.
 * `visit` may be NULL, for work that nobody waits for.
 */
int visit_progress(struct visit *visit, const char *format, ...) PRINTF_LIKE(2, 3);
void visit_warn(struct visit *visit, const char *format, ...) PRINTF_LIKE(2, 3);

/* Fills in the problem for a request that lacks a field, and returns its error. */
int visit_malformed(struct visit *visit);

/* Warns if an image's audience can read files that it could not read in the source. */
void warn_of_closed_files(struct visit *visit, const struct image *image);

/* A handler fills `reply` and returns 0, or fills `problem`. */
typedef int handler(struct visit *visit);

handler on_list, on_find, on_share, on_remove, on_verify; /* catalog.c */
handler on_build, on_publish;				  /* intake.c */
handler on_records, on_offer, on_fetch, on_fence;	  /* peers.c */
