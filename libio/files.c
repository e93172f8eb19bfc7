#include "libio/files.h"

#include "core/pages.h"
#include "libio/report.h"
#include "libio/unmounted/unmounted.h"
#include "libio/usage.h"

#define LOCK_PATIENCE NS_PER_SECOND
#define CLAIMS_PER_CALL 8

/* The writes that earn a stage on a file that others have open. */
#define PROBATION 64

/* A write through the kernel ends any grant, so a file that is refused would be claimed at each. */
#define REFUSALS_MAX 4
#define SHUN_TIME (250 * NS_PER_US)
#define SHUN_DOUBLINGS 6

/*
 * A descriptor's entry is 0 if nothing is known, DESCRIPTOR_FOREIGN, the address of a variable of
 * the thread that is finding out, or these fields.
 */
#define ENTRY_OURS (UINT64_C(1) << 63)
#define ENTRY_MOUNT_SHIFT 59
#define ENTRY_SLOT_SHIFT 41
#define ENTRY_EPOCH_MASK ((UINT64_C(1) << ENTRY_SLOT_SHIFT) - 1)

_Static_assert(BOARD_SLOTS == 1 << (ENTRY_MOUNT_SHIFT - ENTRY_SLOT_SHIFT), "a slot fits");
_Static_assert(MOUNTS_MAX == 1 << (63 - ENTRY_MOUNT_SHIFT), "a mount's number fits");

_Atomic uint64_t descriptors[DESCRIPTORS_MAX];
static atomic_uint highest_descriptor;

static uint64_t entry_for(const struct file *file)
{
	return ENTRY_OURS | (uint64_t)file->mount->number << ENTRY_MOUNT_SHIFT |
	       (uint64_t)file->slot << ENTRY_SLOT_SHIFT | (file->epoch & ENTRY_EPOCH_MASK);
}

static struct file *file_at(struct mount *mount, uint32_t slot)
{
	struct file *_Atomic *place = &mount->files[slot / FILES_PER_CHUNK];

	if (!*place) {
		struct file *none = NULL;
		struct file *chunk = pages_alloc(FILES_PER_CHUNK * sizeof(*chunk));

		if (!atomic_compare_exchange_strong(place, &none, chunk))
			pages_free(chunk, FILES_PER_CHUNK * sizeof(*chunk));
	}
	return *place ? *place + slot % FILES_PER_CHUNK : NULL;
}

static struct file *file_of_entry(uint64_t entry)
{
	if (!(entry & ENTRY_OURS))
		return NULL;
	return file_at(mount_numbered((entry >> ENTRY_MOUNT_SHIFT) % MOUNTS_MAX),
		       (entry >> ENTRY_SLOT_SHIFT) % BOARD_SLOTS);
}

bool descriptor_was_ours(int fd)
{
	return (unsigned)fd < DESCRIPTORS_MAX && (descriptors[fd] & ENTRY_OURS);
}

struct file *file_last_seen(int fd)
{
	return descriptor_was_ours(fd) ? file_of_entry(descriptors[fd]) : NULL;
}

bool descriptor_appends(int fd)
{
	struct file *file = file_last_seen(fd);

	return file && file->appends;
}

unsigned descriptor_highest(void)
{
	return highest_descriptor;
}

void descriptors_forget(unsigned first, unsigned last)
{
	for (unsigned fd = first; fd <= min(last, (unsigned)highest_descriptor); fd++)
		if (descriptors[fd])
			descriptors[fd] = 0;
}

bool file_lock(struct file *file)
{
	bool has_it = pthread_mutex_trylock(&file->mutex) == 0;

	if (!has_it && !file->is_stuck) {
		struct waiter waiter = waiter_for(LOCK_PATIENCE);

		has_it = wait_for_mutex(&file->mutex, &waiter) == 0;
	}
	if (file->is_stuck == has_it)
		file->is_stuck = !has_it;
	return has_it;
}

/* Gives -EBUSY if it is locked for too long, and -ESTALE if a claim is needed. */
static int recall(int fd, struct file **result)
{
	uint64_t entry = descriptors[fd];
	struct file *file = file_of_entry(entry);

	if (!file)
		return -ESTALE;
	if (!file_lock(file))
		return -EBUSY;
	if (entry_for(file) != entry || !file_is_granted(file)) {
		file_unlock(file);
		return -ESTALE;
	}
	*result = file;
	return 0;
}

struct file *file_recall(int fd)
{
	struct file *file = NULL;

	return descriptor_was_ours(fd) && recall(fd, &file) == 0 ? file : NULL;
}

/* The mount does not see what fcntl has changed, nor limits that the kernel would enforce. */
static uint32_t rights_within_limits(uint32_t rights, long status_flags)
{
	if (status_flags & O_DIRECT)
		rights &= ~(MAY_READ_AHEAD | MAY_STAGE);
	if (status_flags & O_APPEND)
		rights &= ~MAY_STAGE;
	if ((rights & MAY_WRITE) && file_size_is_limited())
		rights &= ~(MAY_WRITE | MAY_STAGE);
	return rights;
}

static void start_epoch(struct file *file, struct mount *mount, const struct claim *claim)
{
	stage_release(file);
	lookahead_release(file);
	file->mount = mount;
	file->slot = claim->slot;
	file->epoch = claim->epoch;
	file->asked_to_write = false;
	file->small_writes = file->stage_after = 0;
	if (file->token != claim->token) { /* another open has the slot */
		file->next_read = file->refusals = 0;
		file->shunned_until = 0;
		file_post_usage(file);
		file->usage = (struct call_tally){0};
	}
	file->token = claim->token;
	file->site = claim->site;
	if (claim->home < mount->board->servers.count)
		mount->client.home = claim->home;
}

/* Takes over `*stage` if the mount attached it. Returns the descriptor's entry, or 0. */
static uint64_t accept_grant(struct mount *mount, const struct claim *claim, long status_flags,
			     bool for_stage, struct stage **stage)
{
	struct file *file = claim->slot < BOARD_SLOTS ? file_at(mount, claim->slot) : NULL;
	uint64_t entry = 0;

	if (!file || !file_lock(file))
		return 0;
	if (claim->epoch > file->epoch)
		start_epoch(file, mount, claim);
	if (claim->epoch == file->epoch) { /* or another thread has overtaken this one */
		file->rights = rights_within_limits(claim->rights, status_flags);
		file->appends = status_flags & O_APPEND;
		file->asked_to_write |= claim->flags & CLAIM_WRITING;
		if (for_stage)
			file->stage_after = file->small_writes + PROBATION;
		if (claim->attached) {
			stage_release(file);
			stage_assign(*stage, file, claim->base);
			*stage = NULL;
		}
		entry = entry_for(file);
	}
	file_unlock(file);
	return entry;
}

/* Leaves in `*entry` what to remember. */
static int claim_from(struct call *call, struct mount *mount, int fd, uint32_t flags,
		      bool for_stage, uint64_t *entry)
{
	struct stage *stage = for_stage ? stage_take(call, mount) : NULL;
	struct claim claim = {
		.process = process_id(), .ring = stage ? stage->id : 0, .flags = flags};
	int error = (int)KERNEL(ioctl, fd, CLAIM_IOCTL, &claim);

	/* After the claim, so that any later change ends its epoch. */
	long status_flags = KERNEL(fcntl, fd, F_GETFL);

	*entry = error == -ENOTTY || error == -EBADF ? DESCRIPTOR_FOREIGN : 0;
	if (!error && claim.mount != mount->door.mount)
		mount_disown(mount);
	else if (!error && status_flags >= 0)
		*entry = accept_grant(mount, &claim, status_flags, for_stage, &stage);
	if (stage)
		stage_give(stage, claim.ring);
	return error;
}

static bool is_main_thread(void)
{
	static __thread enum {
		UNKNOWN,
		MAIN,
		OTHER
	} kind;

	kind = kind ?: gettid() == getpid() ? MAIN : OTHER;
	return kind == MAIN;
}

enum purpose {
	FOR_RIGHTS,
	FOR_STAGE,
	FOR_INTRODUCTION,
};

static int claim_descriptor(struct call *call, int fd, uint32_t flags, enum purpose purpose)
{
	struct statx status;
	uint64_t marker = (uintptr_t)&status;
	uint64_t entry = DESCRIPTOR_FOREIGN;

	if (descriptor_is_foreign(fd) || !call_is_in_own_process())
		return -ENOTTY;
	for (unsigned known = highest_descriptor; known < (unsigned)fd;)
		if (atomic_compare_exchange_weak(&highest_descriptor, &known, fd))
			break;
	descriptors[fd] = marker;

	int error = kernel_glance(fd, "", &status);
	bool is_plain = !error && S_ISREG(status.stx_mode);
	bool is_needless = is_plain && purpose == FOR_INTRODUCTION && mount_knows_us(&status) &&
			   is_main_thread();
	struct mount *mount = is_plain && !is_needless ? mount_of(call, fd, &status) : NULL;

	if (error == -EBADF || is_needless || (!error && has_volumes && looks_like_shadow(&status)))
		entry = 0;
	error = mount ? claim_from(call, mount, fd, flags, purpose == FOR_STAGE, &entry) : -ENOTTY;

	/* If the number was closed or replaced meanwhile, the marker is gone. */
	atomic_compare_exchange_strong(&descriptors[fd], &marker, entry);
	return error;
}

int file_claim(struct call *call, int fd, uint32_t flags)
{
	return claim_descriptor(call, fd, flags, FOR_RIGHTS);
}

void file_introduce(struct call *call, int fd)
{
	claim_descriptor(call, fd, 0, FOR_INTRODUCTION);
}

static bool could_get_more(struct file *file, uint32_t wanted)
{
	file->small_writes += (wanted & MAY_STAGE) != 0;
	if ((wanted & MAY_WRITE) && !file->asked_to_write)
		return true;
	return (wanted & file->rights & MAY_STAGE) && !file->stage && !loan_is_held(&file->loan) &&
	       file->small_writes > file->stage_after && stage_is_available(file->mount);
}

/* Unlocks the file unless it returns 0. */
static int check_right(struct file *file, uint32_t needed, bool was_claimed)
{
	bool only_appends = file->appends && (needed & MAY_WRITE);
	uint32_t missing = needed & ~file->rights & ~(only_appends ? MAY_OVERSHOOT : 0U);
	bool has_right = !missing;

	if (was_claimed)
		file->refusals = has_right ? 0 : file->refusals + 1;
	if (was_claimed && file->refusals >= REFUSALS_MAX)
		file->shunned_until = clock_now() + (SHUN_TIME << min(file->refusals - REFUSALS_MAX,
								      (unsigned)SHUN_DOUBLINGS));
	if (has_right && mount_reaches_server(file->mount))
		return 0;
	file_unlock(file);
	if (missing == MAY_OVERSHOOT)
		return fall_back(FALLBACK_SHARED_OFFSET);
	return fall_back(has_right ? FALLBACK_SERVER_UNREACHABLE : FALLBACK_KERNEL_HAS_FILE);
}

/* Says why, if a claim would be a waste of time. */
static int check_prospects(int fd)
{
	struct file *file = file_of_entry(descriptors[fd]);

	if (file && file->shunned_until > clock_now())
		return fall_back(FALLBACK_KERNEL_HAS_FILE);
	if (file && !mount_reaches_server(file->mount))
		return fall_back(FALLBACK_SERVER_UNREACHABLE);
	return 0;
}

int file_take(struct call *call, int fd, uint32_t wanted, struct file **file)
{
	if (!call->admitted)
		return descriptor_was_ours(fd) && call_is_under_way()
			       ? fall_back(FALLBACK_SIGNAL_HANDLER)
			       : TO_KERNEL;
	for (int claims = 0;; claims++) {
		uint32_t flags = wanted & MAY_WRITE ? CLAIM_WRITING : 0;
		int error = recall(fd, file);

		if (!error && (claims || !could_get_more(*file, wanted)))
			return check_right(*file, wanted & ~MAY_STAGE, claims);
		if (!error) {
			flags |= (*file)->small_writes > PROBATION ? CLAIM_PROVEN : 0;
			file_unlock(*file);
		}
		if (error == -EBUSY || claims == CLAIMS_PER_CALL)
			return fall_back(FALLBACK_CONTENDED);
		error = check_prospects(fd);
		if (error)
			return error;
		error = claim_descriptor(call, fd, flags,
					 wanted & MAY_STAGE ? FOR_STAGE : FOR_RIGHTS);
		if (error)
			return error == -EINTR ? error : TO_KERNEL;
	}
}
