#include "hadafs/server/store/xattrs.h"

#include <errno.h>
#include <sys/xattr.h>

#include "hadafs/server/store/ledger.h"

/* A request for no bytes asks only for the size. */
static int give(struct call *call, const void *value, size_t size)
{
	call->reply->count = size;
	if (!call->request->length)
		return 0;
	if (size > call->request->length)
		return -ERANGE;
	memcpy(call->payload->memory, value, size);
	payload_filled(call->payload, size);
	return 0;
}

static int list(const struct record *record, struct call *call)
{
	struct wire items = wire_over(record->items, record->items_size);
	AUTO_FREE char *names = must_realloc(NULL, record->items_size);
	char *end = names;

	for (struct item item; item_next(&items, &item);)
		if (item.kind == ITEM_XATTR)
			end = stpcpy(end, item.text) + 1;
	return give(call, names, (size_t)(end - names));
}

static size_t size_of_xattrs(const struct record *record)
{
	struct wire items = wire_over(record->items, record->items_size);
	size_t size = 0;

	for (struct item item; item_next(&items, &item);)
		size += item.kind == ITEM_XATTR ? strlen(item.text) + item.size + 32 : 0;
	return size;
}

/* Jobs' records are among root's, and a full disk is emptied only by changing those. */
static int charge(struct store *store, const struct item *item)
{
	return strncmp(item->text, "trusted.", strlen("trusted.")) ? store_charge(store, item->size)
								   : store_admit_metadata(store);
}

static int change(struct store *store, const struct request *request)
{
	struct item item = {ITEM_XATTR, 0, request->name, request->data, request->data_length};
	bool sets = request->op == OP_SETXATTR;
	AUTO_RECORD(record);

	LOCKED(&store->mutex);
	int error = ledger_check_home(store, request->file.id.ino)
			    ?: store_get_record(store, request->file.id.ino, &record);

	if (error)
		return error;

	bool existed = record_remove(&record, &item);

	if (existed && (request->flags & XATTR_CREATE))
		return -EEXIST;
	if (!existed && (!sets || (request->flags & XATTR_REPLACE)))
		return -ENODATA;
	if (sets)
		record_add(&record, &item);
	if (sets && (size_of_xattrs(&record) > XATTRS_SIZE_MAX || charge(store, &item)))
		return -ENOSPC;
	clock_gettime(CLOCK_REALTIME, &record.summary.attr.ctime);
	store_put_record(store, TABLE_FILES, &record);
	db_write(store->db);
	return 0;
}

int xattrs_serve(struct store *store, struct call *call)
{
	const struct request *request = call->request;
	bool is_link = request->op == OP_READLINK;
	struct item item = {.kind = is_link ? ITEM_LINK : ITEM_XATTR, .text = request->name};
	AUTO_RECORD(record);

	if (request->op == OP_SETXATTR || request->op == OP_REMOVEXATTR)
		return change(store, request);

	int error = store_get_record(store, request->file.id.ino, &record);

	if (error || request->op == OP_LISTXATTR)
		return error ?: list(&record, call);
	if (!record_find(&record, &item))
		return is_link ? -EINVAL : -ENODATA;
	if (is_link)
		return give(call, item.text, min(strlen(item.text), request->length));
	return give(call, item.value, item.size);
}
