#include "core/verbs/library.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>

/* What one connection needs, with nothing to spare. */
#define MEMLOCK_LEAST (512 * KIB)

struct ibv_calls ibv;
struct rdma_calls rdma;

static atomic_bool has_ibv, has_rdma;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __thread bool holds_for_fork;
static bool is_spoilt;

/* It can't wait for ever: the holder may be this very thread, under a signal handler. */
static void before_fork(void)
{
	struct timespec until = clock_timespec(clock_now() + 5 * NS_PER_SECOND);

	holds_for_fork = pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &until) == 0;
}

static void in_parent(void)
{
	if (holds_for_fork)
		pthread_mutex_unlock(&mutex);
}

static void in_child(void)
{
	is_spoilt |= !holds_for_fork;
	in_parent();
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}

int library_lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
	return is_spoilt ? -EDEADLK : -pthread_mutex_lock(&mutex);
}

void library_unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static bool memlock_is_below(rlim_t size)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur < size;
}

/* A daemon's threads take on users' identities, and so lose root's exemption. */
static void raise_memlock(void)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	if (setrlimit(RLIMIT_MEMLOCK, &limit) == 0 || getrlimit(RLIMIT_MEMLOCK, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_MEMLOCK, &limit);
}

int library_failure(void)
{
	int error = errno ?: EIO;

	if ((error == ENOMEM || error == EPERM) && memlock_is_below(RLIM_INFINITY))
		return VERBS_NO_MEMLOCK;
	return -error;
}

/* No lock is held over dlopen: a constructor that does I/O holds the loader's, and comes here. */
static int publish(void *calls, const void *found, size_t size, atomic_bool *is_there)
{
	int error = library_lock();

	if (error)
		return error;
	if (!*is_there)
		memcpy(calls, found, size);
	*is_there = true;
	library_unlock();
	return 0;
}

#define FIND(symbol, name) is_complete &= (found.name = dlsym(library, symbol)) != NULL;
#define FIND_IBV(name) FIND("ibv_" #name, name)
#define FIND_RDMA(name) FIND("rdma_" #name, name)

int library_load(bool guest)
{
	if (has_ibv)
		return 0;
	if (access(CM_DEVICE, F_OK) < 0)
		return VERBS_NO_DEVICE;
	if (!guest)
		raise_memlock();
	if (geteuid() != 0 && memlock_is_below(MEMLOCK_LEAST))
		return VERBS_NO_MEMLOCK;

	void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
	struct ibv_calls found;
	bool is_complete = true;

	if (!library)
		return VERBS_NO_LIBRARY;
	IBV_CALLS(FIND_IBV)
	return is_complete ? publish(&ibv, &found, sizeof(found), &has_ibv) : VERBS_NO_LIBRARY;
}

int library_load_for_server(void)
{
	int error = library_load(false);

	if (error || has_rdma)
		return error;

	void *library = dlopen("librdmacm.so.1", RTLD_NOW | RTLD_LOCAL);
	struct rdma_calls found;
	bool is_complete = true;

	if (!library)
		return VERBS_NO_LIBRARY;
	RDMA_CALLS(FIND_RDMA)
	return is_complete ? publish(&rdma, &found, sizeof(found), &has_rdma) : VERBS_NO_LIBRARY;
}
