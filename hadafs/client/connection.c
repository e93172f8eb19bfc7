/* Connecting and disconnecting, and what becomes of connections at fork and at exit. */
#include "hadafs/client/connection.h"

#include <utlist.h>

#include "core/credential.h"
#include "core/guest.h"
#include "hadafs/client/file.h"

#define EXIT_LIMIT (2 * NS_PER_SECOND)

static pthread_mutex_t lists = PTHREAD_MUTEX_INITIALIZER;
static struct hadafs *connections;
static pid_t owner; /* a child that ran no fork handler must leave its parent's files alone */

static __thread struct problem connect_problem;

/* The child must find what the parent wrote. */
static void before_fork(void)
{
	pthread_mutex_lock(&lists);
	for (struct hadafs *fs = connections; fs; fs = fs->next)
		lanes_settle(&fs->lanes, NULL);
}

static void in_parent(void)
{
	pthread_mutex_unlock(&lists);
}

static void in_child(void)
{
	owner = getpid();
	for (struct hadafs *fs = connections; fs; fs = fs->next) {
		bridge_renew(&fs->bridge);
		lanes_reset(&fs->lanes);
		for (struct hadafs_file *file = fs->files; file; file = file->next)
			file_inherit(file);
	}
	pthread_mutex_unlock(&lists);
}

__attribute__((constructor)) static void at_load(void)
{
	owner = getpid();
	guest_make_room();
	pthread_atfork(before_fork, in_parent, in_child);
}

static void abandon_files(struct hadafs *fs, struct waiter *waiter)
{
	for (struct hadafs_file *file = fs->files; file; file = file->next) {
		struct request request = {.op = OP_CLOSE, .token = file->token, .site = file->site};

		if (file->late_error)
			dprintf(STDERR_FILENO, "libhadafs: %s: writes were lost: %s\n", file->name,
				strerror(-file->late_error));
		file_post_usage(file);
		if (request.token)
			client_call(&fs->bridge.client, &request, &(struct reply){0}, waiter);
	}
}

/*
 * The server would keep locks until the session's lease ends. A signal handler may call exit while
 * its thread holds any mutex, so no wait for one is long.
 */
__attribute__((destructor)) static void at_exit(void)
{
	struct waiter waiter = waiter_for(EXIT_LIMIT);

	if (owner != getpid() || wait_for_mutex(&lists, &waiter))
		return;
	for (struct hadafs *fs = connections; fs; fs = fs->next) {
		if (!lanes_stop(&fs->lanes, &waiter))
			continue;
		waiter = waiter_for(EXIT_LIMIT);
		abandon_files(fs, &waiter);
	}
	pthread_mutex_unlock(&lists);
}

void connection_add_file(struct hadafs_file *file)
{
	LOCKED(&lists);
	DL_APPEND(file->fs->files, file);
}

void connection_remove_file(struct hadafs_file *file)
{
	LOCKED(&lists);
	DL_DELETE(file->fs->files, file);
}

int connection_ask(struct hadafs *fs, const struct request *request, struct reply *reply)
{
	lanes_settle(&fs->lanes, NULL);
	return bridge_call(&fs->bridge, request, reply);
}

static int choose_consistency(struct hadafs *fs, int flags, struct problem *problem)
{
	enum consistency usual = hadafs_service(&fs->config)->consistency;
	const char *name = secure_getenv("HADAFS_CONSISTENCY");

	if (flags < 0 || flags > HADAFS_ASYNC)
		return problem_set(problem, -EINVAL,
				   "this libhadafs does not know the flags %#x; upgrade it", flags);
	if (!flags && name && *name && consistency_parse(name, &usual))
		return problem_set(problem, -EINVAL,
				   "HADAFS_CONSISTENCY is \"%s\"; use close, strict or async",
				   name);
	fs->strict = flags ? flags == HADAFS_STRICT : usual == CONSISTENCY_STRICT;
	return 0;
}

static int override(char **setting, const char *value, struct problem *problem)
{
	if (!value || !*value)
		return 0;
	free(*setting);
	*setting = strdup(value);
	return *setting ? 0 : problem_set(problem, -ENOMEM, "out of memory");
}

static int start(struct hadafs *fs, const char *config, const char *group, const char *mount,
		 int flags, struct problem *problem)
{
	int error = config_load(config, false, &fs->config, problem);

	if (error)
		return error;
	error = override(&fs->config.hadafs.group, group, problem)
			?: override(&fs->config.hadafs.service.mount, mount, problem);
	error = error ?: choose_consistency(fs, flags, problem);
	error = error ?: bridge_open(&fs->bridge, &fs->config, problem);
	if (error) {
		config_free(&fs->config);
		return error;
	}
	spin_set_limit(fs->config.cluster.spin_us * NS_PER_US);
	fs->umask = umask_of_self();
	lanes_reset(&fs->lanes);

	LOCKED(&lists);
	DL_APPEND(connections, fs);
	return 0;
}

static struct hadafs *connect_to(const char *config, const char *group, const char *mount,
				 int flags, struct problem *problem)
{
	struct hadafs *fs = calloc(1, sizeof(*fs));
	int error = fs ? start(fs, config, group, mount, flags, problem)
		       : problem_set(problem, -ENOMEM, "out of memory");

	if (!error)
		return fs;
	free(fs);
	errno = -error;
	return NULL;
}

struct hadafs *connection_open(const char *config, const char *group, const char *mount,
			       struct problem *problem)
{
	return connect_to(config, group, mount, 0, problem);
}

struct hadafs *hadafs_connect(const char *config, int flags)
{
	return connect_to(config, secure_getenv("HADAFS_GROUP"), NULL, flags, &connect_problem);
}

const char *hadafs_connect_error(void)
{
	return connect_problem.text;
}

int hadafs_disconnect(struct hadafs *fs)
{
	int error = 0;

	for (struct hadafs_file *file = fs->files, *next; file; file = next) {
		next = file->next;

		int late_error = file_close(file);

		error = error ?: late_error;
	}
	pthread_mutex_lock(&lists);
	DL_DELETE(connections, fs);
	pthread_mutex_unlock(&lists);
	lanes_free(&fs->lanes);
	bridge_close(&fs->bridge);
	config_free(&fs->config);
	free(fs);
	return outcome(error);
}

mode_t hadafs_umask(struct hadafs *fs, mode_t mask)
{
	return atomic_exchange(&fs->umask, mask & ACCESSPERMS);
}
