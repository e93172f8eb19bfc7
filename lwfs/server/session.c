#include "lwfs/server/session.h"

#include <errno.h>
#include <utlist.h>

#include "core/random.h"
#include "lwfs/pulse.h"
#include "lwfs/server/silence.h"

/* How long a login waits for the request that its channel's last connection is still running. */
#define EVICTION_PATIENCE 2 /* seconds */

/* Long enough for a process to replace its connection, or for its child to make one. */
#define BRIEF_LEASE NS_PER_SECOND

/* Pulses come once a second, so no shorter silence tells of a death. */
#define SILENCE_SHORTEST (3 * NS_PER_SECOND)

struct keeper {
	struct session *session;
	uint64_t left_at; /* 0 until it says KEEP_NO_LONGER */
	struct keeper *next;
};

void sessions_init(struct sessions *sessions, struct backend *backend)
{
	*sessions = (struct sessions){
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.vacated = PTHREAD_COND_INITIALIZER,
		.handed_back = PTHREAD_COND_INITIALIZER,
		.tenancies.mutex = PTHREAD_MUTEX_INITIALIZER,
		.backend = backend,
	};
	accounts_init(&sessions->accounts);
}

void sessions_count(struct sessions *sessions, struct server_status *status)
{
	LOCKED(&sessions->mutex);
	status->sessions = HASH_COUNT(sessions->by_id);
	status->open_files = HASH_COUNT(sessions->by_token);
}

/* The caller holds the mutex. */
static void session_put(struct session *session)
{
	if (--session->references)
		return;
	for (struct server_channel *channel = session->channels, *next; channel; channel = next) {
		next = channel->next;
		free(channel);
	}
	account_put(session->accounts, session->account);
	free(session);
}

static struct session *find_session(struct sessions *sessions, const struct login *login,
				    const struct credential *credential)
{
	struct session *session;

	HASH_FIND(hh, sessions->by_id, &login->session, sizeof(login->session), session);
	if (session)
		return session;
	session = calloc(1, sizeof(*session));
	if (!session)
		return NULL;
	session->accounts = &sessions->accounts;
	session->account = account_get(session->accounts, credential->uid, login->job);
	if (!session->account) {
		free(session);
		return NULL;
	}
	session->id = login->session;
	session->credential = session->squashed = *credential;
	credential_squash_root(&session->squashed);
	session->references = 1;
	memcpy(session->job, login->job, strlen(login->job));
	HASH_ADD(hh, sessions->by_id, id, sizeof(session->id), session);
	return session;
}

static struct server_channel *find_channel(struct session *session, uint32_t number)
{
	struct server_channel *channel;

	LL_SEARCH_SCALAR(session->channels, channel, number, number);
	if (channel)
		return channel;
	channel = calloc(1, sizeof(*channel));
	if (!channel)
		return NULL;
	channel->number = number;
	channel->incarnation = random_id();
	channel->session = session;
	LL_PREPEND(session->channels, channel);
	return channel;
}

static int evict(struct sessions *sessions, struct server_channel *channel)
{
	struct timespec deadline;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += EVICTION_PATIENCE;
	while (channel->link) {
		channel->evicted = true;
		channel->link->ops->sever(channel->link);
		if (pthread_cond_clockwait(&sessions->vacated, &sessions->mutex, CLOCK_MONOTONIC,
					   &deadline))
			return -EBUSY;
	}
	return 0;
}

static void leave(struct session *session)
{
	if (--session->connections == 0)
		session->vacant_since = clock_now();
}

int channel_occupy(struct sessions *sessions, const struct login *login,
		   const struct credential *credential, struct link *link,
		   struct server_channel **channel)
{
	LOCKED(&sessions->mutex);
	struct session *session = find_session(sessions, login, credential);

	if (!session)
		return -ENOMEM;
	if (!credential_equal(&session->credential, credential))
		return -EPERM;
	if (session->is_over)
		return -EBUSY;
	session->connections++;

	struct server_channel *found = find_channel(session, login->channel);
	int error = found ? evict(sessions, found) : -ENOMEM;

	if (error) {
		leave(session);
		return error;
	}
	found->link = link;
	found->evicted = false;
	*channel = found;
	return 0;
}

int session_join(struct sessions *sessions, struct session *session, const struct frame *frame)
{
	struct wire wire = wire_over(frame->body, frame->body_length);
	uint64_t id = wire_get64(&wire);
	uint32_t flags = wire_get32(&wire);

	if (!wire_finished(&wire) || (flags & ~JOIN_BOUND) || frame->bulk_length ||
	    frame->flags != FRAME_NO_REPLY)
		return -EPROTO;

	LOCKED(&sessions->mutex);
	if (session->tenancy)
		return session->tenancy->id == id ? 0 : -EPROTO;
	session->tenancy = tenancy_get(&sessions->tenancies, id);
	if (!session->tenancy)
		return -ENOMEM;
	session->tenancy->sessions++;
	session->is_bound = flags & JOIN_BOUND;
	return 0;
}

void channel_vacate(struct sessions *sessions, struct server_channel *channel)
{
	LOCKED(&sessions->mutex);
	channel->link = NULL;
	leave(channel->session);
	pthread_cond_broadcast(&sessions->vacated);
}

uint64_t open_register(struct sessions *sessions, struct session *session, void *file,
		       struct usage *usage, struct file_label *label)
{
	struct server_open *open = malloc(sizeof(*open));

	if (!open) {
		sessions->backend->close(sessions->backend, file);
		free(label);
		usage_give_file(usage);
		return 0;
	}
	*open = (struct server_open){
		.token = random_id(),
		.file = file,
		.label = label,
		.usage = usage,
		.session = session,
		.references = 1,
		.staging = PTHREAD_MUTEX_INITIALIZER,
	};

	LOCKED(&sessions->mutex);
	session->references++;
	DL_APPEND(session->opens, open);
	HASH_ADD(hh, sessions->by_token, token, sizeof(open->token), open);
	return open->token;
}

struct server_open *open_get(struct sessions *sessions, uint64_t token)
{
	struct server_open *open;

	LOCKED(&sessions->mutex);
	HASH_FIND(hh, sessions->by_token, &token, sizeof(token), open);
	if (open)
		open->references++;
	return open;
}

void open_put(struct sessions *sessions, struct server_open *open)
{
	{
		LOCKED(&sessions->mutex);
		if (open->awaiters)
			pthread_cond_broadcast(&sessions->handed_back);
		if (--open->references)
			return;
		session_put(open->session);
	}
	sessions->backend->close(sessions->backend, open->file);
	free(open->label);
	usage_give_file(open->usage);
	free(open);
}

void open_await_others(struct sessions *sessions, struct server_open *open)
{
	LOCKED(&sessions->mutex);
	open->awaiters++;
	pthread_cond_broadcast(&sessions->handed_back);
	while (open->references > open->awaiters)
		pthread_cond_wait(&sessions->handed_back, &sessions->mutex);
	open->awaiters--;
}

/* The caller holds the mutex. */
static struct keeper *find_keeper(struct server_open *open, struct session *session)
{
	struct keeper *keeper;

	LL_SEARCH_SCALAR(open->keepers, keeper, session, session);
	if (keeper)
		return keeper;
	keeper = calloc(1, sizeof(*keeper));
	if (!keeper)
		return NULL;
	keeper->session = session;
	session->references++;
	LL_PREPEND(open->keepers, keeper);
	return keeper;
}

static void drop_keeper(struct keeper **place)
{
	struct keeper *keeper = *place;

	*place = keeper->next;
	session_put(keeper->session);
	free(keeper);
}

int open_keep(struct sessions *sessions, struct server_open *open, struct session *session,
	      uint32_t flags)
{
	struct server_open *listed;

	LOCKED(&sessions->mutex);
	HASH_FIND(hh, sessions->by_token, &open->token, sizeof(open->token), listed);
	if (!listed)
		return -ENOTOKEN;
	if (!open->keepers) {
		if (!find_keeper(open, open->session))
			return -ENOMEM;
		DL_DELETE(open->session->opens, open);
		DL_APPEND(sessions->kept, open);
	}

	struct keeper *keeper = find_keeper(open, session);

	if (!keeper)
		return -ENOMEM;
	keeper->left_at = flags & KEEP_NO_LONGER ? clock_now() : 0;
	open->is_kept_briefly = flags & KEEP_BRIEFLY;
	return 0;
}

/* One round of expiry. */
/* Among so many sessions, one that holds nothing but its last replies gets only a brief lease. */
#define SESSIONS_CROWD 16384

struct review {
	bool is_crowded;
	uint64_t now;
	uint64_t lease;
	uint64_t awake_since;
};

static bool has_passed(const struct review *review, uint64_t since, uint64_t span)
{
	return max(since, review->awake_since) + span <= review->now || !span;
}

static bool has_expired(const struct session *session, const struct review *review)
{
	bool is_dispensable = review->is_crowded && session->references == 1;
	uint64_t lease = is_dispensable ? min(review->lease, BRIEF_LEASE) : review->lease;

	return !session->connections &&
	       (session->is_over || has_passed(review, session->vacant_since, lease));
}

static bool has_gone(const struct keeper *keeper, const struct review *review)
{
	return (keeper->left_at && has_passed(review, keeper->left_at, review->lease)) ||
	       has_expired(keeper->session, review);
}

/* Drops the keepers that have gone, but for the last one. Returns whether that has gone too. */
static bool is_abandoned(struct server_open *open, struct review review)
{
	if (open->is_kept_briefly)
		review.lease = min(review.lease, BRIEF_LEASE);
	for (struct keeper **place = &open->keepers; *place;) {
		if (!has_gone(*place, &review))
			place = &(*place)->next;
		else if (open->keepers->next)
			drop_keeper(place);
		else
			return true;
	}
	return false;
}

/* The caller holds the mutex, and inherits the table's reference. */
static void unlist(struct sessions *sessions, struct server_open *open)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table has this open in it */
	HASH_DEL(sessions->by_token, open);
	if (open->keepers)
		DL_DELETE(sessions->kept, open);
	else
		DL_DELETE(open->session->opens, open);
	while (open->keepers)
		drop_keeper(&open->keepers);
}

void open_revoke(struct sessions *sessions, uint64_t token)
{
	struct server_open *open;

	{
		LOCKED(&sessions->mutex);
		HASH_FIND(hh, sessions->by_token, &token, sizeof(token), open);
		if (!open)
			return;
		unlist(sessions, open);
	}
	open_put(sessions, open);
}

/* A node that loses power or its network closes no connection. */
static bool has_vanished(struct session *session, const struct review *review)
{
	const struct tenancy *tenancy = session->tenancy;
	uint64_t silence = max(review->lease, SILENCE_SHORTEST);

	if (tenancy && tenancy->is_steady)
		return has_passed(review, tenancy->heard_at, silence);
	if (!session->connections || review->now < session->next_check)
		return false;
	session->next_check = review->now + silence / 8;
	for (struct server_channel *channel = session->channels; channel; channel = channel->next)
		if (channel->link && !link_is_silent(channel->link, silence))
			return false;
	return true;
}

static void end_if_gone(struct session *session, const struct review *review)
{
	session->was_left = session->tenancy && session->tenancy->has_ended;
	session->is_over |= session->was_left || has_vanished(session, review);
	for (struct server_channel *channel = session->channels; session->is_over && channel;
	     channel = channel->next) {
		channel->evicted = true;
		if (channel->link)
			channel->link->ops->sever(channel->link);
	}
}

/* Adds its opens to `*orphans`. */
static void end_session(struct sessions *sessions, struct session *session,
			struct server_open **orphans)
{
	struct tenancy *tenancy = atomic_exchange(&session->tenancy, NULL);

	while (session->opens) {
		struct server_open *open = session->opens;

		unlist(sessions, open);
		LL_PREPEND(*orphans, open);
	}
	if (tenancy)
		tenancy->sessions--;
	tenancy_put(&sessions->tenancies, tenancy);
	HASH_DEL(sessions->by_id, session);
	session_put(session);
}

/* Returns the opens of the sessions that it ended, and those that nobody keeps any longer. */
static struct server_open *end_vacant(struct sessions *sessions, struct review review)
{
	struct server_open *orphans = NULL, *kept, *next;
	struct session *session, *following;

	LOCKED(&sessions->mutex);
	review.now = clock_now();
	review.is_crowded = HASH_COUNT(sessions->by_id) > SESSIONS_CROWD;
	HASH_ITER(hh, sessions->by_id, session, following)
		end_if_gone(session, &review);
	DL_FOREACH_SAFE(sessions->kept, kept, next) {
		if (!is_abandoned(kept, review))
			continue;
		unlist(sessions, kept);
		LL_PREPEND(orphans, kept);
	}
	HASH_ITER(hh, sessions->by_id, session, following)
		if (has_expired(session, &review))
			end_session(sessions, session, &orphans);
	return orphans;
}

void sessions_expire(struct sessions *sessions, uint64_t lease_ns, uint64_t awake_since)
{
	struct review review = {.lease = lease_ns, .awake_since = awake_since};

	for (struct server_open *open = end_vacant(sessions, review), *next; open; open = next) {
		next = open->next;
		if (sessions->backend->abandon)
			sessions->backend->abandon(sessions->backend, open->file,
						   !lease_ns || open->session->was_left);
		open_put(sessions, open);
	}
}
