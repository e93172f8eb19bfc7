#include "lwfs/server/session.h"

#include <errno.h>
#include <utlist.h>

#include "core/random.h"

/* How long a login waits for the request that its channel's last connection is still running. */
#define EVICTION_PATIENCE 2 /* seconds */

/* Long enough for a process to replace its connection, or for its child to make one. */
#define BRIEF_LEASE NS_PER_SECOND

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

void channel_vacate(struct sessions *sessions, struct server_channel *channel)
{
	LOCKED(&sessions->mutex);
	channel->link = NULL;
	leave(channel->session);
	pthread_cond_broadcast(&sessions->vacated);
}

uint64_t open_register(struct sessions *sessions, struct session *session, void *file,
		       struct file_label *label)
{
	struct server_open *open = malloc(sizeof(*open));

	if (!open) {
		sessions->backend->close(sessions->backend, file);
		free(label);
		return 0;
	}
	*open = (struct server_open){
		.token = random_id(),
		.file = file,
		.label = label,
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
		if (--open->references)
			return;
		session_put(open->session);
	}
	sessions->backend->close(sessions->backend, open->file);
	free(open->label);
	free(open);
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

static bool has_gone(const struct keeper *keeper, uint64_t now, uint64_t lease_ns)
{
	if (keeper->left_at && now - keeper->left_at >= lease_ns)
		return true;
	return !keeper->session->connections && now - keeper->session->vacant_since >= lease_ns;
}

/* Drops the keepers that have gone, but for the last one. Returns whether that has gone too. */
static bool is_abandoned(struct server_open *open, uint64_t now, uint64_t lease_ns)
{
	if (open->is_kept_briefly)
		lease_ns = min(lease_ns, BRIEF_LEASE);
	for (struct keeper **place = &open->keepers; *place;) {
		if (!has_gone(*place, now, lease_ns))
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

/* Returns the opens of the sessions that it ended, and those that nobody keeps any longer. */
static struct server_open *end_vacant(struct sessions *sessions, uint64_t lease_ns)
{
	struct server_open *orphans = NULL, *kept, *next;
	struct session *session, *following;

	LOCKED(&sessions->mutex);
	uint64_t now = clock_now();

	DL_FOREACH_SAFE(sessions->kept, kept, next) {
		if (!is_abandoned(kept, now, lease_ns))
			continue;
		unlist(sessions, kept);
		LL_PREPEND(orphans, kept);
	}
	HASH_ITER(hh, sessions->by_id, session, following) {
		if (session->connections || now - session->vacant_since < lease_ns)
			continue;
		while (session->opens) {
			struct server_open *open = session->opens;

			unlist(sessions, open);
			LL_PREPEND(orphans, open);
		}
		HASH_DEL(sessions->by_id, session);
		session_put(session);
	}
	return orphans;
}

void sessions_expire(struct sessions *sessions, uint64_t lease_ns)
{
	for (struct server_open *open = end_vacant(sessions, lease_ns), *next; open; open = next) {
		next = open->next;
		if (sessions->backend->abandon)
			sessions->backend->abandon(sessions->backend, open->file);
		open_put(sessions, open);
	}
}
