/*
 * Listings. The mount keeps nothing between requests: the offsets are the back end's own cookies,
 * which stay good while entries come and go.
 */
#include <errno.h>

#include "lwfs/fuse/opens.h"
#include "lwfs/fuse/operations.h"

struct listing {
	struct caller *caller;
	struct node *directory;
	bool with_attrs;
	char *buffer;
	size_t used, size;
};

static bool add_plain(struct listing *listing, const struct entry *entry)
{
	struct stat status = {.st_ino = entry->attr.id.ino, .st_mode = entry->type};
	size_t room = listing->size - listing->used;
	size_t needed = fuse_add_direntry(listing->caller->request, listing->buffer + listing->used,
					  room, entry->name, &status, (off_t)entry->cookie);

	listing->used += needed <= room ? needed : 0;
	return needed <= room;
}

static bool add_with_attr(struct listing *listing, const struct entry *entry)
{
	struct caller *caller = listing->caller;
	struct fuse_entry_param found = {
		.attr = {.st_ino = entry->attr.id.ino, .st_mode = entry->type},
	};
	size_t room = listing->size - listing->used;

	if (fuse_add_direntry_plus(caller->request, NULL, 0, entry->name, &found, 0) > room)
		return false;

	/* A listing is no reason to wait for someone's staged writes. */
	if (entry->attr.mode &&
	    !board_staged_since(caller->mount->board, entry->attr.id.ino, caller->tick)) {
		struct node *node =
			enter_name(caller, listing->directory, entry->name, &entry->attr, &found);

		if (node)
			found.entry_timeout = node_offer_listed(caller->mount, listing->directory,
								node, caller->tick);
	}
	listing->used += fuse_add_direntry_plus(caller->request, listing->buffer + listing->used,
						room, entry->name, &found, (off_t)entry->cookie);
	return true;
}

static int translate(struct listing *listing, const struct reply *reply)
{
	struct wire wire = wire_over(reply->data, reply->data_length);
	struct entry entry;

	while (wire_left(&wire)) {
		if (entry_get(&wire, &entry))
			return listing->used ? 0 : -EIO;
		if (!(listing->with_attrs ? add_with_attr : add_plain)(listing, &entry))
			break;
	}
	return 0;
}

static void list(fuse_req_t fuse, size_t size, off_t offset, struct open *open, bool with_attrs)
{
	CALLER(caller, fuse);
	size = min(size, IO_MAX);

	AUTO_FREE char *buffer = malloc(2 * size);
	struct listing listing = {&caller, open->node, with_attrs, buffer, 0, size};
	struct reply reply = {.data = buffer ? buffer + size : NULL};
	struct request request = {
		.op = OP_READDIR,
		.flags = with_attrs ? READDIR_ATTRS : 0,
		.offset = (uint64_t)offset,
		.length = size,
	};
	int error = buffer ? open_call(&caller, open, &request, &reply) : -ENOMEM;

	if (!error)
		error = translate(&listing, &reply);
	if (error)
		fuse_reply_err(fuse, -error);
	else
		fuse_reply_buf(fuse, buffer, listing.used);
}

void on_readdir(fuse_req_t fuse, UNUSED fuse_ino_t number, size_t size, off_t offset,
		struct fuse_file_info *info)
{
	list(fuse, size, offset, open_of(info), false);
}

void on_readdirplus(fuse_req_t fuse, UNUSED fuse_ino_t number, size_t size, off_t offset,
		    struct fuse_file_info *info)
{
	list(fuse, size, offset, open_of(info), true);
}
