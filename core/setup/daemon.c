#include "core/setup/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "core/clock.h"
#include "core/guest.h"
#include "core/setup/size.h"

/* A reader holds a pid file's lock for an instant, and a new daemon has it empty for one. */
#define PID_FILE_TRIES 50
#define PID_FILE_PAUSE (4 * NS_PER_MS)

void daemon_notify(const char *state)
{
	const char *name = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	size_t length = name ? strlen(name) : 0;

	if (!length || length > sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, name, length);
	if (name[0] == '@')
		address.sun_path[0] = '\0';
	AUTO_CLOSE int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (sender >= 0)
		sendto(sender, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
		       (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
}

/* Returns `path`, open and locked. Gives -EAGAIN if it is locked already, or was just removed. */
static int lock_pid_file(const char *path)
{
	AUTO_CLOSE int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644);
	struct stat status;

	if (file < 0 || flock(file, LOCK_EX | LOCK_NB) || fstat(file, &status))
		return -errno;
	return status.st_nlink ? take_fd(&file) : -EAGAIN;
}

int daemon_hold_pid_file(const char *path, struct problem *problem)
{
	AUTO_CLOSE int file = lock_pid_file(path);

	for (int tries = 1; file == -EAGAIN && tries < PID_FILE_TRIES; tries++) {
		clock_sleep(PID_FILE_PAUSE);
		file = lock_pid_file(path);
	}
	if (file == -EAGAIN)
		return problem_set(problem, -EBUSY,
				   "already running as process %d, which holds %s; stop that first",
				   daemon_pid_file_holder(path), path);
	if (file < 0)
		return problem_set(problem, file,
				   "cannot create the pid file %s: %s; check run_dir", path,
				   strerror(-file));
	if (ftruncate(file, 0) || dprintf(file, "%d\n", getpid()) < 0)
		return problem_set(problem, -errno, "cannot write the pid file %s: %m", path);
	take_fd(&file); /* open, and so locked, until the process ends */
	return 0;
}

static bool read_pid(int file, uint64_t *pid)
{
	char line[16];
	ssize_t length = pread(file, line, sizeof(line), 0);

	if (length <= 0 || line[length - 1] != '\n')
		return false;
	line[length - 1] = '\0';
	return !number_parse(line, 1, INT_MAX, pid);
}

pid_t daemon_pid_file_holder(const char *path)
{
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	uint64_t pid;

	if (file < 0)
		return errno == ENOENT ? 0 : -errno;
	for (int tries = 0; tries < PID_FILE_TRIES; tries++) {
		if (!flock(file, LOCK_SH | LOCK_NB))
			return 0;
		if (errno != EWOULDBLOCK)
			return -errno;
		if (read_pid(file, &pid))
			return (pid_t)pid;
		clock_sleep(PID_FILE_PAUSE);
	}
	return -EBADMSG;
}

size_t daemon_raise_file_limit(void)
{
	struct rlimit limit = {0};

	getrlimit(RLIMIT_NOFILE, &limit);
	struct rlimit raised = {limit.rlim_max, limit.rlim_max};
	rlim_t most = setrlimit(RLIMIT_NOFILE, &raised) ? limit.rlim_cur : raised.rlim_cur;

	grow_descriptor_table((int)min(most, (rlim_t)16384) - 1);
	return most;
}

sigset_t daemon_block_signals(void)
{
	sigset_t awaited;

	sigemptyset(&awaited);
	sigaddset(&awaited, SIGHUP);
	sigaddset(&awaited, SIGINT);
	sigaddset(&awaited, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &awaited, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL); /* were it inherited as ignored, no child could be waited for */
	return awaited;
}
