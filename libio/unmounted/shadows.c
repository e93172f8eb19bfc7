#include "libio/unmounted/shadows.h"

#include <sys/file.h>

#include "core/random.h"

#define RECORD_MAGIC UINT64_C(0x0100776f64616873) /* "shadow", version 1 */
#define SEALS (F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL)

/* In a view's count of users: one thread is replacing its record. */
#define CHANGING (1U << 31)

#define LASTING_FLAGS (~(O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC))

/* A view is checked against its descriptor at each use, so one that is out of date does no harm. */
static struct view views[DESCRIPTORS_MAX];
static atomic_uint view_limit;

void record_path(const struct record *record, char path[PATH_MAX])
{
	*(char *)mempcpy(path, record->path, strnlen(record->path, PATH_MAX - 1)) = '\0';
}

static int reopen(int fd, int flags)
{
	return (int)KERNEL(openat, AT_FDCWD, fd_link(fd).text, flags | O_CLOEXEC);
}

static void close_plainly(const int *fd)
{
	if (*fd >= 0)
		KERNEL(close, *fd);
}

#define PLAIN_CLOSE __attribute__((cleanup(close_plainly)))

static int map_record(int fd, struct record **record)
{
	long address = fd < 0 ? fd
			      : KERNEL(mmap, NULL, sizeof(**record), PROT_READ | PROT_WRITE,
				       MAP_SHARED, fd, 0);

	*record = address < 0 ? NULL : (struct record *)address;
	return (int)min(address, 0L);
}

/* Gives the memfd's inode number, or 0 for any other file. */
static uint64_t identify(int fd)
{
	struct statx status;

	return kernel_glance(fd, "", &status) == 0 && looks_like_shadow(&status) ? status.stx_ino
										 : 0;
}

bool looks_like_shadow(const struct statx *status)
{
	return S_ISREG(status->stx_mode) && !status->stx_dev_major && !status->stx_nlink &&
	       status->stx_size == sizeof(struct record);
}

static int load_record(int fd, struct record **record)
{
	if (KERNEL(fcntl, fd, F_GET_SEALS) != SEALS)
		return TO_KERNEL;

	PLAIN_CLOSE int writable = reopen(fd, O_RDWR);
	int error = map_record(writable, record);

	if (error || (*record)->magic == RECORD_MAGIC)
		return error;
	pages_free(*record, sizeof(**record));
	return TO_KERNEL;
}

static bool share_view(struct view *view, uint64_t inode)
{
	if (!(view->users++ & CHANGING) && view->inode == inode)
		return true;
	view->users--;
	return false;
}

/* The caller is the only user, and stays one. */
static void change_view(struct visit *visit, struct view *view, uint64_t inode,
			struct record *record)
{
	uint64_t token = atomic_exchange(&view->claimed.token, 0);
	struct volume *volume = token ? volume_marked(view->record->volume) : NULL;

	if (volume) /* its descriptor was closed where no wrapper saw it */
		visit_close(visit, volume, token, view->claimed.site, true);
	loan_end(&view->loan, NULL, NULL);
	pages_free(view->record, sizeof(*view->record));
	view->usage = (struct call_tally){0};
	view->record = record;
	view->inode = inode;
	view->file = record ? record->id.ino : 0;
	view->kept = view->claimed.span.end = 0;
}

/* Takes over `record`. */
static void adopt(struct shadow *shadow, uint64_t inode, struct record *record)
{
	struct view *view = &views[shadow->fd];

	if (!shadow->visit->is_at_home ||
	    !atomic_compare_exchange_strong(&view->users, &(unsigned){0}, CHANGING + 1)) {
		shadow->passing = (struct view){.record = record};
		shadow->view = &shadow->passing;
		return;
	}
	for (unsigned known = view_limit; known <= (unsigned)shadow->fd;)
		if (atomic_compare_exchange_weak(&view_limit, &known, shadow->fd + 1))
			break;
	change_view(shadow->visit, view, inode, record);
	view->users -= CHANGING;
	shadow->view = view;
}

int shadow_find(struct visit *visit, int fd, struct shadow *shadow)
{
	uint64_t inode = may_be_shadow(fd) ? identify(fd) : 0;
	struct record *record = NULL;

	*shadow = (struct shadow){.visit = visit, .fd = fd};
	if (!inode)
		return TO_KERNEL;
	if (share_view(&views[fd], inode)) {
		shadow->view = &views[fd];
	} else {
		int error = load_record(fd, &record);

		if (error)
			return error;
		adopt(shadow, inode, record);
	}
	shadow->record = shadow->view->record;
	shadow->volume = volume_marked(shadow->record->volume);
	return shadow->volume ? 0 : -ESTALE;
}

void shadow_put(struct shadow *shadow)
{
	if (shadow->view == &shadow->passing)
		pages_free(shadow->passing.record, sizeof(struct record));
	else if (shadow->view)
		shadow->view->users--;
	shadow->view = NULL;
}

void shadow_retire(struct shadow *shadow)
{
	struct view *view = shadow->view;

	if (view == &shadow->passing ||
	    !atomic_compare_exchange_strong(&view->users, &(unsigned){1}, CHANGING + 1))
		return;
	change_view(shadow->visit, view, 0, NULL);
	view->users -= CHANGING;
	shadow_put(shadow);
}

ssize_t shadow_act(int fd, bool any, shadow_action *action, void *context)
{
	if (!may_be_shadow(fd))
		return TO_KERNEL;

	VISIT(visit);
	AUTO_SHADOW(shadow);
	int error = shadow_find(&visit, fd, &shadow);

	if (error)
		return error;
	return !any && (shadow.record->flags & O_PATH) ? -EBADF : action(&shadow, context);
}

void shadows_visit(struct visit *visit, unsigned first, unsigned last, shadow_action *action,
		   void *context)
{
	for (unsigned fd = first; fd < view_limit && fd <= last; fd++) {
		AUTO_SHADOW(shadow);

		if (views[fd].inode && shadow_find(visit, (int)fd, &shadow) == 0)
			action(&shadow, context);
	}
}

void shadows_visit_file(struct visit *visit, uint64_t file, shadow_action *action, void *context)
{
	for (unsigned fd = 0; fd < view_limit; fd++)
		if (views[fd].file == file)
			shadows_visit(visit, fd, fd, action, context);
}

void shadows_forget_loans(void)
{
	for (unsigned fd = 0; fd < view_limit; fd++) {
		views[fd].borrowing = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
		loan_end(&views[fd].loan, NULL, NULL);
	}
}

void shadows_reset(void)
{
	for (unsigned fd = 0; fd < view_limit; fd++) {
		struct view *view = &views[fd];

		if (view->users & CHANGING) {
			view->record = NULL;
			view->inode = 0;
		}
		view->users = 0;
		if (view->record) /* those calls were the parent's */
			view->usage = (struct call_tally){0};
		view->claimed.token = view->claimed.span.end = 0;
	}
}

/* Puts a new description of the same memfd on the number. */
static int renew_description(int fd, bool closes_on_exec)
{
	PLAIN_CLOSE int fresh = reopen(fd, O_WRONLY | O_APPEND);

	return fresh < 0 ? fresh
			 : (int)min(KERNEL(dup3, fresh, fd, closes_on_exec ? O_CLOEXEC : 0), 0L);
}

bool shadow_was_last(const struct shadow *shadow)
{
	return renew_description(shadow->fd, true) == 0 &&
	       KERNEL(flock, shadow->fd, LOCK_EX | LOCK_NB) == 0;
}

/* A mapping keeps its description, so that can't be the one with the flock. */
static int make_memfd(int fd, bool closes_on_exec, struct record **record)
{
	struct rlimit limit;

	if (fd < 0 || fd >= DESCRIPTORS_MAX)
		return fd < 0 ? fd : -EMFILE;
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(**record))
		return -EFBIG;

	long error = KERNEL(ftruncate, fd, sizeof(**record));

	error = error ?: KERNEL(fcntl, fd, F_ADD_SEALS, SEALS);
	error = error ?: map_record(fd, record);
	error = error ?: renew_description(fd, closes_on_exec);
	return (int)(error ?: KERNEL(flock, fd, LOCK_SH));
}

int shadow_create(struct visit *visit, struct volume *volume, const char *path, int flags,
		  const struct reply *opened)
{
	PLAIN_CLOSE int fd =
		(int)KERNEL(memfd_create, SHADOW_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct record *record = NULL;
	int error = make_memfd(fd, flags & O_CLOEXEC, &record);

	if (error) {
		pages_free(record, sizeof(*record));
		visit_close(visit, volume, opened->token, opened->site, false);
		return error;
	}
	record->magic = RECORD_MAGIC;
	record->volume = volume->mark;
	record->id = opened->attr.id;
	record->type = opened->attr.mode & S_IFMT;
	record->flags = flags & LASTING_FLAGS;
	record->site = opened->site;
	record->token = opened->token;
	record->unsynced.is_needless = flags & O_DSYNC;
	record->opener = visit->passing[volume->number] ? 0 : process_id();
	record->needs_flush = opened->flags & OPENED_NEEDS_FLUSH;
	record->is_dirty = flags & O_TRUNC;
	record->lock_owner = random_id();
	stpcpy(record->path, path);

	AUTO_SHADOW(shadow);

	shadow = (struct shadow){.visit = visit, .fd = fd};
	call_doubt_process();
	descriptors_forget((unsigned)fd, (unsigned)fd);
	adopt(&shadow, identify(fd), record);
	return take_fd(&fd);
}

static ssize_t do_nothing(UNUSED struct shadow *shadow, UNUSED void *context)
{
	return 0;
}

bool unmounted_owns(int fd)
{
	return has_volumes && shadow_act(fd, true, do_nothing, NULL) != TO_KERNEL;
}

/* Giving it a view lets a close of the original know that the process still has the open. */
int unmounted_copied(int original, int fd)
{
	if (has_volumes && may_be_shadow(original))
		unmounted_owns(fd);
	return fd;
}
