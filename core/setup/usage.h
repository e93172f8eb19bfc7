/*
 * What each client holds of a server, and the most that it may. Before its login a connection
 * counts against the host that it came from, and afterwards against its user.
 */
#pragma once

#include <stdatomic.h>

#include "core/link.h"
#include "core/setup/allowlist.h"
#include "core/setup/config.h"

/* Connections that have not logged in, from one host or from one user of the server's own. */
#define STRANGERS_PER_HOST 1024
#define STRANGERS_PER_UNLISTED_HOST 64

#define CONNECTIONS_PER_USER 16384
#define OPEN_FILES_PER_USER 65536

struct limits;

/* One host's or one user's holdings. It lasts while it has any. */
struct usage;

struct limit_settings {
	struct allowlist *allow; /* taken over */

	/* 0 stands for the defaults above, or for less if the server has few descriptors. */
	unsigned connections_per_user;
	unsigned open_files_per_user;
};

int limit_settings_load(const struct service_config *service, struct limit_settings *settings,
			struct problem *problem);

/* Until it is configured, it refuses nothing. NULL if there is no memory. */
struct limits *limits_create(void);
void limits_free(struct limits *limits);

/* Nothing that is already held is taken away. */
void limits_configure(struct limits *limits, const struct limit_settings *settings);

/* Frees what has fallen out of use. */
void limits_tidy(struct limits *limits);

/* Where a connection came from. `uid` counts only on a Unix socket. */
struct origin {
	struct sockaddr_storage address;
	uid_t uid;
};

struct origin origin_of_link(struct link *link);

/* Its address, or "user N". */
struct origin_label {
	char text[INET6_ADDRSTRLEN];
};

struct origin_label origin_label(const struct origin *origin);

/* These log a refusal. Gives -ENXIO for a host that is not allowed. */
int limits_check_host(struct limits *limits, const struct origin *origin);

/* Counts a new connection, or gives -EUSERS. */
int limits_enter(struct limits *limits, const struct origin *origin, struct usage **usage);

/* Moves it to its user's count, or gives -EUSERS. */
int limits_log_in(struct limits *limits, uid_t uid, struct usage **usage);

/* Ends its count. `usage` may be NULL, here and below, for what is not limited. */
void usage_leave(struct usage *usage);

/* Counts an open file, or another descriptor kept for a connected user, or gives -EMFILE. */
int usage_take_file(struct usage *usage);
void usage_give_file(struct usage *usage);

/* Notes that the user stopped in the middle of a frame; the other says if that is now a habit. */
void usage_note_stall(struct usage *usage);
bool usage_keeps_stalling(const struct usage *usage);
