/*
 * Which of the export's servers the mount uses for what. Each server that it has met has a thread,
 * which sends the pulses and notices its death and its return.
 */
#pragma once

#include "lwfs/client/tender.h"
#include "lwfs/fuse/users.h"

/* It follows board_create(), and comes before any user. */
int routing_create(struct mount *mount);
struct tender *routing_tender(const struct mount *mount);

/* Starts the threads. `own` is the mount's own client. */
int routing_start(struct mount *mount, struct client *own);

/*
 * The server for that user's and job's requests and new opens, or NO_SERVER if a soft mount has
 * given up on all. It is asked at each request, so it must be quick. When its answer changes for
 * another reason than a server's state, moves_review() has the live opens follow.
 */
unsigned routing_pick(const struct mount *mount, const struct user *user);

/* Asks where the job belongs, at most once a second, and has its opens follow. */
void routing_place(struct mount *mount, struct user *user);

/* Whether the server of `site` answers, in that boot. */
bool routing_reaches(const struct mount *mount, uint64_t site);

/* The server that the mount is on, for people. */
const struct host *routing_host(const struct mount *mount);
