/*
 * Servers are asked by a pool of threads. Each mount is asked by a child process instead: a call
 * into a stopped mount can't be timed out, but a child that is stuck in one can be left behind.
 */
#include "spillway/survey.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "core/clock.h"
#include "core/setup/process.h"
#include "spillway/spread.h"

#define PATIENCE_SECONDS 3
#define PATIENCE (PATIENCE_SECONDS * NS_PER_SECOND)
#define MAX_THREADS 256

static void ask_server(void *members, size_t index)
{
	struct member *member = (struct member *)members + index;

	if (member->host)
		member->error = member->part->ask_server(member->host, PATIENCE, &member->report,
							 &member->problem);
}

/* A child that is asking a mount. */
struct inquiry {
	pid_t child; /* 0 if there is none */
	int pipe;
};

/* Small enough to cross a pipe in one piece. */
struct answer {
	ssize_t length; /* or a negative errno */
	char json[2048];
};

/* Keeps no descriptor but the pipe, or a stuck child would hold up whoever reads our output. */
static _Noreturn void ask_mount(const struct member *member, int pipe)
{
	struct answer answer = {0};

	dup2(pipe, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);

	/* LIBIO, if this command has it, must not answer for a mount that is not there. */
	answer.length = syscall(SYS_getxattr, member->mount_path, member->part->status_attribute,
				answer.json, sizeof(answer.json));
	if (answer.length < 0)
		answer.length = -errno;
	_exit(write(STDIN_FILENO, &answer, sizeof(answer)) != sizeof(answer));
}

static int start_inquiry(const struct member *member, struct inquiry *inquiry)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	AUTO_CLOSE int reader = ends[0];
	AUTO_CLOSE int writer = ends[1];
	pid_t child = fork();

	if (child < 0)
		return -errno;
	if (child == 0)
		ask_mount(member, writer);
	*inquiry = (struct inquiry){child, take_fd(&reader)};
	return 0;
}

static int finish_inquiry(const struct inquiry *inquiry, uint64_t deadline, json_t **report)
{
	AUTO_CLOSE int reader = inquiry->pipe;
	struct answer answer;

	if (!await_readable(reader, deadline)) {
		kill(inquiry->child, SIGKILL);
		return -ETIMEDOUT;
	}
	ssize_t length = read(reader, &answer, sizeof(answer));

	waitpid(inquiry->child, NULL, 0);
	if (length != sizeof(answer))
		return -EIO;
	if (answer.length < 0)
		return (int)answer.length;
	*report = json_loadb(answer.json, (size_t)answer.length, 0, NULL);
	return json_is_object(*report) ? 0 : -EBADMSG;
}

static int explain_mount(struct member *member, int error)
{
	struct problem *problem = &member->problem;
	const char *path = member->mount_path;

	switch (-error) {
	case 0:
		return 0;
	case ENOENT:
	case ENODATA:
	case EOPNOTSUPP:
		return problem_set(problem, SURVEY_NOT_MOUNTED, "nothing is mounted on %s", path);
	case ENOTCONN:
	case ECONNABORTED:
		return problem_set(problem, -ENOTCONN, "the process behind %s has died", path);
	case ETIMEDOUT:
		return problem_set(problem, error, "%s did not answer in %d s", path,
				   PATIENCE_SECONDS);
	default:
		return problem_set(problem, error, "cannot ask %s: %s", path, strerror(-error));
	}
}

void survey(struct member *members, size_t count)
{
	AUTO_FREE struct inquiry *inquiries = calloc(count, sizeof(*inquiries));

	for (size_t i = 0; i < count; i++) {
		json_decref(members[i].report);
		members[i].report = NULL;
		if (members[i].mount_path)
			members[i].error =
				inquiries ? start_inquiry(&members[i], &inquiries[i]) : -ENOMEM;
	}
	uint64_t deadline = clock_now() + PATIENCE;

	spread(count, MAX_THREADS, ask_server, members);
	for (size_t i = 0; i < count; i++) {
		struct member *member = &members[i];

		if (inquiries && inquiries[i].child)
			member->error = finish_inquiry(&inquiries[i], deadline, &member->report);
		if (member->mount_path)
			member->error = explain_mount(member, member->error);
	}
}
