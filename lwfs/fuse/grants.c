#include "lwfs/fuse/grants.h"

#include <errno.h>
#include <utlist.h>

#include "lwfs/fuse/board.h"
#include "lwfs/fuse/control.h"
#include "lwfs/fuse/operations.h"
#include "lwfs/fuse/routing.h"
#include "lwfs/fuse/stages.h"

#define SEVERAL_PROCESSES UINT64_MAX
#define SOLE_RIGHTS (MAY_READ_AHEAD | MAY_STAGE | MAY_OVERSHOOT)

#define SHARING_MEMORY (250 * NS_PER_MS)

/* An open that needs this many purges in quick succession is left to the kernel for good. */
#define PURGES_MAX 32
#define PURGE_MEMORY (100 * NS_PER_MS)

static void set_rights(struct mount *mount, struct open *open, uint32_t rights)
{
	uint32_t old = open->grant.rights;

	open->grant.rights = rights;
	open->node->grants += (unsigned)((rights != 0) - (old != 0));
	open->is_dirty |= rights & MAY_WRITE;
	if (rights & MAY_WRITE)
		unsynced_note(&open->unsynced, open->site);
	if ((rights ^ old) & MAY_WRITE)
		node_count_bypassing_writer(mount, open->node, rights & MAY_WRITE);
}

void grant_revoke(struct mount *mount, struct open *open)
{
	if (!open->grant.holder)
		return;
	board_end_epoch(mount, open->slot);
	stage_seal(open);
	set_rights(mount, open, 0);
	open->grant.holder = 0;
	open->grant.is_reduced = false;
}

void grants_revoke(struct mount *mount, struct node *node, uint32_t rights)
{
	for (struct open *open = node->opens; open && node->grants; open = open->next)
		if (open->grant.rights & rights)
			grant_revoke(mount, open);
}

int grants_exclude(struct caller *caller, struct node *node)
{
	grants_revoke(caller->mount, node, ANY_RIGHT);
	return stage_settle(caller, node);
}

void grants_review(struct mount *mount, struct node *node)
{
	struct open *open;

	DL_FOREACH(node->opens, open)
		if (open->grant.is_reduced)
			grant_revoke(mount, open);
}

static bool can_dirty_pages(const struct open *open)
{
	return (open->flags & OPEN_READ) && (open->flags & OPEN_WRITE);
}

/*
 * What LIBIO can't do to a file while the kernel serves this open of it. After an append, the
 * kernel sets the offset by the size that it knows.
 */
static uint32_t rights_barred_by(const struct open *open)
{
	if (!(open->flags & (OPEN_READ | OPEN_APPEND)))
		return 0;
	return can_dirty_pages(open) ? MAY_READ | MAY_WRITE : MAY_WRITE;
}

void grants_admit(struct mount *mount, struct open *open)
{
	/* In a strict mount no open can be mapped shared, and every read comes here. */
	open->grant.is_foreign = !mount->settings.strict;
	if (open->grant.is_foreign)
		grants_revoke(mount, open->node, rights_barred_by(open));
}

void grants_naturalize(struct mount *mount, struct open *open)
{
	bool was_in_the_way = open->grant.is_foreign && rights_barred_by(open);

	open->grant.is_foreign = false;
	if (was_in_the_way)
		grants_review(mount, open->node);
}

static bool has_open_that_can_dirty(const struct node *node)
{
	for (const struct open *open = node->opens; open; open = open->next)
		if (can_dirty_pages(open))
			return true;
	return false;
}

bool cache_may_be_dirty(const struct node *node)
{
	return node->fills != node->purged && has_open_that_can_dirty(node);
}

/* A claimed open may be mapped too: by a child that has no LIBIO, or by a raw system call. */
void cache_will_fill(struct mount *mount, struct node *node)
{
	node->fills++;
	if (node->grants)
		grants_revoke(mount, node, has_open_that_can_dirty(node) ? ANY_RIGHT : MAY_WRITE);
}

void cache_purge_range(struct mount *mount, struct node *node, uint64_t offset, uint64_t length)
{
	if (node->fills == node->purged)
		return;
	node_unlock(node);
	fuse_lowlevel_notify_inval_inode(mount->session, node_number(mount, node), (off_t)offset,
					 (off_t)length);
	pthread_mutex_lock(&node->mutex);
}

void cache_purge(struct mount *mount, struct node *node)
{
	uint64_t fills = node->fills;

	cache_purge_range(mount, node, 0, 0);
	node->purged = max(node->purged, fills);
}

void cache_forget(struct mount *mount, struct node *node)
{
	grants_revoke(mount, node, MAY_READ_AHEAD);
	node_expire_attr(mount, node);
	cache_purge(mount, node);
}

/* Reading and writing as such, as far as the open and the foreign ones allow. */
static uint32_t plain_rights(const struct open *open, uint32_t wanted)
{
	for (const struct open *other = open->node->opens; other; other = other->next)
		if (other->grant.is_foreign)
			wanted &= ~rights_barred_by(other);
	if (open->late_error && !open->late_error_is_told)
		wanted &= ~MAY_WRITE;
	return open->lost_lock ? 0 : wanted;
}

/*
 * The rights of the other opens that are in real use. One that was only ever claimed may be idle,
 * so it loses its grant to a newcomer once, and counts if it comes back.
 */
static uint32_t rights_of_rivals(const struct open *open)
{
	uint32_t rights = 0;

	for (const struct open *other = open->node->opens; other; other = other->next)
		if (other != open && other->grant.is_contested)
			rights |= other->grant.rights;
	return rights;
}

static uint32_t with_sole_rights(const struct open *open, uint32_t rights)
{
	uint32_t rivals = rights_of_rivals(open);

	if (open->grant.holder == SEVERAL_PROCESSES || !rights)
		return rights;
	if ((rights & MAY_READ) && !(rivals & MAY_WRITE) && !open->is_uncached)
		rights |= MAY_READ_AHEAD;
	if ((rights & MAY_WRITE) && !rivals && open_may_stage(open))
		rights |= MAY_STAGE;
	return rights | MAY_OVERSHOOT;
}

static bool rights_clash(uint32_t a, uint32_t b)
{
	return ((a & MAY_STAGE) && b) || ((a & MAY_READ_AHEAD) && (b & MAY_WRITE));
}

static void displace_rivals(struct mount *mount, struct open *open, uint32_t rights)
{
	struct open *other;

	DL_FOREACH(open->node->opens, other) {
		uint32_t theirs = other->grant.rights;

		if (other != open &&
		    (rights_clash(rights, theirs) || rights_clash(theirs, rights))) {
			other->grant.is_contested = true;
			grant_revoke(mount, other);
		}
	}
}

static void count_purge(struct grant *grant)
{
	uint64_t now = clock_now();

	grant->purges = now - grant->purged_at < PURGE_MEMORY ? grant->purges + 1 : 1;
	grant->purged_at = now;
	grant->is_mapped |= grant->purges > PURGES_MAX;
}

static bool cache_is_in_the_way(const struct node *node, uint32_t rights)
{
	return rights & MAY_WRITE ? node->fills != node->purged
				  : rights && cache_may_be_dirty(node);
}

/* Returns the plain rights that can be had. It may let the mutex go. */
static uint32_t clear_the_way(struct mount *mount, struct open *open, uint32_t wanted)
{
	while (cache_is_in_the_way(open->node, plain_rights(open, wanted))) {
		cache_purge(mount, open->node);
		count_purge(&open->grant);
		if (open->grant.is_mapped)
			grants_admit(mount, open);
	}
	return plain_rights(open, wanted);
}

static void hear_news(struct mount *mount, struct open *open, uint32_t flags)
{
	struct grant *grant = &open->grant;

	if (flags & CLAIM_WROTE) {
		open->is_dirty = true;
		unsynced_note(&open->unsynced, open->site);
		cache_forget(mount, open->node);
	}
	if ((flags & CLAIM_AFRESH) || grant->epoch != mount->board->epochs[open->slot])
		grant_revoke(mount, open);
	grant->is_mapped |= (flags & CLAIM_MAPPING) != 0;
	if (grant->is_mapped)
		grants_admit(mount, open);
	else
		grants_naturalize(mount, open);
}

static uint32_t rights_wanted(const struct open *open, uint32_t flags)
{
	bool writing = (flags & CLAIM_WRITING) || (open->grant.rights & MAY_WRITE);

	return (open->flags & OPEN_READ ? MAY_READ : 0) |
	       ((open->flags & OPEN_WRITE) && writing ? MAY_WRITE : 0);
}

static void add_holder(struct mount *mount, struct open *open, uint64_t process)
{
	struct grant *grant = &open->grant;

	/* Calls through the kernel end each grant, so sharers may never be seen to hold one
	 * together. */
	if (process == grant->claimers[1])
		grant->shared_until = clock_now() + SHARING_MEMORY;
	if (process != grant->claimers[0]) {
		grant->claimers[1] = grant->claimers[0];
		grant->claimers[0] = process;
	}
	if ((grant->holder && grant->holder != process) || grant->shared_until > clock_now()) {
		if (grant->rights & SOLE_RIGHTS)
			grant_revoke(mount, open);
		process = SEVERAL_PROCESSES;
	}
	grant->holder = process;
}

/* A job's ranks open a file together, and would only have the mount drain each other's rings. */
static void attach_ring(struct mount *mount, struct open *open, struct claim *claim)
{
	bool is_only_open = open->node->opens == open && !open->next;

	if (!claim->ring || !(claim->rights & MAY_STAGE) || open->node->stage ||
	    !(is_only_open || (claim->flags & CLAIM_PROVEN)))
		return;

	int error = stage_attach(mount, open, claim->ring);

	claim->attached = !error;
	claim->base = open->staged;
	if (error == -ENOENT)
		claim->ring = 0;
}

static int grant_claim(struct caller *caller, struct open *open, struct claim *claim)
{
	struct mount *mount = caller->mount;
	struct grant *grant = &open->grant;

	hear_news(mount, open, claim->flags);

	uint32_t wanted = rights_wanted(open, claim->flags);

	clear_the_way(mount, open, wanted);

	/* Only a process that asks again, as for a second descriptor, keeps its stage. */
	bool keeps_stage = grant->holder == claim->process && (grant->rights & MAY_STAGE);
	int error = keeps_stage ? 0 : stage_settle(caller, open->node);

	if (error)
		return error;
	add_holder(mount, open, claim->process);
	grant->epoch =
		mount->board->epochs[open->slot]; /* before the token, which a new one follows */

	uint32_t plain = plain_rights(open, wanted | rights_wanted(open, 0));

	/* What LIBIO may write counts as unsynced, which would be a false alarm after a reboot. */
	if (!routing_reaches(mount, open->site))
		plain &= ~MAY_WRITE;

	uint32_t rights = with_sole_rights(open, plain);

	displace_rivals(mount, open, rights);
	set_rights(mount, open, rights);
	grant->is_reduced = plain != wanted || rights_of_rivals(open);
	claim->rights = rights;
	claim->mount = control_name(mount);
	claim->epoch = grant->epoch;
	claim->token = open->token;
	claim->site = open->site;
	claim->home = routing_pick(mount, open->user);
	claim->slot = open->slot;
	claim->attached = false;
	attach_ring(mount, open, claim);

	/* A staged write that comes late does no harm, and the ring will tell of any other. */
	grant->needs_fence |= (rights & MAY_WRITE) && !claim->attached;
	return 0;
}

void on_ioctl(fuse_req_t fuse, UNUSED fuse_ino_t number, unsigned command, UNUSED void *argument,
	      struct fuse_file_info *info, unsigned flags, const void *input, size_t input_size,
	      UNUSED size_t output_size)
{
	CALLER(caller, fuse);
	struct open *open = open_of(info);
	struct claim claim;

	if (command != CLAIM_IOCTL || input_size != sizeof(claim) || (flags & FUSE_IOCTL_DIR) ||
	    open->slot == NO_SLOT) {
		fuse_reply_err(fuse, ENOTTY);
		return;
	}
	memcpy(&claim, input, sizeof(claim));

	int error = claim.process ? caller_lock(&caller, open->node) : -EINVAL;

	if (!error) {
		error = grant_claim(&caller, open, &claim);
		node_unlock(open->node);
	}
	if (error)
		fuse_reply_err(fuse, -error);
	else
		fuse_reply_ioctl(fuse, 0, &claim, sizeof(claim));
}
