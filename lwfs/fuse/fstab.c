#include "lwfs/fuse/fstab.h"

#include <errno.h>
#include <mntent.h>
#include <sys/mount.h>

#include "core/setup/log.h"
#include "lwfs/fuse/probe.h"

#define RETRY_PAUSE NS_PER_SECOND

/* What passes when machines start together. A wrong key or export does not. */
static bool may_pass(int error)
{
	return error == -ECONNREFUSED || error == -ETIMEDOUT || error == -EHOSTUNREACH ||
	       error == -ENETUNREACH || error == -ECONNRESET || error == -EAGAIN ||
	       error == -ENOKEY;
}

int fstab_await_servers(struct mount_settings *settings, uint64_t minutes, struct problem *problem)
{
	uint64_t deadline = clock_now() + minutes * 60 * NS_PER_SECOND;
	int error = probe_servers(settings, problem);

	if (minutes && may_pass(error))
		log_warning("%s; trying for %ju min", problem->text, (uintmax_t)minutes);
	while (may_pass(error) && clock_now() < deadline) {
		clock_sleep(RETRY_PAUSE);
		error = probe_servers(settings, problem);
	}
	return error;
}

static unsigned long flags_of(char *list)
{
	static const struct {
		const char *on, *off;
		unsigned long flag;
	} known[] = {
		{"ro", "rw", MS_RDONLY},	   {"nosuid", "suid", MS_NOSUID},
		{"nodev", "dev", MS_NODEV},	   {"noexec", "exec", MS_NOEXEC},
		{"sync", "async", MS_SYNCHRONOUS}, {"noatime", "atime", MS_NOATIME},
	};
	unsigned long flags = MS_NOSUID | MS_NODEV;

	for (const char *option; (option = strsep(&list, ","));) {
		for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
			if (strcmp(option, known[i].on) == 0)
				flags |= known[i].flag;
			else if (strcmp(option, known[i].off) == 0)
				flags &= ~known[i].flag;
		}
	}
	return flags & MS_NOATIME ? flags : flags | MS_RELATIME;
}

/* Of several mounts on one directory, the last is the one on top. */
static bool is_mounted(const char *type, const char *point)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	bool found = false;

	if (!table)
		return false;
	for (const struct mntent *entry; (entry = getmntent(table));)
		if (strcmp(entry->mnt_dir, point) == 0)
			found = strncmp(entry->mnt_type, "fuse.", 5) == 0 &&
				strcmp(entry->mnt_type + 5, type) == 0;
	endmntent(table);
	return found;
}

int fstab_remount(const char *type, const struct mount_options *options, struct problem *problem)
{
	if (!options->point)
		return problem_set(problem, -EINVAL, "remount needs the source and the directory");

	AUTO_FREE char *point = realpath(options->point, NULL);

	if (!point || !is_mounted(type, point))
		return problem_set(problem, -EINVAL, "%s is no %s mount; mount it without remount",
				   options->point, type);
	if (options->has_own)
		log_warning("a remount changes only the kernel's options; unmount %s to change "
			    "any other",
			    point);
	if (options->fake ||
	    mount(NULL, point, NULL, MS_REMOUNT | flags_of(options->kernel), NULL) == 0)
		return 0;
	return problem_set(problem, -errno, "can't remount %s: %m; %s", point,
			   errno == EBUSY ? "a file there is open for writing"
					  : "run this as root");
}
