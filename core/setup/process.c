#include "core/setup/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/pidfd.h>

#include "core/clock.h"
#include "core/setup/daemon.h"
#include "core/setup/log.h"

#define GRACE_SECONDS 5
#define GRACE (GRACE_SECONDS * NS_PER_SECOND)

bool await_readable(int fd, uint64_t deadline)
{
	struct pollfd watch = {.fd = fd, .events = POLLIN};
	int ready;

	do {
		uint64_t now = clock_now();

		ready = poll(&watch, 1,
			     now < deadline ? (int)((deadline - now) / NS_PER_MS) + 1 : 0);
	} while (ready < 0 && errno == EINTR);
	return ready > 0;
}

static int plan_descriptors(posix_spawn_file_actions_t *actions, int output)
{
	bool failed =
		posix_spawn_file_actions_adddup2(actions, output, STDOUT_FILENO) ||
		posix_spawn_file_actions_adddup2(actions, output, STDERR_FILENO) ||
		posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) ||
		posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1) ||
		posix_spawn_file_actions_addchdir_np(actions, "/");

	return failed ? ENOMEM : 0;
}

pid_t process_spawn(const char *const argv[], int output)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	pid_t child = 0;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);
	int error = plan_descriptors(&actions, output);

	if (!error)
		error = posix_spawnp(&child, argv[0], &actions, &attributes, (char *const *)argv,
				     environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return error ? -error : child;
}

int process_find(const char *pid_file)
{
	pid_t pid = daemon_pid_file_holder(pid_file);

	if (pid <= 0)
		return pid ? pid : -ESRCH;
	AUTO_CLOSE int process = pidfd_open(pid, 0);

	if (process < 0)
		return -errno;
	/* It still holds the file, so it was alive, and the id its own, when the pidfd was made. */
	return daemon_pid_file_holder(pid_file) == pid ? take_fd(&process) : -ESRCH;
}

void process_resume(const char *pid_file)
{
	AUTO_CLOSE int process = process_find(pid_file);

	if (process >= 0)
		pidfd_send_signal(process, SIGCONT, NULL, 0);
}

/* Returns a pidfd for the holder, which has been asked to end. */
static int ask_to_end(const char *pid_file)
{
	AUTO_CLOSE int process = process_find(pid_file);

	if (process < 0)
		return process;
	/* Any later, this could cancel the stop by which a leak checker holds it as it exits. */
	pidfd_send_signal(process, SIGCONT, NULL, 0);
	if (pidfd_send_signal(process, SIGTERM, NULL, 0))
		return -errno;
	return take_fd(&process);
}

static int await_end(int process, const char *pid_file, uint64_t deadline)
{
	if (await_readable(process, deadline))
		return 0;
	log_warning("the holder of %s did not end in %d s, and was killed", pid_file,
		    GRACE_SECONDS);
	pidfd_send_signal(process, SIGKILL, NULL, 0);
	return await_readable(process, clock_now() + GRACE) ? 0 : -EBUSY;
}

int process_stop(char *const pid_files[], size_t count, size_t *stopped, struct problem *problem)
{
	AUTO_FREE int *processes = calloc(count + 1, sizeof(*processes));
	uint64_t deadline = clock_now() + GRACE;
	int result = 0;

	if (!processes)
		return problem_set(problem, -ENOMEM, "out of memory");
	for (size_t i = 0; i < count; i++)
		processes[i] = ask_to_end(pid_files[i]);
	for (size_t i = 0; i < count; i++) {
		AUTO_CLOSE int process = processes[i];
		int error = process < 0 ? process : await_end(process, pid_files[i], deadline);

		if (!error && stopped)
			++*stopped;
		if (!error || error == -ESRCH)
			unlink(pid_files[i]);
		else
			result = problem_set(problem, error,
					     "cannot stop the holder of %s: %s; end it by hand",
					     pid_files[i], strerror(-error));
	}
	return result;
}
