/* What libhadafs promises among threads, processes and connections. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "hadafs_cases.h"

enum {
	PAGES = 600,
	THREADS = 4
};

static struct hadafs_file *shared;
static atomic_bool done;

static void must_succeed(pid_t child)
{
	int status;

	MUST(waitpid(child, &status, 0) == child && status == 0);
}

/* Returns how many sockets the process has, and the family of the last. */
static int count_sockets(int *family)
{
	socklen_t size = sizeof(*family);
	int count = 0;

	for (int fd = STDERR_FILENO + 1; fd < 1024; fd++)
		count += getsockopt(fd, SOL_SOCKET, SO_DOMAIN, family, &size) == 0;
	return count;
}

static void one_thread_has_one_socket(void)
{
	struct hadafs_file *from = create("from"), *to = create("to");
	int family;

	put_pages(from, 0, PAGES);
	for (int i = 0; i < PAGES; i += 100) {
		check_pages(from, i, i + 50);
		MUST(size_of("from") == (off_t)PAGES * PAGE);
		check_pages(from, i + 50, i + 100);
		put_pages(to, i, i + 100);
		MUST(size_of("to") == (off_t)(i + 100) * PAGE);
	}
	MUST(count_sockets(&family) == 1);
	MUST(family == (getenv("HADAFS_TRANSPORT") ? AF_INET : AF_UNIX));
}

static void *overwrite_a_page(void *file)
{
	put_pages(file, 0, 5);
	MUST(put_page(file, 12, -1) == PAGE);
	return NULL;
}

static void a_read_sees_another_threads_write(void)
{
	struct hadafs_file *reader = create("f"), *writer = create("f");
	pthread_t thread;

	put_pages(writer, 0, 100);
	check_pages(reader, 0, 12);
	MUST(!pthread_create(&thread, NULL, overwrite_a_page, writer) &&
	     !pthread_join(thread, NULL));
	MUST(get_page(reader, 12) == -1);
}

static void a_lock_or_strict_shows_another_connections_write(void)
{
	struct hadafs *elsewhere = connect_as(HADAFS_STRICT);
	struct hadafs_file *here = create("f"), *there = open_on(elsewhere, "f", O_RDWR);

	put_pages(there, 0, 100);
	check_pages(here, 0, 12);
	check_pages(there, 0, 12);
	MUST(put_page(there, 12, -1) == PAGE);
	MUST(hadafs_flock(here, LOCK_EX) == 0 && get_page(here, 12) == -1);
	MUST(put_page(here, 12, -2) == PAGE && hadafs_flock(here, LOCK_UN) == 0);
	MUST(get_page(there, 12) == -2 && hadafs_disconnect(elsewhere) == 0);
}

static void *use_own_pages(void *number)
{
	int first = *(int *)number * PAGES;

	do {
		put_pages(shared, first, first + PAGES);
		MUST(size_of("f") >= (off_t)(first + PAGES) * PAGE);
		check_pages(shared, first, first + PAGES);
	} while (!done);
	return NULL;
}

static void a_child_forked_among_threads_uses_every_handle(void)
{
	struct hadafs_file *log = open_on(fs, "log", O_WRONLY | O_CREAT | O_APPEND);
	pthread_t threads[THREADS];
	int numbers[THREADS];

	shared = create("f");
	for (int i = 0; i < THREADS; i++) {
		numbers[i] = i + 1;
		MUST(pthread_create(&threads[i], NULL, use_own_pages, &numbers[i]) == 0);
	}
	for (int i = 0; i < 10; i++) {
		put_pages(shared, 20 * i, 20 * i + 10);

		pid_t child = fork();

		if (child == 0) {
			check_pages(shared, 0, 20 * i + 10);
			put_pages(shared, 20 * i + 10, 20 * i + 20);
			_exit(hadafs_write(log, "x", 1) != 1 || hadafs_close(shared));
		}
		must_succeed(child);
	}
	done = true;
	for (int i = 0; i < THREADS; i++)
		MUST(pthread_join(threads[i], NULL) == 0);
	MUST(size_of("log") == 10);
}

static void a_killed_writer_loses_nothing(void)
{
	struct hadafs_file *file = create("f");
	pid_t child = fork();

	if (child == 0) {
		put_pages(file, 0, 1000);
		raise(SIGKILL);
	}
	MUST(waitpid(child, NULL, 0) == child);
	while (size_of("f") < 1000 * PAGE)
		usleep(1000);
	check_pages(file, 0, 1000);
}

static void exit_releases_locks_after_the_writes(void)
{
	struct hadafs_file *file = create("f");
	pid_t child = fork();

	if (child == 0) {
		MUST(hadafs_flock(file, LOCK_EX) == 0);
		put_pages(file, 0, PAGES);
		exit(0);
	}
	must_succeed(child);
	MUST(hadafs_flock(file, LOCK_EX | LOCK_NB) == 0);
	check_pages(file, 0, PAGES);
}

static void a_killed_process_soon_loses_its_locks(void)
{
	struct hadafs_file *file = create("f");
	pid_t child = fork();

	if (child == 0 && hadafs_flock(file, LOCK_EX) == 0)
		raise(SIGKILL);
	MUST(waitpid(child, NULL, 0) == child);
	MUST(hadafs_flock(file, LOCK_EX) == 0);
}

static void ignore(int signal)
{
	(void)signal;
}

static void a_signal_ends_the_wait_for_a_lock(void)
{
	MUST(hadafs_flock(create("f"), LOCK_EX) == 0);
	signal(SIGALRM, ignore);
	ualarm(50000, 50000);
	FAILS(hadafs_flock(create("f"), LOCK_EX), EINTR);
	ualarm(0, 0);
}

/* No file system takes a file this large. */
static void a_late_error_comes_back(void)
{
	struct hadafs_file *file = create("f");

	put_pages(file, 0, 3);
	while (hadafs_pwrite(file, "x", 1, INT64_MAX - 1) < 0)
		put_pages(file, 0, 3);
	FAILS(hadafs_fsync(file), EFBIG);
	FAILS(put_page(file, 3, 4), EFBIG);
	put_pages(file, 3, 10);
	check_pages(file, 0, 10);
	FAILS(hadafs_close(file), EFBIG);
}

/* Has the test do its part, which ends with the signal that this returns. */
static sigset_t call_test(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	dprintf(STDOUT_FILENO, "waiting\n");
	return signals;
}

static void await_test(sigset_t signals)
{
	MUST(sigwaitinfo(&signals, NULL) == SIGUSR1);
}

/* The test's bridge never reads what it is sent after this. */
static void freeze_bridge(void)
{
	pid_t bridge = (pid_t)strtol(getenv("BRIDGE_PID") ?: "", NULL, 10);

	MUST(bridge > 1 && kill(bridge, SIGSTOP) == 0);
}

static void across_a_restart(void)
{
	struct hadafs_file *locked = create("locked"), *unlocked = create("unlocked");
	struct hadafs_file *plain = hadafs_open(fs, at("plain"), O_RDWR | O_CREAT, 0444);
	struct flock all = {.l_type = F_WRLCK, .l_len = 20};
	struct flock start = {.l_type = F_UNLCK, .l_len = 10};
	struct flock end = {.l_type = F_UNLCK, .l_start = 10, .l_len = 10};

	MUST(!hadafs_lock(locked, F_SETLK, &all) && !hadafs_lock(locked, F_SETLK, &start));
	MUST(!hadafs_flock(unlocked, LOCK_EX) && !hadafs_flock(unlocked, LOCK_UN));
	MUST(plain && hadafs_rename(fs, at("plain"), at("moved"), 0) == 0);
	put_pages(plain, 0, 100);
	freeze_bridge();

	sigset_t restarted = call_test();

	put_pages(plain, 100, 105);
	await_test(restarted);
	put_pages(plain, 105, 200);
	check_pages(plain, 0, 200);
	put_pages(unlocked, 0, 1);
	FAILS(put_page(locked, 0, 1), EIO);
	MUST(hadafs_lock(locked, F_SETLK, &end) == 0);
	put_pages(locked, 0, 1);
}

static void without_the_bridge(void)
{
	struct stat status;

	await_test(call_test());
	FAILS(hadafs_stat(fs, directory, &status), EIO);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(one_thread_has_one_socket),
		CASE(a_read_sees_another_threads_write),
		CASE(a_lock_or_strict_shows_another_connections_write),
		CASE(a_child_forked_among_threads_uses_every_handle),
		CASE(a_killed_writer_loses_nothing),
		CASE(exit_releases_locks_after_the_writes),
		CASE(a_signal_ends_the_wait_for_a_lock),
		CASE(a_killed_process_soon_loses_its_locks),
		CASE(a_late_error_comes_back),
		CASE(across_a_restart),
		CASE(without_the_bridge),
	};

	return run_case(cases, COUNT(cases), argc, argv);
}
