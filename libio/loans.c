#include "libio/loans.h"

#include "libio/report.h"
#include "libio/usage.h"

static ssize_t move_parts(const struct loan_use *use, const struct transfer *transfer, off_t offset)
{
	ssize_t done = 0;

	for (int i = 0; i < transfer->count; i++) {
		const struct iovec *part = &transfer->parts[i];
		ssize_t moved = loan_transfer(use, part->iov_base, part->iov_len,
					      (uint64_t)(offset + done));

		if (moved < 0)
			return moved;
		done += moved;
		if ((size_t)moved < part->iov_len)
			break;
	}
	return done;
}

/* Nothing stops a write when its grant ends, so the kernel's pages may have missed it. */
static ssize_t move(struct call *call, struct loan_use *use, const struct transfer *transfer,
		    off_t offset, const _Atomic uint64_t *standing, uint64_t epoch)
{
	ssize_t moved = move_parts(use, transfer, offset);
	bool counts = loan_leave(use, &call->waiter) && (!use->writes || *standing == epoch);

	if (moved >= 0 && counts) {
		tally(use->writes ? TALLY_WRITE_BYTES : TALLY_READ_BYTES, (uint64_t)moved);
		file_count(container_of(use->loan, struct file, loan),
			   use->writes ? WRITING : READING, (uint64_t)offset, moved);
		return moved;
	}
	if (moved > 0 && use->writes)
		loan_retract(use->loan, (uint64_t)moved);
	fall_back(moved < 0 ? FALLBACK_SERVER_ERROR : FALLBACK_CONTENDED);
	return kernel_result(syscall(use->writes ? SYS_pwritev : SYS_preadv, transfer->fd,
				     transfer->parts, transfer->count, offset, 0));
}

bool file_may_borrow(struct file *file, size_t size)
{
	return file->mount->lender.settings && loan_is_worthwhile(&file->loan, file->token, size);
}

static struct loan_use use_of(struct file *file, bool writes)
{
	return (struct loan_use){&file->loan, &file->mount->lender, file->token, writes, -1, 0};
}

bool file_borrow(struct call *call, struct file *file, size_t size, bool writes,
		 struct loan_use *use)
{
	*use = use_of(file, writes);
	return loan_enter(use, size, &call->waiter);
}

ssize_t fetch_by_loan(struct reader *reader, uint64_t offset, struct waiter *waiter)
{
	struct loan_use use = use_of(container_of(reader, struct lookahead, reader)->owner, false);

	if (!loan_enter(&use, sizeof(reader->buffer), waiter))
		return -EAGAIN;

	ssize_t got = loan_transfer(&use, reader->buffer, sizeof(reader->buffer), offset);

	loan_leave(&use, waiter);
	return got;
}

ssize_t transfer_by_loan(struct call *call, struct file *file, struct loan_use *use,
			 const struct transfer *transfer, off_t offset)
{
	const _Atomic uint64_t *standing = &file->mount->board->epochs[file->slot];
	uint64_t epoch = file->epoch;

	/* A short read gives back part of its range, which must still be the last one reserved. */
	bool needs_mutex = !use->writes && transfer->offset == AT_OWN_OFFSET;

	if (use->writes)
		file->writes_in_flight++;
	if (!needs_mutex)
		file_unlock(file);

	ssize_t result = move(call, use, transfer, offset, standing, epoch);

	transfer_give_back(transfer, transfer_size(transfer), result);
	if (use->writes)
		file->writes_in_flight--;
	if (needs_mutex)
		file_unlock(file);
	return result;
}

void file_end_loan(struct call *call, struct file *file)
{
	if (!file || !loan_is_held(&file->loan) || !file_lock(file))
		return;
	loan_end(&file->loan, &file->mount->lender, &call->waiter);
	file_unlock(file);
}

void file_report_loan(struct call *call, struct file *file)
{
	if (!file || !loan_is_held(&file->loan) || !file_lock(file))
		return;
	file_post_usage(file);
	loan_report(&file->loan, &file->mount->lender, &call->waiter);
	file_unlock(file);
}

static void each_file(struct mount *mount, void (*visit)(struct call *, struct file *),
		      struct call *call)
{
	for (size_t i = 0; mount->lender.settings && i < ARRAY_SIZE(mount->files); i++)
		for (size_t k = 0; mount->files[i] && k < FILES_PER_CHUNK; k++)
			visit(call, &mount->files[i][k]);
}

void loans_end_all(struct call *call)
{
	struct mount *mount;

	for (unsigned number = 0; (mount = mount_numbered(number)); number++)
		each_file(mount, file_end_loan, call);
}

static void forget_loan(UNUSED struct call *call, struct file *file)
{
	if (loan_is_held(&file->loan))
		loan_end(&file->loan, NULL, NULL);
}

void loans_forget(struct mount *mount)
{
	each_file(mount, forget_loan, NULL);
	client_destroy(&mount->lender);
}
