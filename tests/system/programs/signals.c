/*
 * A timer's handler does I/O, on a file of its own and on the one that it interrupted. It is
 * installed without SA_RESTART, and still no call on a regular file may fail with EINTR.
 */
#include <signal.h>
#include <sys/time.h>

#include "records.h"

enum {
	SIGNALS = 300,
	MOST_RECORDS = 100000
};

static int main_file, handler_file;
static volatile sig_atomic_t handled, written;

static void arm_timer(void)
{
	MUST(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL) == 0);
}

static void on_alarm(int number)
{
	int saved_errno = errno;
	struct stat status;

	(void)number;
	write_record(handler_file, handled);
	if (written > 0)
		MUST(read_record(main_file, written - 1) == (uint32_t)written - 1);
	MUST(stat("main", &status) == 0);
	MUST((size_t)status.st_size >= written * sizeof(struct record));
	MUST(close(open("main", O_RDONLY)) == 0);
	if (++handled < SIGNALS)
		arm_timer();
	errno = saved_errno;
}

int main(void)
{
	main_file = create_file("main");
	handler_file = create_file("handler");
	MUST(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL) == 0);
	arm_timer();
	while (handled < SIGNALS) {
		if (written < MOST_RECORDS) {
			write_record(main_file, written);
			written++;
		}
		MUST(read_record(main_file, written / 2) == (uint32_t)written / 2);
	}
	expect_records("main", written);
	expect_records("handler", SIGNALS);
	return 0;
}
