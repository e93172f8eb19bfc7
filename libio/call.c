#include "libio/call.h"

#include <errno.h>
#include <stdatomic.h>

#include "core/pages.h"
#include "core/random.h"
#include "libio/life.h"

#define RESET_WANTED (1U << 31)

/* On a page that the kernel clears in every kind of child that does not share our memory. */
static pid_t *own_pid;

static _Atomic uint64_t id;
static atomic_uint under_way;
static __thread volatile bool is_inside, is_in_doubt;

void calls_start(void)
{
	pid_t *page = own_pid ?: pages_alloc(sizeof(*page));

	if (!page || (!own_pid && madvise(page, sizeof(*page), MADV_WIPEONFORK) < 0))
		return;
	id = 0;
	under_way = 0;
	*page = getpid();
	own_pid = page;
}

uint64_t process_id(void)
{
	uint64_t none = 0;

	if (!id)
		atomic_compare_exchange_strong(&id, &none, random_id());
	return id;
}

bool call_is_under_way(void)
{
	return is_inside;
}

bool call_is_in_own_process(void)
{
	is_in_doubt = !own_pid || *own_pid != getpid();
	return !is_in_doubt;
}

void call_doubt_process(void)
{
	is_in_doubt = true;
}

static bool join(void)
{
	unsigned count = under_way;

	while (!(count & RESET_WANTED))
		if (atomic_compare_exchange_weak(&under_way, &count, count + 1))
			return true;
	return false;
}

void call_begin(struct call *call)
{
	call->admitted = false;
	if (is_inside || !own_pid || !*own_pid || (is_in_doubt && !call_is_in_own_process()))
		return;
	is_inside = true;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &call->cancel_state);
	call->saved_errno = errno;
	call->waiter = (struct waiter){.heeds_signals = true};
	call->admitted = join();
	if (call->admitted)
		return;
	is_inside = false;
	pthread_setcancelstate(call->cancel_state, NULL);
}

void call_end(struct call *call)
{
	if (!call->admitted)
		return;
	if (--under_way == RESET_WANTED) {
		life_forget_all();
		id = 0;
		under_way = 0;
	}
	errno = call->saved_errno;
	is_inside = false;
	pthread_setcancelstate(call->cancel_state, NULL);
}

void calls_reset(void)
{
	CALL(call);

	/* In a signal handler, the call that it interrupted is still under way. */
	if (call_is_in_own_process() && (call.admitted || (is_inside && under_way)))
		under_way |= RESET_WANTED;
}
