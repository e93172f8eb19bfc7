/*
 * An account is one job of one user on this server. Every session has one, and it lasts as long as
 * someone holds it. Job names are whatever clients say, so the table is bounded: a job that finds
 * no room shares its user's *overflow* account, and a user who finds none shares a user's entry.
 */
#pragma once

#include <stdatomic.h>
#include <uthash.h>

#include "lwfs/handshake.h"

#define ACCOUNTS_MAX 4096
#define ACCOUNTS_PER_USER 1024
#define ACCOUNTS_ASSURED 4 /* to each user, however many others have */
#define ACCOUNT_USERS_MAX 4096

#define OVERFLOW_JOB "(other jobs)"
#define OVERFLOW_USER ((uid_t)-1)

/* What a user's accounts share. It lasts as long as any of them. */
struct account_user {
	uid_t uid;
	unsigned account_count;
	UT_hash_handle hh;
};

struct account_name {
	uid_t uid;
	char job[JOB_NAME_SIZE]; /* padded with zeros; empty outside any job */
};

struct account {
	struct account_name name;
	struct account_user *user;
	unsigned references;
	struct ledger *ledger; /* the monitor's */
	UT_hash_handle hh;
};

struct accounts {
	pthread_mutex_t mutex; /* no request takes it; it comes after the sessions' */
	struct account *by_name;
	struct account_user *by_uid;
};

void accounts_init(struct accounts *accounts);

/* Finds or makes the account, to be handed back with account_put(). NULL if memory ran out. */
struct account *account_get(struct accounts *accounts, uid_t uid, const char *job);

/* For one who already holds it, or holds a session that does. */
void account_hold(struct accounts *accounts, struct account *account);
void account_put(struct accounts *accounts, struct account *account);

/* Whether anyone but the caller holds it. */
bool account_is_shared(struct accounts *accounts, const struct account *account);
