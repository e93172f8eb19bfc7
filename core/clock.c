#include "core/clock.h"

#include <time.h>

uint64_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return time_in_ns(now);
}

uint64_t clock_wall(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return time_in_ns(now);
}

void clock_sleep(uint64_t ns)
{
	struct timespec span = clock_timespec(ns);

	nanosleep(&span, NULL);
}
