/* What becomes of a process's shadows when it starts, forks, execs and ends. */
#include <dirent.h>
#include <stdio.h>

#include "libio/unmounted/tokens.h"
#include "libio/unmounted/usage.h"

static ssize_t inherit(struct shadow *shadow, UNUSED void *context)
{
	struct record *record = shadow->record;

	if (record->over_exec.pid == getpid() && record->over_exec.claimed.token) {
		process_lock_owner = record->over_exec.owner;
		shadow->view->claimed = record->over_exec.claimed;
		record->over_exec.pid = 0;
	}
	shadow_keep(shadow, true);
	return 0;
}

/* A program may not touch its output for hours, and by then the opener is long gone. */
static void inherit_all(void)
{
	int directory = (int)KERNEL(openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_CLOEXEC);
	alignas(struct dirent64) char records[2048];
	long size;

	while ((size = KERNEL(getdents64, directory, records, sizeof(records))) > 0) {
		for (long at = 0; at < size;) {
			const struct dirent64 *record = (const struct dirent64 *)(records + at);

			if (record->d_name[0] != '.')
				shadow_act((int)strtol(record->d_name, NULL, 10), false, inherit,
					   NULL);
			at += record->d_reclen;
		}
	}
	KERNEL(close, directory);
}

static ssize_t note_any(UNUSED struct shadow *shadow, void *found)
{
	*(bool *)found = true;
	return 0;
}

static bool has_shadows(void)
{
	VISIT(visit);
	bool found = false;

	shadows_visit(&visit, 0, UINT_MAX, note_any, &found);
	return found;
}

/* It runs after every destructor, since it was registered before the loader's own handler. */
static void at_exit(UNUSED int status, UNUSED void *context)
{
	if (has_shadows())
		fcloseall(); /* as exit would, a moment later */
	unmounted_end();
}

void unmounted_start(void)
{
	int saved_errno = errno;

	volumes_start();
	if (has_volumes) {
		/* Reading the config has taught LIBIO about descriptors before it knew shadows. */
		descriptors_forget(0, UINT_MAX);
		inherit_all();
		on_exit(at_exit, NULL);
	}
	errno = saved_errno;
}

void unmounted_forget(void)
{
	shadows_forget_loans();
	volumes_forget();
}

static ssize_t keep_if_locked(struct shadow *shadow, void *briefly)
{
	if (record_has_locks(shadow->record) || shadow->view->claimed.span.end)
		shadow_keep(shadow, *(bool *)briefly);
	return 0;
}

void unmounted_reconnect(void)
{
	if (!has_volumes)
		return;

	VISIT(visit);

	/* A session for this call alone would keep nothing. */
	if (visit_is_ordinary(&visit))
		shadows_visit(&visit, 0, UINT_MAX, keep_if_locked, &(bool){true});
}

void unmounted_after_fork(void)
{
	process_lock_owner = 0;
	shadows_reset();
	unmounted_reconnect();
}

/* Loading a program can take longer than a server waits for a process that has locks. */
static ssize_t hand_over(struct shadow *shadow, void *is_coming)
{
	struct record *record = shadow->record;
	bool comes = *(bool *)is_coming;

	shadow_send_usage(shadow);
	if (KERNEL(fcntl, shadow->fd, F_GETFD) & FD_CLOEXEC)
		return 0;
	if (shadow->view->claimed.span.end) {
		record->over_exec.owner = process_lock_owner;
		record->over_exec.claimed = shadow->view->claimed;
		record->over_exec.pid = comes ? getpid() : 0;
	}
	return keep_if_locked(shadow, &(bool){!comes});
}

void unmounted_before_exec(bool is_coming)
{
	VISIT(visit);

	if (visit.is_at_home)
		shadows_visit(&visit, 0, UINT_MAX, hand_over, &is_coming);
}

void unmounted_end(void)
{
	unmounted_leave_range(0, UINT_MAX);
}
