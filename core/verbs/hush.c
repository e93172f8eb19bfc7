#include "core/verbs/hush.h"

#include "core/util.h"

#define HUSH_PAUSE (60 * NS_PER_SECOND)

static __thread uint64_t paused_until;

bool hush_is_welcome(void)
{
	return clock_now() >= paused_until;
}

void hush_begin(struct hush *hush)
{
	/* The kernel kills a thread that causes one of these while it is blocked. */
	static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
	sigset_t held;

	if (hush->is_on)
		return;
	sigfillset(&held);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&held, faults[i]);
	pthread_sigmask(SIG_BLOCK, &held, &hush->mask);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &hush->cancel_state);
	hush->thread = pthread_self();
	hush->is_on = true;
}

bool hush_holds(const struct hush *hush)
{
	return hush->is_on && pthread_equal(hush->thread, pthread_self());
}

static bool has_handler(int signal)
{
	struct sigaction action;

	return sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
	       action.sa_handler != SIG_IGN;
}

static void let_through(int signal)
{
	sigset_t one;

	sigemptyset(&one);
	sigaddset(&one, signal);
	pthread_sigmask(SIG_UNBLOCK, &one, NULL);
	pthread_sigmask(SIG_BLOCK, &one, NULL);
}

bool hush_must_end(const struct hush *hush, struct waiter *waiter)
{
	bool is_due = false;
	sigset_t pending;

	if (!hush_holds(hush) || sigpending(&pending) < 0)
		return false;
	for (int signal = 1; signal < NSIG; signal++) {
		if (sigismember(&pending, signal) != 1 || sigismember(&hush->mask, signal) == 1)
			continue;
		if (has_handler(signal)) {
			is_due = true;
			waiter->signalled |= waiter_heeds(waiter, signal);
		} else {
			let_through(signal);
		}
	}
	if (is_due)
		paused_until = clock_now() + HUSH_PAUSE;
	return is_due;
}

void hush_end(struct hush *hush)
{
	if (!hush_holds(hush))
		return;
	hush->is_on = false;
	pthread_setcancelstate(hush->cancel_state, NULL);
	pthread_sigmask(SIG_SETMASK, &hush->mask, NULL);
}
