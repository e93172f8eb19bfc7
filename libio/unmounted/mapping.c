/* A mapping of a file on a volume is a copy, made at once. Those that can't be are refused. */
#include "libio/unmounted/shadows.h"

struct mapping {
	void *place;
	size_t size;
	int access;
	int flags;
	off_t offset;
};

static int check(const struct mapping *mapping, const struct record *record)
{
	bool is_shared = (mapping->flags & MAP_TYPE) != MAP_PRIVATE;
	int opened = record->flags & O_ACCMODE;

	if (!mapping->size || mapping->offset < 0 || mapping->offset % getpagesize())
		return -EINVAL;
	if (opened == O_WRONLY || (is_shared && opened == O_RDONLY && mapping->access & PROT_WRITE))
		return -EACCES;

	/* Whoever shares a file that they can write expects to see their writes there. */
	return !S_ISREG(record->type) || (is_shared && opened != O_RDONLY) ? -ENODEV : 0;
}

static int fill(int fd, const struct mapping *mapping, char *copy)
{
	size_t page = (size_t)getpagesize();
	size_t size = (mapping->size + page - 1) / page * page;

	for (size_t done = 0; done < size;) {
		struct iovec part = {copy + done, size - done};
		struct transfer transfer = {fd, &part, 1, mapping->offset + (off_t)done};
		ssize_t got = unmounted_transfer(&transfer, false, 0);

		if (got <= 0)
			return got == TO_KERNEL ? -EBADF : (int)got;
		done += (size_t)got;
	}
	return 0;
}

static ssize_t map(struct shadow *shadow, void *context)
{
	const struct mapping *mapping = context;
	int flags = (mapping->flags & ~(MAP_TYPE | MAP_POPULATE)) | MAP_PRIVATE | MAP_ANONYMOUS;
	long address = check(mapping, shadow->record)
			       ?: KERNEL(mmap, mapping->place, mapping->size,
					 PROT_READ | PROT_WRITE, flags, -1, 0L);

	if (address < 0)
		return address;

	long error = fill(shadow->fd, mapping, (char *)address)
			     ?: KERNEL(mprotect, address, mapping->size, mapping->access);

	if (error)
		KERNEL(munmap, address, mapping->size);
	return error ?: address;
}

intptr_t unmounted_map(void *place, size_t size, int access, int flags, int fd, off_t offset)
{
	return shadow_act(fd, false, map, &(struct mapping){place, size, access, flags, offset});
}
