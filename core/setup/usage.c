#include "core/setup/usage.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <sys/resource.h>
#include <uthash.h>

#include "core/setup/log.h"

/* So many stalls, with no longer gap than this between them, are a habit. */
#define HABIT_STALLS 8
#define HABIT_GAP (10 * NS_PER_SECOND)

struct holder {
	enum {
		HOLDER_HOST,
		HOLDER_LOCAL_STRANGER,
		HOLDER_USER
	} kind;
	uid_t uid;
	struct in6_addr host;
};

struct usage {
	struct holder holder;
	struct limits *limits;
	unsigned connections; /* under the mutex */
	atomic_uint files;
	atomic_uint stalls;
	_Atomic uint64_t stalled_at;
	UT_hash_handle hh;
};

struct limits {
	atomic_uint files_per_user;

	pthread_mutex_t mutex; /* of all below; no request takes it */
	struct allowlist *allow;
	unsigned connections_per_user;
	unsigned strangers_per_host;
	unsigned strangers_in_all;
	unsigned strangers;
	struct usage *usages;
};

int limit_settings_load(const struct service_config *service, struct limit_settings *settings,
			struct problem *problem)
{
	settings->connections_per_user = service->connections_per_user;
	settings->open_files_per_user = service->open_files_per_user;
	return allowlist_load(service->allow, &settings->allow, problem);
}

struct limits *limits_create(void)
{
	struct limits *limits = malloc(sizeof(*limits));

	if (limits)
		*limits = (struct limits){
			.files_per_user = UINT_MAX,
			.mutex = PTHREAD_MUTEX_INITIALIZER,
			.connections_per_user = UINT_MAX,
			.strangers_per_host = UINT_MAX,
			.strangers_in_all = UINT_MAX,
		};
	return limits;
}

void limits_free(struct limits *limits)
{
	if (!limits)
		return;
	limits_tidy(limits);
	allowlist_free(limits->allow);
	free(limits);
}

/* An open file takes two descriptors. So by default no user can take the last one. */
void limits_configure(struct limits *limits, const struct limit_settings *settings)
{
	struct rlimit limit = {.rlim_cur = RLIM_INFINITY};

	getrlimit(RLIMIT_NOFILE, &limit);

	unsigned descriptors = (unsigned)min(limit.rlim_cur, (rlim_t)UINT_MAX);

	LOCKED(&limits->mutex);
	allowlist_free(limits->allow);
	limits->allow = settings->allow;
	limits->connections_per_user =
		settings->connections_per_user
			?: min(descriptors / 2, (unsigned)CONNECTIONS_PER_USER);
	limits->files_per_user = settings->open_files_per_user
					 ?: min(descriptors / 5, (unsigned)OPEN_FILES_PER_USER);
	limits->strangers_per_host = min(descriptors / 4, (unsigned)STRANGERS_PER_HOST);
	limits->strangers_in_all = descriptors / 2;
}

/* Only a connection adds files, so none can come once the last has gone. */
void limits_tidy(struct limits *limits)
{
	struct usage *usage, *next;

	LOCKED(&limits->mutex);
	HASH_ITER(hh, limits->usages, usage, next) {
		if (usage->connections || usage->files)
			continue;
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it goes astray in uthash */
		HASH_DEL(limits->usages, usage);
		free(usage);
	}
}

struct origin origin_of_link(struct link *link)
{
	struct origin origin = {0};
	struct credential peer;

	if (link->ops->origin(link, &origin.address))
		origin.address.ss_family = AF_UNSPEC;
	if (origin.address.ss_family == AF_UNIX && link->ops->peer(link, &peer) == 0)
		origin.uid = peer.uid;
	return origin;
}

static struct holder holder_at(const struct origin *origin)
{
	if (origin->address.ss_family != AF_INET && origin->address.ss_family != AF_INET6)
		return (struct holder){.kind = HOLDER_LOCAL_STRANGER, .uid = origin->uid};
	return (struct holder){.host = address_as_six((const struct sockaddr *)&origin->address)};
}

struct origin_label origin_label(const struct origin *origin)
{
	struct holder holder = holder_at(origin);
	struct origin_label label;

	if (holder.kind != HOLDER_HOST)
		snprintf(label.text, sizeof(label.text), "user %u", holder.uid);
	else if (IN6_IS_ADDR_V4MAPPED(&holder.host))
		inet_ntop(AF_INET, &holder.host.s6_addr[12], label.text, sizeof(label.text));
	else
		inet_ntop(AF_INET6, &holder.host, label.text, sizeof(label.text));
	return label;
}

static bool is_listed(struct limits *limits, const struct origin *origin)
{
	LOCKED(&limits->mutex);
	return allowlist_admits(limits->allow, (const struct sockaddr *)&origin->address);
}

int limits_check_host(struct limits *limits, const struct origin *origin)
{
	if (is_listed(limits, origin))
		return 0;
	log_complaint("refused %s, which is not in \"allow\"", origin_label(origin).text);
	return -ENXIO;
}

/* The caller holds the mutex. */
static struct usage *count_connection(struct limits *limits, struct holder holder, unsigned most)
{
	struct usage *usage;

	HASH_FIND(hh, limits->usages, &holder, sizeof(holder), usage);
	if (!usage && (usage = calloc(1, sizeof(*usage)))) {
		usage->holder = holder;
		usage->limits = limits;
		HASH_ADD(hh, limits->usages, holder, sizeof(holder), usage);
	}
	if (!usage || usage->connections >= most)
		return NULL;
	usage->connections++;
	limits->strangers += holder.kind != HOLDER_USER;
	return usage;
}

static struct usage *count_stranger(struct limits *limits, const struct origin *origin)
{
	unsigned most = is_listed(limits, origin) ? UINT_MAX : STRANGERS_PER_UNLISTED_HOST;

	LOCKED(&limits->mutex);
	if (limits->strangers >= limits->strangers_in_all)
		return NULL;
	return count_connection(limits, holder_at(origin), min(most, limits->strangers_per_host));
}

int limits_enter(struct limits *limits, const struct origin *origin, struct usage **usage)
{
	*usage = count_stranger(limits, origin);
	if (*usage)
		return 0;
	log_complaint("refused %s: too many connections have not logged in",
		      origin_label(origin).text);
	return -EUSERS;
}

static struct usage *count_user(struct limits *limits, uid_t uid)
{
	LOCKED(&limits->mutex);
	return count_connection(limits, (struct holder){.kind = HOLDER_USER, .uid = uid},
				limits->connections_per_user);
}

int limits_log_in(struct limits *limits, uid_t uid, struct usage **usage)
{
	struct usage *users = count_user(limits, uid);

	if (!users) {
		log_complaint("refused user %u another connection; see connections_per_user", uid);
		return -EUSERS;
	}
	usage_leave(*usage);
	*usage = users;
	return 0;
}

void usage_leave(struct usage *usage)
{
	if (!usage)
		return;

	LOCKED(&usage->limits->mutex);
	usage->connections--;
	usage->limits->strangers -= usage->holder.kind != HOLDER_USER;
}

int usage_take_file(struct usage *usage)
{
	if (!usage || usage->files++ < usage->limits->files_per_user)
		return 0;
	usage->files--;
	log_complaint("refused user %u another open file; see open_files_per_user",
		      usage->holder.uid);
	return -EMFILE;
}

void usage_give_file(struct usage *usage)
{
	if (usage)
		usage->files--;
}

void usage_note_stall(struct usage *usage)
{
	uint64_t now = clock_now();

	if (now > atomic_exchange(&usage->stalled_at, now) + HABIT_GAP)
		usage->stalls = 0;
	usage->stalls++;
}

bool usage_keeps_stalling(const struct usage *usage)
{
	return usage && usage->stalls >= HABIT_STALLS &&
	       clock_now() < usage->stalled_at + HABIT_GAP;
}
