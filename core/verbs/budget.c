#include "core/verbs/budget.h"

#include <stdatomic.h>
#include <sys/resource.h>

static atomic_size_t spent;

/* The kernel's count starts anew in a child too. */
static void in_child(void)
{
	spent = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, in_child);
}

struct ibv_mr *budget_register(struct ibv_pd *domain, void *place, size_t length, int access)
{
	struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
	struct ibv_mr *registration = NULL;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (atomic_fetch_add(&spent, length) + length <= limit.rlim_cur / 2)
		registration = ibv.reg_mr(domain, place, length, access);
	if (!registration)
		spent -= length;
	return registration;
}

int budget_deregister(struct ibv_mr **registration)
{
	if (!*registration)
		return 0;

	size_t length = (*registration)->length;
	int error = -ibv.dereg_mr(*registration);

	if (error)
		return error;
	spent -= length;
	*registration = NULL;
	return 0;
}

void budget_forfeit(size_t length)
{
	spent += length;
}
