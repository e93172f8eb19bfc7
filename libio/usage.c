#include "libio/usage.h"

/* A note of so many bytes is worth a send of its own. */
#define WORTH_SENDING MIB

/* A borrower's requests go to its lender, and so can its notes. */
static struct client *client_of(struct file *file)
{
	return loan_is_held(&file->loan) ? &file->mount->lender : &file->mount->client;
}

uint64_t file_post_usage(struct file *file)
{
	return outbox_post_own(client_of(file), &file->usage, WAY_LIBIO, file->token, file->site);
}

void file_leave_usage(struct file *file)
{
	if (!file || !file->mount)
		return;
	if (file_post_usage(file) >= WORTH_SENDING)
		outbox_send(client_of(file));
	else
		outbox_send_soon(client_of(file));
}

void usage_send_all(void)
{
	if (!mount_numbered(0) || !call_is_in_own_process())
		return;

	CALL(call);
	struct mount *mount;

	for (unsigned number = 0; call.admitted && (mount = mount_numbered(number)); number++) {
		for (size_t i = 0; i < ARRAY_SIZE(mount->files); i++)
			for (size_t k = 0; mount->files[i] && k < FILES_PER_CHUNK; k++)
				if (mount->files[i][k].mount)
					file_post_usage(&mount->files[i][k]);
		outbox_send(&mount->client);
		outbox_send(&mount->lender);
	}
}
