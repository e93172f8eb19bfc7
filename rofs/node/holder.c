/*
 * The process behind a mount. It counts each user's holds and unmounts at the last. If the mount
 * goes some other way, it serves whoever still has files open, and then ends.
 */
#include "rofs/node/holder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "core/setup/log.h"
#include "core/setup/output.h"
#include "core/setup/unmount.h"
#include "rofs/node/attach.h"
#include "rofs/node/tools.h"

#define USERS_MAX 1024
#define CALLER_PATIENCE (10 * NS_PER_SECOND)
#define LOOP_PATIENCE (2 * NS_PER_SECOND)
#define PREFETCH_STEP ((json_int_t)(128 * KIB)) /* the most that one hint is sure to fetch */

struct outcome {
	int error;
	struct problem problem;
};

struct holder {
	struct plan *plan;
	struct source *source;
	struct loop loop;
	struct listener listener;
	bool is_listed; /* its note is there, and the mount point is its own */

	pthread_t prefetcher;
	bool has_prefetcher;
	int prefetched; /* the prefetcher's own descriptor of the source */
	atomic_bool is_ending;

	struct hold {
		uid_t user;
		unsigned count;
	} holds[USERS_MAX];
};

/* Into the source's page cache, while the mount and the job's start go on. */
static void *prefetch(void *context)
{
	struct holder *self = context;
	const struct image *image = &self->plan->access.image;

	posix_fadvise(self->prefetched, 0, PREFETCH_STEP, POSIX_FADV_WILLNEED);
	for (const struct extent *each = image->extents;
	     each < image->extents + image->extent_count; each++)
		for (json_int_t at = each->offset / PREFETCH_STEP * PREFETCH_STEP;
		     at < each->offset + each->length && !self->is_ending; at += PREFETCH_STEP)
			posix_fadvise(self->prefetched, at, PREFETCH_STEP, POSIX_FADV_WILLNEED);
	close(self->prefetched);
	return NULL;
}

static void start_prefetching(struct holder *self, int file)
{
	self->prefetched = fcntl(file, F_DUPFD_CLOEXEC, 0);
	self->has_prefetcher = !pthread_create(&self->prefetcher, NULL, prefetch, self);
	if (!self->has_prefetcher)
		close(self->prefetched);
}

static int open_source(struct holder *self, struct problem *problem)
{
	enum initiator_choice choice = self->plan->config->rofs.initiator;

	if (geteuid() == 0 && choice == INITIATOR_KERNEL && !kernel_initiator_is_here())
		return problem_set(problem, -ENODEV,
				   "this node has no kernel initiator; load iscsi_tcp and start "
				   "iscsid, or set [rofs] initiator = auto");
	if (choice != INITIATOR_FUSE && kernel_initiator_is_here()) {
		int error = kernel_source_open(self->plan, &self->source, problem);

		if (!error || choice == INITIATOR_KERNEL)
			return error;
		log_warning("%s; using FUSE instead", problem->text);
	}
	return fuse_source_open(self->plan, &self->source, problem);
}

static int listen_for_users(struct holder *self, struct problem *problem)
{
	struct path path = mount_file(&self->plan->mount, "sock"), directory = path;
	char *name = strrchr(directory.text, '/');
	struct address address;

	*name++ = '\0';
	unlink(path.text);

	AUTO_CLOSE int near = open(directory.text, O_PATH | O_CLOEXEC);
	int error = address_of_path(path_format("/proc/self/fd/%d/%s", near, name).text, &address)
			    ?: listener_open(&address, &self->listener);

	if (error || chmod(path.text, 0666))
		return problem_set(problem, error ?: -errno, "cannot listen on %s: %s", path.text,
				   strerror(-error ?: errno));
	return 0;
}

static int check_readable(const char *point, struct problem *problem)
{
	DIR *listing = opendir(point);
	int error = 0;

	if (listing)
		errno = 0;
	if (!listing || !readdir(listing))
		error = -errno;
	if (listing)
		closedir(listing);
	return error ? problem_set(problem, error, "cannot read %s: %s; run 'rofs verify'", point,
				   strerror(-error))
		     : 0;
}

static int set_up(struct holder *self, struct problem *problem)
{
	struct mount *mount = &self->plan->mount;
	int error = listen_for_users(self, problem) ?: open_source(self, problem);

	if (!self->source)
		return error;
	AUTO_CLOSE int file = open(self->source->path.text, O_RDONLY | O_CLOEXEC);

	if (file < 0)
		return problem_set(problem, -errno, "cannot open %s: %m", self->source->path.text);
	start_prefetching(self, file);
	error = attach(self->plan, self->source, file, &self->loop, problem);
	self->source->hide(self->source);
	self->holds[0] = (struct hold){geteuid(), 1};
	return error ?: mount_write_note(mount, problem) ?: check_readable(mount->point.text, problem);
}

static void unlist(struct holder *self)
{
	if (self->is_listed)
		mount_erase(&self->plan->mount);
	self->is_listed = false;
	close_at_exit(&self->listener.fd);
	self->listener.fd = -1;
}

static void take_down(struct holder *self)
{
	const struct mount *mount = &self->plan->mount;
	struct problem problem;

	if (atomic_exchange(&self->is_ending, true))
		return;
	if (self->is_listed && unmount(mount->point.text, mount->type, &problem))
		log_error("%s", problem.text);
	if (self->source)
		self->source->close(self->source);
	self->source = NULL;
	if (self->has_prefetcher)
		pthread_join(self->prefetcher, NULL);
	for (uint64_t deadline = clock_now() + LOOP_PATIENCE;
	     loop_is_attached(&self->loop) && clock_now() < deadline;)
		clock_sleep(2 * NS_PER_MS);
	unlist(self);
}

static unsigned count_holds(const struct holder *self)
{
	unsigned count = 0;

	for (size_t i = 0; i < USERS_MAX; i++)
		count += self->holds[i].count;
	return count;
}

/* That user's; else one that is free, or NULL. */
static struct hold *hold_of(struct holder *self, uid_t user)
{
	struct hold *spare = NULL;

	for (struct hold *hold = self->holds; hold < self->holds + USERS_MAX; hold++) {
		if (hold->count && hold->user == user)
			return hold;
		if (!hold->count && !spare)
			spare = hold;
	}
	return spare;
}

/* A hold gives no right to read: the mount's own modes decide that. */
static int on_hold(struct holder *self, uid_t user, const json_t *request, struct problem *problem)
{
	const struct image *image = &self->plan->access.image;
	struct hold *hold = hold_of(self, user);

	if (strcmp(json_get_text(request, "id") ?: "", image->id) != 0)
		return problem_set(problem, -EEXIST,
				   "%s is mounted on %s; name that to share it, or choose another "
				   "place with --at",
				   label_text(&image->label).text, self->plan->mount.point.text);
	if (!hold)
		return problem_set(problem, -EUSERS, "%s has %d users already; use --at",
				   self->plan->mount.point.text, USERS_MAX);
	*hold = (struct hold){user, hold->count + 1};
	return 0;
}

static int on_release(struct holder *self, uid_t user, bool force, struct problem *problem)
{
	const char *point = self->plan->mount.point.text;
	struct hold *hold = hold_of(self, user);

	if (force && user != 0 && user != geteuid())
		return problem_set(problem, -EPERM, "only root may force root's mount off %s",
				   point);
	if (!force && (!hold || !hold->count))
		return problem_set(problem, -EPERM,
				   "only other users have mounted %s; it goes when they unmount it",
				   point);
	if (!force && count_holds(self) > 1) {
		hold->count--;
		return 0;
	}
	int error = force ? 0 : detach(point, false, problem);

	if (error == -EBUSY)
		return problem_set(problem, error,
				   "%s is busy; end the programs that use it, or add --force",
				   point);
	if (!error)
		take_down(self);
	return error;
}

static json_t *answer(struct holder *self, uid_t user, const json_t *request)
{
	const char *operation = json_get_text(request, "op") ?: "";
	struct problem problem;
	int error = 0;

	if (!strcmp(operation, "hold"))
		error = on_hold(self, user, request, &problem);
	else if (!strcmp(operation, "release"))
		error = on_release(self, user, json_get_flag(request, "force"), &problem);
	if (error)
		return json_pack("{s:i, s:o}", "errno", -error, "error", json_text(problem.text));
	if (self->is_ending)
		return json_pack("{s:b, s:i}", "ended", true, "count", 0);
	json_t *report = json_pack("{s:i, s:i, s:s}", "count", (int)count_holds(self), "pid",
				   getpid(), "type", self->plan->mount.type);

	self->source->report(self->source, report);
	return report;
}

static void serve_caller(struct holder *self)
{
	struct channel channel = {NULL, CALLER_PATIENCE, KIB};
	json_auto_t *request = NULL;
	struct credential caller;

	if (!self->listener.accept(&self->listener, &channel.link) &&
	    !channel.link->ops->peer(channel.link, &caller) &&
	    !message_send(&channel, json_pack("{s:i}", "format", NOTE_FORMAT)) &&
	    !message_receive(&channel, &request))
		message_send(&channel, answer(self, caller.uid, request));
	channel_close(&channel);
}

static void serve(struct holder *self, const sigset_t *stopping)
{
	AUTO_CLOSE int signals = signalfd(-1, stopping, SFD_CLOEXEC);
	AUTO_CLOSE int table = open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);

	while (self->source) {
		struct pollfd watches[] = {
			{signals, POLLIN, 0},
			{self->source->ended, POLLIN, 0},
			{self->listener.fd, POLLIN, 0},
			{table, POLLPRI, 0},
		};

		poll(watches, ARRAY_SIZE(watches), self->is_listed ? -1 : 1000);
		if (watches[0].revents || watches[1].revents)
			return;
		if (self->is_listed && !is_mounted(self->plan->mount.point.text))
			unlist(self);
		else if (watches[2].revents)
			serve_caller(self);
		if (!self->is_listed && self->loop.device[0] && !loop_is_attached(&self->loop))
			return;
	}
}

/* Nothing of the caller's may stay open, or whoever reads its output would wait for the holder. */
static void leave_caller(const struct config *config)
{
	AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	const char *directory = config->cluster.log_dir;

	if (!directory || log_to_file(path_format("%s/mount-rofs-%ld.log", directory,
						  max(config->cluster.node, 0L))
					      .text,
				      NULL))
		log_to_syslog();
	log_set_level(config->cluster.log_level);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(nothing, fd);
}

static void close_all_but(int first, int second)
{
	for (int fd = STDERR_FILENO + 1; fd < max(first, second); fd++)
		if (fd != first && fd != second)
			close(fd);
	closefrom(max(first, second) + 1);
}

/* If the caller has gone, nobody would ever release its hold. */
static _Noreturn void hold(struct plan *plan, int lock, int caller)
{
	static struct holder self = {.listener.fd = -1, .is_listed = true};
	struct outcome outcome = {0};
	sigset_t stopping;

	self.plan = plan;
	close_all_but(lock, caller);
	setsid();
	sigemptyset(&stopping);
	sigaddset(&stopping, SIGINT);
	sigaddset(&stopping, SIGTERM);
	sigprocmask(SIG_SETMASK, &stopping, NULL);
	signal(SIGHUP, SIG_IGN);
	setenv("LC_ALL", "C", true);
	outcome.error = chdir("/") ? -errno : set_up(&self, &outcome.problem);
	if (outcome.error)
		take_down(&self);
	leave_caller(plan->config);
	if (write(caller, &outcome, sizeof(outcome)) < 0)
		take_down(&self);
	close(caller);
	close(lock);
	serve(&self, &stopping);
	take_down(&self);
	exit(outcome.error ? EXIT_FAILURE : EXIT_SUCCESS);
}

int holder_start(struct plan *plan, int lock, struct problem *problem)
{
	struct outcome outcome;
	int ends[2];

	fflush(NULL);
	if (pipe2(ends, O_CLOEXEC))
		return problem_set(problem, -errno, "cannot make a pipe: %m");
	AUTO_CLOSE int reader = ends[0];
	pid_t child = fork();

	if (child == 0)
		hold(plan, lock, ends[1]);
	close(ends[1]);
	if (TEMP_FAILURE_RETRY(read(reader, &outcome, sizeof(outcome))) != sizeof(outcome))
		return problem_set(problem, -ECHILD, "the process behind %s died while mounting",
				   plan->mount.point.text);
	if (outcome.error) {
		waitpid(child, NULL, 0);
		*problem = outcome.problem;
	}
	return outcome.error;
}
