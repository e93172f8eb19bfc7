#include "libio/life.h"

#include <stdio.h>

#include "core/guest.h"
#include "libio/directories.h"
#include "libio/loans.h"
#include "libio/report.h"
#include "libio/wrap/next.h"
#include "libio/wrap/stdio.h"

static atomic_bool has_ended;

void life_forget_all(void)
{
	descriptors_forget(0, UINT_MAX);
	directories_forget();
	mounts_forget();
}

static void start_in_child(void)
{
	if (call_is_under_way())
		return;
	life_forget_all();
	report_clear();
	guest_make_room();
	calls_start();
}

static __attribute__((constructor)) void start(void)
{
	next_find_all();
	report_start();
	mounts_start();
	stdio_take_over();
	guest_make_room();
	pthread_atfork(NULL, NULL, start_in_child);
	calls_start();
}

bool life_has_ended(void)
{
	return has_ended;
}

void life_end(void)
{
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
