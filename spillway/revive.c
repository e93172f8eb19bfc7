#include "spillway/revive.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "core/clock.h"
#include "core/setup/daemon.h"
#include "core/setup/process.h"
#include "core/setup/unmount.h"
#include "spillway/launch.h"
#include "spillway/survey.h"

/* How long a process that was killed a moment ago may take to go. */
#define DYING_TIME NS_PER_SECOND

static int stop(const struct member *member, struct problem *problem)
{
	struct path pid_file = member_pid_file(member);
	int error = process_stop((char *[]){pid_file.text}, 1, NULL, problem);

	if (!error && member->mount_path)
		error = unmount(member->mount_path, member->part->mount_type, problem);
	return error;
}

/* A process that is alive but silent may be stopped, or in a debugger: not ours to end unasked. */
static int check_dead(const struct member *member, struct problem *problem)
{
	struct path pid_file = member_pid_file(member);
	AUTO_CLOSE int process = process_find(pid_file.text);
	bool unmounted = member->mount_path && member->error == SURVEY_NOT_MOUNTED;

	if (process < 0 || unmounted || await_readable(process, clock_now() + DYING_TIME))
		return 0;
	return problem_set(problem, -EBUSY,
			   "%s runs as process %d, but does not answer at %s; restart the cluster "
			   "with 'spillway down' and 'up'",
			   member->name, daemon_pid_file_holder(pid_file.text),
			   member_place(member).text);
}

/* Whatever answers on a server's port is that server only if its pid file is held. */
static bool is_running(const struct member *member)
{
	return !member->error &&
	       (member->mount_path || daemon_pid_file_holder(member_pid_file(member).text) > 0);
}

/* Marks a member that has to be started, and clears away what it left. */
static int make_way(struct member *member, struct problem *problem)
{
	if (is_running(member))
		return 0;
	int error = check_dead(member, problem);

	if (!error)
		error = stop(member, problem);
	/* LIBIO, if this command has it, may take the mount path for one that exists. */
	if (!error && member->mount_path &&
	    syscall(SYS_mkdirat, AT_FDCWD, member->mount_path, 0777) && errno != EEXIST)
		error = make_directories(member->mount_path, problem);
	member->started = !error;
	return error;
}

static int revive_together(struct member *members, size_t count, const char *default_log_dir,
			   struct problem *problem)
{
	int error = 0;

	for (size_t i = 0; !error && i < count; i++)
		error = make_way(&members[i], problem);
	return error ?: launch(members, count, default_log_dir, problem);
}

int revive(struct roster *roster, size_t count, const char *default_log_dir,
	   struct problem *problem)
{
	size_t servers = roster->server_count;

	survey(roster->members, count);
	launch_defer_signals();
	int error = revive_together(roster->members, servers, default_log_dir, problem);

	if (!error)
		error = revive_together(roster->members + servers, count - servers, default_log_dir,
					problem);
	while (error && count--)
		if (roster->members[count].started)
			stop(&roster->members[count], NULL);
	return error;
}
