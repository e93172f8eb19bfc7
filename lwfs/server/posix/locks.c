/*
 * Locks are taken on the global file system, so they hold between servers. Each owner of byte-range
 * locks has its own descriptor for the file, with open-file-description locks on it. A lock is only
 * ever tried: a client that wants to wait asks again.
 */
#include <sys/file.h>

#include "lwfs/server/posix/internal.h"

struct lock_holder {
	uint64_t owner;
	int fd;
	const struct posix_open *open; /* its first lock came through this, and it ends with it */
	bool borrowed;		       /* `fd` shares that open's description */
	struct usage *usage;
	struct lock_holder *next;
};

static struct flock range_of(const struct lock *lock)
{
	static const short types[] = {F_UNLCK, F_RDLCK, F_WRLCK};

	return (struct flock){
		.l_type = types[lock->type],
		.l_whence = SEEK_SET,
		.l_start = (off_t)lock->first,
		.l_len = lock->last == LOCK_END ? 0 : (off_t)(lock->last - lock->first + 1),
	};
}

/* Not every file system drops a description's locks when it is closed. */
static void drop_holder(struct lock_holder **place)
{
	struct lock_holder *holder = *place;

	fcntl(holder->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
	close(holder->fd);
	usage_give_file(holder->usage);
	*place = holder->next;
	free(holder);
}

/* Where the list points to the owner's holder, or ends. */
static struct lock_holder **find_holder(struct file *file, uint64_t owner)
{
	struct lock_holder **place = &file->holders;

	while (*place && (*place)->owner != owner)
		place = &(*place)->next;
	return place;
}

static bool is_lent(const struct posix_open *open)
{
	for (const struct lock_holder *holder = open->file->holders; holder; holder = holder->next)
		if (holder->open == open && holder->borrowed)
			return true;
	return false;
}

/* An owner may lock through several opens, some only for reading, so this asks for both rights. */
static struct lock_holder *new_holder(const struct posix_open *through, uint64_t owner,
				      struct usage *usage)
{
	if (usage_take_file(usage))
		return NULL;

	struct fd_path path = fd_path(through->fd);
	int fd = open(path.text, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		fd = open(path.text, (through->flags & O_ACCMODE) | O_CLOEXEC);

	bool borrowed = fd < 0 && !is_lent(through);

	if (borrowed)
		fd = fcntl(through->fd, F_DUPFD_CLOEXEC, 0);

	struct lock_holder *holder = fd < 0 ? NULL : malloc(sizeof(*holder));

	if (!holder) {
		close_at_exit(&fd);
		usage_give_file(usage);
		return NULL;
	}
	*holder = (struct lock_holder){owner, fd, through, borrowed, usage, NULL};
	return holder;
}

int posix_lock(struct task *task)
{
	const struct lock *lock = &task->request->lock;
	struct flock range = range_of(lock);
	int access = task->open->flags & O_ACCMODE;

	if ((range.l_type == F_WRLCK && access == O_RDONLY) ||
	    (range.l_type == F_RDLCK && access == O_WRONLY))
		return -EBADF;

	LOCKED(&task->file->locking);
	struct lock_holder **place = find_holder(task->file, lock->owner);
	bool is_new = !*place;

	if (is_new && range.l_type == F_UNLCK)
		return 0;
	if (is_new)
		*place = new_holder(task->open, lock->owner, task->call->usage);
	if (!*place)
		return -ENOLCK;

	int error = outcome(fcntl((*place)->fd, F_OFD_SETLK, &range));

	if ((error && is_new) || (range.l_type == F_UNLCK && !range.l_start && !range.l_len))
		drop_holder(place);
	return error == -EACCES ? -EAGAIN : error;
}

int posix_test_lock(struct task *task)
{
	struct flock range = range_of(&task->request->lock);

	LOCKED(&task->file->locking);
	const struct lock_holder *holder = *find_holder(task->file, task->request->lock.owner);

	/* The open's description may be lent to a holder. The process has no lock, so it sees all.
	 */
	if (fcntl(holder ? holder->fd : task->open->fd, holder ? F_OFD_GETLK : F_GETLK, &range) < 0)
		return -errno;
	if (range.l_type != F_UNLCK)
		task->reply->lock = (struct lock){
			.first = (uint64_t)range.l_start,
			.last = range.l_len ? (uint64_t)range.l_start + (uint64_t)range.l_len - 1
					    : LOCK_END,
			.type = range.l_type == F_WRLCK ? LOCK_TYPE_EXCLUSIVE : LOCK_TYPE_SHARED,
		};
	return 0;
}

int posix_flock(struct task *task)
{
	static const int operations[] = {LOCK_UN, LOCK_SH, LOCK_EX};

	return outcome(flock(task->open->fd, operations[task->request->lock.type] | LOCK_NB));
}

void posix_drop_locks(struct posix_open *open)
{
	LOCKED(&open->file->locking);
	for (struct lock_holder **place = &open->file->holders; *place;) {
		if ((*place)->open == open)
			drop_holder(place);
		else
			place = &(*place)->next;
	}
}
