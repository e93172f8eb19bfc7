#include "libio/life.h"

#include <stdio.h>

#include "core/guest.h"
#include "libio/directories.h"
#include "libio/loans.h"
#include "libio/report.h"
#include "libio/unmounted/unmounted.h"
#include "libio/usage.h"
#include "libio/wrap/next.h"
#include "libio/wrap/stdio.h"

static atomic_bool has_ended;

void life_forget_all(void)
{
	descriptors_forget(0, UINT_MAX);
	directories_forget();
	mounts_forget();
	unmounted_forget();
}

static void start_in_child(void)
{
	if (call_is_under_way())
		return;
	life_forget_all();
	report_clear();
	guest_make_room();
	calls_start();
	unmounted_after_fork();
}

/*
 * It is linked to run before every other library's constructor, since with nothing mounted their
 * I/O needs LIBIO. That includes libc's, which sets `environ`.
 */
static __attribute__((constructor)) void start(int count, char **arguments, char **variables)
{
	environ = environ ?: variables;
	next_find_all();
	report_start(count ? arguments[0] : "");
	mounts_start();
	stdio_take_over();
	guest_make_room();
	pthread_atfork(NULL, NULL, start_in_child);
	calls_start();
	guest_set_early(true);
	unmounted_start();
	guest_set_early(false);
}

bool life_has_ended(void)
{
	return has_ended;
}

void life_end(void)
{
	usage_send_all();

	CALL(call);

	if (!call.admitted || !call_is_in_own_process() || atomic_exchange(&has_ended, true))
		return;
	stages_flush_all(&call);
	loans_end_all(&call);
	report_write();
}

static __attribute__((destructor)) void end(void)
{
	/* exit flushes the streams just so, but only after this, and they belong in the report. */
	if (report_is_wanted())
		fcloseall();
	life_end();
}
