#include "lwfs/fuse/users.h"

#include <errno.h>
#include <utlist.h>

#include "core/setup/log.h"
#include "lwfs/client/status.h"
#include "lwfs/fuse/process.h"
#include "lwfs/fuse/routing.h"

#define PAGING_PER_USER 64
#define THREAD_SLOTS 1024
#define THREAD_MEMORY NS_PER_SECOND
#define IDLE_LIMIT (30 * NS_PER_SECOND)
#define KEEP_ALIVE_PATIENCE (200 * NS_PER_MS)

struct known_thread {
	pid_t id;
	bool job_is_known;
	uint64_t until;
	struct user *user;

	/* These outlast `user`, for the requests during which the job can't be read. */
	uid_t uid;
	char job[JOB_NAME_SIZE];
};

struct users {
	struct mount *mount;
	struct client_settings settings;
	atomic_int last_outcome; /* of connecting */

	pthread_mutex_t mutex;
	struct user *all;
	struct known_thread threads[THREAD_SLOTS];
};

static int issue_ticket(struct client *client, struct ticket *ticket, UNUSED struct waiter *waiter)
{
	struct user *user = container_of(client, struct user, client);

	return issuer_issue(&user->users->mount->settings.issuer, &user->credential, ticket, NULL);
}

static unsigned pick(struct client *client)
{
	const struct user *user = container_of(client, struct user, client);

	return routing_pick(user->users->mount, user);
}

/* That a server does not answer at all is for routing.c to say. */
static void log_refusal(const struct channel *channel, int error)
{
	struct users *users = container_of(channel->client, struct user, client)->users;
	struct problem problem;

	if (error == -ECONNREFUSED || error == -ECONNRESET || error == -ETIMEDOUT ||
	    error == -ENOTCONN || error == -EBUSY ||
	    atomic_exchange(&users->last_outcome, error) == error || !error)
		return;
	explain_dial_failure(routing_host(users->mount), error, 0, &problem);
	log_warning("%s", problem.text);
}

/* The caller holds the mutex. */
static void release(struct user *user)
{
	if (user && --user->references == 0)
		user->idle_since = clock_now();
}

static struct user *recall(struct users *users, const struct fuse_ctx *thread, bool needs_job)
{
	struct known_thread *known = &users->threads[thread->pid % THREAD_SLOTS];

	LOCKED(&users->mutex);
	if (!known->user || known->id != thread->pid || (needs_job && !known->job_is_known) ||
	    known->user->credential.uid != thread->uid ||
	    known->user->credential.gid != thread->gid || clock_now() > known->until)
		return NULL;
	known->user->references++;
	return known->user;
}

/* After a long silence, the id may be another thread's. */
static void recall_job(struct users *users, const struct fuse_ctx *thread, char job[JOB_NAME_SIZE])
{
	const struct known_thread *known = &users->threads[thread->pid % THREAD_SLOTS];

	LOCKED(&users->mutex);
	if (known->id == thread->pid && known->uid == thread->uid &&
	    clock_now() < known->until + IDLE_LIMIT)
		memcpy(job, known->job, JOB_NAME_SIZE);
}

/* The caller holds the mutex. */
static struct user *find_or_add(struct users *users, const struct credential *credential,
				const char *job)
{
	struct user *user;

	for (user = users->all; user; user = user->next)
		if (credential_equal(&user->credential, credential) &&
		    strcmp(user->client.job, job) == 0)
			return user;
	user = calloc(1, sizeof(*user));
	if (!user)
		return NULL;
	client_init(&user->client, &users->settings, job);
	user->credential = *credential;
	user->users = users;
	pthread_mutex_init(&user->arriving, NULL);
	sem_init(&user->paging, 0, PAGING_PER_USER);
	LL_PREPEND(users->all, user);
	return user;
}

int users_create(struct mount *mount)
{
	struct users *users = mount->users = calloc(1, sizeof(*users));
	struct credential self;

	if (!users)
		return -ENOMEM;
	users->mount = mount;
	users->settings = (struct client_settings){
		.servers = &mount->board->servers,
		.tender = routing_tender(mount),
		.export = mount->settings.export,
		.patient = true,
		.get_ticket = issue_ticket,
		.pick = pick,
		.on_connect = log_refusal,
	};
	memcpy(users->settings.node, mount->settings.node, NODE_NAME_SIZE);
	pthread_mutex_init(&users->mutex, NULL);

	int error = credential_of_self(&self);
	struct user *own = error ? NULL : find_or_add(users, &self, "");

	if (!own)
		return error ?: -ENOMEM;
	own->references++;
	return routing_start(mount, &own->client);
}

/* Nothing is done for a job before the servers have said where it belongs. */
static void place(struct user *user)
{
	{
		LOCKED(&user->arriving);
		if (!user->has_arrived)
			routing_place(user->users->mount, user);
		user->has_arrived = true;
	}
	routing_place(user->users->mount, user);
}

struct user *users_find_job(struct users *users, const struct credential *credential,
			    const char *job)
{
	struct user *user;

	{
		LOCKED(&users->mutex);
		user = find_or_add(users, credential, job);
		if (!user)
			return NULL;
		user->references++;
	}
	place(user);
	return user;
}

struct user *users_find(struct users *users, fuse_req_t request, enum user_lookup lookup)
{
	const struct fuse_ctx *thread = fuse_req_ctx(request);
	bool needs_job = lookup != USER_ANY_JOB;
	struct user *user = lookup == USER_AFRESH ? NULL : recall(users, thread, needs_job);

	if (user)
		return user;

	struct credential credential = {.uid = thread->uid, .gid = thread->gid};
	int groups = fuse_req_getgroups(request, CREDENTIAL_GROUPS_MAX, credential.groups);
	struct known_thread *known = &users->threads[thread->pid % THREAD_SLOTS];
	char job[JOB_NAME_SIZE] = "";

	credential.group_count = (uint32_t)min(max(groups, 0), CREDENTIAL_GROUPS_MAX);
	if (needs_job)
		process_job(thread->pid, job);
	else
		recall_job(users, thread, job);
	user = users_find_job(users, &credential, job);
	if (!user)
		return NULL;

	LOCKED(&users->mutex);
	user->references++;
	release(known->user);
	*known = (struct known_thread){
		.id = thread->pid,
		.job_is_known = needs_job,
		.until = clock_now() + THREAD_MEMORY,
		.user = user,
		.uid = thread->uid,
	};
	memcpy(known->job, job, sizeof(job));
	return user;
}

struct user *user_get(struct user *user)
{
	LOCKED(&user->users->mutex);
	user->references++;
	return user;
}

void user_put(struct user *user)
{
	LOCKED(&user->users->mutex);
	release(user);
}

/* Returns the first user that is left. */
static struct user *forget_idle(struct users *users)
{
	LOCKED(&users->mutex);
	uint64_t now = clock_now();

	for (struct known_thread *known = users->threads; known < users->threads + THREAD_SLOTS;
	     known++) {
		if (now > known->until) {
			release(known->user);
			known->user = NULL;
		}
	}
	for (struct user **link = &users->all, *user; (user = *link);) {
		if (user->references || user->idle_since + IDLE_LIMIT > now) {
			link = &user->next;
			continue;
		}
		*link = user->next;
		client_destroy(&user->client);
		free(user);
	}
	return users->all;
}

/* Others only add at the list's head, so this walks it with no lock. */
void users_tidy(struct users *users)
{
	for (struct user *user = forget_idle(users); user; user = user->next) {
		struct waiter waiter = waiter_for(KEEP_ALIVE_PATIENCE);

		/* All of a throttled job's connections may be taken. */
		if (client_keep_alive(&user->client, &waiter) == -ETIMEDOUT)
			continue;
		outbox_send(&user->client);
		if (user->open_count)
			routing_place(users->mount, user);
	}
}
