#include "core/wait.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>

#include "core/util.h"

/*
 * A yield that takes this long gave the core to a thread that computes. A spinner queues behind
 * such a thread where a sleeper would preempt it, so spinning pauses.
 */
#define CORE_TAKEN (1000 * NS_PER_US)
#define SPIN_PAUSE (20 * NS_PER_MS)

static _Atomic uint64_t spin_ns = 100 * NS_PER_US;
static _Atomic uint64_t spin_paused_until;

void spin_set_limit(uint64_t ns)
{
	spin_ns = ns;
}

uint64_t spin_limit(void)
{
	return spin_ns;
}

bool spin_again(struct spin *spin)
{
	uint64_t now = clock_now();

	if (!spin->until)
		spin->until = now < spin_paused_until ? now : now + spin_ns;
	if (now >= spin->until)
		return false;
	sched_yield();

	uint64_t later = clock_now();

	if (later - now > CORE_TAKEN)
		spin_paused_until = later + SPIN_PAUSE;
	return true;
}

bool signal_is_stopping(int signal)
{
	return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGKILL ||
	       signal == SIGTERM;
}

bool waiter_heeds(const struct waiter *waiter, int signal)
{
	return waiter->heeds_signals &&
	       (signal_is_stopping(signal) || (waiter->heeds_alarm && signal == SIGALRM));
}

/* Returns how long the next sleep may be, or why there is none. */
static int64_t next_tick(struct waiter *waiter)
{
	int error = waiter->check ? waiter->check(waiter) : 0;
	uint64_t now = clock_now();

	if (error)
		return error;
	if (!waiter->since)
		waiter->since = now;
	if (waiter->deadline && now >= waiter->deadline)
		return -ETIMEDOUT;
	if (now - waiter->since >= WAIT_PATIENCE &&
	    (waiter->signalled || (waiter->interrupted && waiter->interrupted(waiter))))
		return -EINTR;
	return (int64_t)(waiter->deadline ? min(WAIT_TICK, waiter->deadline - now) : WAIT_TICK);
}

/* Sleeps for one tick at most. Other signals are held that long, so that EINTR tells of ours. */
static int sleep_on(struct pollfd *watched, size_t count, uint64_t ns, struct waiter *waiter)
{
	struct timespec span = {.tv_nsec = (long)ns};
	sigset_t mask;

	if (waiter->heeds_signals) {
		pthread_sigmask(SIG_BLOCK, NULL, &mask);
		for (int signal = 1; signal < NSIG; signal++)
			if (!waiter_heeds(waiter, signal))
				sigaddset(&mask, signal);
	}

	int ready = ppoll(watched, count, &span, waiter->heeds_signals ? &mask : NULL);

	waiter->signalled |= ready < 0 && errno == EINTR && waiter->heeds_signals;
	return ready > 0;
}

int wait_a_tick(struct pollfd *watched, size_t count, struct waiter *waiter)
{
	int64_t tick = next_tick(waiter);

	return tick < 0 ? (int)tick : sleep_on(watched, count, (uint64_t)tick, waiter);
}

int wait_for_fd(int fd, short events, struct waiter *waiter)
{
	struct pollfd watched = {.fd = fd, .events = events};
	int ready;

	while ((ready = wait_a_tick(&watched, 1, waiter)) == 0)
		;
	return min(ready, 0);
}

int wait_for_time(uint64_t ns, struct waiter *waiter)
{
	uint64_t end = clock_now() + ns;

	for (uint64_t now = end - ns; now < end; now = clock_now()) {
		int64_t tick = next_tick(waiter);

		if (tick < 0)
			return (int)tick;
		sleep_on(NULL, 0, min((uint64_t)tick, end - now), waiter);
	}
	return 0;
}

static int lock_within(pthread_mutex_t *mutex, uint64_t ns)
{
#ifdef __SANITIZE_THREAD__ /* GCC 12's runtime does not know pthread_mutex_clocklock */
	clock_sleep(min(ns, 100 * NS_PER_US));
	return pthread_mutex_trylock(mutex);
#else
	struct timespec until = clock_timespec(clock_now() + ns);

	return pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, &until);
#endif
}

int wait_for_mutex(pthread_mutex_t *mutex, struct waiter *waiter)
{
	if (pthread_mutex_trylock(mutex) == 0)
		return 0;
	for (;;) {
		int64_t tick = next_tick(waiter);

		if (tick < 0)
			return (int)tick;

		if (lock_within(mutex, (uint64_t)tick) == 0)
			return 0;
	}
}

int wait_for_semaphore(sem_t *semaphore, struct waiter *waiter)
{
	if (sem_trywait(semaphore) == 0)
		return 0;
	for (;;) {
		int64_t tick = next_tick(waiter);

		if (tick < 0)
			return (int)tick;

		struct timespec until = clock_timespec(clock_now() + (uint64_t)tick);

		if (sem_clockwait(semaphore, CLOCK_MONOTONIC, &until) == 0)
			return 0;
	}
}
