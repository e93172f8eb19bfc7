/*
 * rofs trace. inotify needs no privilege, and sees every open, the kernel's own of a program too,
 * in children and static programs alike. It can't tell who opens, so other jobs' files get in.
 */
#include <errno.h>
#include <fts.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "rofs/command/command.h"
#include "rofs/order.h"

struct tracer {
	int events;
	char **directories; /* by watch; each is empty or ends in a slash */
	size_t count;
	struct order *order;
	bool has_missed;
};

static void tracer_end(struct tracer *tracer)
{
	close_at_exit(&tracer->events);
	while (tracer->count)
		free(tracer->directories[--tracer->count]);
	free(tracer->directories);
	order_free(&tracer->order);
}

/* A new inotify instance numbers its watches from 1. */
static int watch(struct tracer *tracer, const FTSENT *entry, size_t top_length)
{
	int number = inotify_add_watch(tracer->events, entry->fts_path, IN_OPEN | IN_ONLYDIR);

	if (number < 0)
		return errno == EACCES ? 0 : -errno;
	if ((size_t)number != tracer->count + 1)
		return 0;
	char **grown = reallocarray(tracer->directories, tracer->count + 1, sizeof(*grown));

	if (!grown)
		return -ENOMEM;
	tracer->directories = grown;
	grown[tracer->count] = strdup(
		entry->fts_level ? path_format("%s/", entry->fts_path + top_length + 1).text : "");
	return grown[tracer->count++] ? 0 : -ENOMEM;
}

static void take_events(struct tracer *tracer)
{
	char buffer[64 * KIB] __attribute__((aligned(__alignof__(struct inotify_event))));

	for (ssize_t length; (length = read(tracer->events, buffer, sizeof(buffer))) > 0;) {
		for (const char *at = buffer; at < buffer + length;) {
			const struct inotify_event *event = (const void *)at;

			at += sizeof(*event) + event->len;
			tracer->has_missed |= !!(event->mask & IN_Q_OVERFLOW);
			if (event->mask != IN_OPEN || !event->len ||
			    (size_t)event->wd - 1 >= tracer->count)
				continue;
			struct path path = path_format("%s%s", tracer->directories[event->wd - 1],
						       event->name);

			tracer->has_missed |=
				!!order_add(&tracer->order, path.text, strlen(path.text));
		}
	}
}

static int watch_tree(struct tracer *tracer, const char *top, struct problem *problem)
{
	int error = tracer->events < 0 ? -errno : 0;
	FTS *walk = fts_open((char *[]){(char *)top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT,
			     NULL);

	for (const FTSENT *entry; walk && !error && (entry = fts_read(walk));) {
		if (entry->fts_info != FTS_D)
			continue;
		error = watch(tracer, entry, strlen(top));
		take_events(tracer); /* the walk's own, which would fill the queue */
	}
	if (walk)
		fts_close(walk);
	order_free(&tracer->order);
	if (error)
		return problem_set(problem, error,
				   "cannot watch %s: %s; raise fs.inotify.max_user_watches and "
				   "max_user_instances",
				   top, strerror(-error));
	return 0;
}

/* ^C is the command's to heed. We go on, to give up our hold. */
static int start(char **argv, pid_t *child)
{
	posix_spawnattr_t attributes;
	sigset_t usual;

	sigemptyset(&usual);
	sigaddset(&usual, SIGINT);
	sigaddset(&usual, SIGQUIT);
	sigaddset(&usual, SIGPIPE);
	signal(SIGINT, SIG_IGN);
	signal(SIGQUIT, SIG_IGN);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &usual);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

	int error = posix_spawnp(child, argv[0], NULL, &attributes, argv, environ);

	posix_spawnattr_destroy(&attributes);
	return -error;
}

static int follow(struct tracer *tracer, char **argv, struct problem *problem)
{
	pid_t child;
	int status = 0, error = start(argv, &child);

	if (error)
		return problem_set(problem, error, "cannot run %s: %s", argv[0], strerror(-error));
	AUTO_CLOSE int process = pidfd_open(child, 0);
	struct pollfd watches[] = {{process, POLLIN, 0}, {tracer->events, POLLIN, 0}};

	while (!waitpid(child, &status, WNOHANG)) {
		poll(watches, ARRAY_SIZE(watches), 1000);
		take_events(tracer);
	}
	take_events(tracer);
	if (WIFSIGNALED(status))
		return problem_set(problem, -ECHILD, "%s died (%s), so no trace was written",
				   argv[0], strsignal(WTERMSIG(status)));
	if (status)
		return problem_set(problem, -ECHILD,
				   "%s exited with status %d, so no trace was written", argv[0],
				   WEXITSTATUS(status));
	return 0;
}

static int save(struct call *call, const struct tracer *tracer, const char *top)
{
	if (!tracer->order)
		return problem_set(&call->problem, -ENOENT,
				   "%s opened no file under %s; give it paths there",
				   call->operands[1], top);
	FILE *out = fopen(call->output, "we");

	if (out)
		order_write(tracer->order, out);
	if (!out || ferror(out) | fclose(out))
		return problem_set(&call->problem, -EIO, "cannot write %s: %m", call->output);
	if (tracer->has_missed)
		log_warning("some files were missed; raise fs.inotify.max_queued_events");
	log_info("%u files are in %s", HASH_COUNT(tracer->order), call->output);
	return 0;
}

static int trace(struct call *call, const char *top)
{
	__attribute__((cleanup(tracer_end))) struct tracer tracer = {
		.events = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
	};

	return watch_tree(&tracer, top, &call->problem)
		       ?: follow(&tracer, call->operands + 1, &call->problem)
				  ?: save(call, &tracer, top);
}

int run_trace(struct call *call)
{
	struct mount mount;

	if (!call->output)
		return command_bad_usage("rofs trace", "say where the trace goes, with -o FILE");
	int error = take_hold(call, &mount);

	if (error)
		return error;
	error = trace(call, mount.point.text);

	int released = mount_release(&mount, false, NULL, error ? NULL : &call->problem);

	return error ?: released;
}
