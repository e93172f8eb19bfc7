/*
 * glibc's stdio never calls read or write by name. It calls through two tables of functions, for
 * byte and for wide streams, in which LIBIO replaces the slots that it recognises.
 */
#include "libio/wrap/stdio.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>

#include "libio/wrap/data.h"
#include "libio/wrap/next.h"

#define TABLE_SLOTS 21

/* In _flags2, for fopen's mode "c". */
#define STREAM_NOT_CANCELLABLE 2

static ssize_t (*libc_read)(FILE *stream, void *buffer, ssize_t size);
static ssize_t (*libc_write)(FILE *stream, const void *data, ssize_t size);
static off_t (*libc_seek)(FILE *stream, off_t offset, int whence);
static int (*libc_close)(FILE *stream);
static int (*libc_stat)(FILE *stream, void *status);

static ssize_t attempt_on(FILE *stream, ssize_t (*move)(const struct transfer *),
			  const void *buffer, ssize_t size)
{
	struct iovec part = {(void *)buffer, (size_t)size};

	if (descriptor_is_foreign(stream->_fileno))
		return TO_KERNEL;
	if (!(stream->_flags2 & STREAM_NOT_CANCELLABLE))
		pthread_testcancel();
	return move_any(move, &(struct transfer){stream->_fileno, &part, 1, AT_OWN_OFFSET});
}

static ssize_t stream_read(FILE *stream, void *buffer, ssize_t size)
{
	return OR_ELSE(attempt_on(stream, transfer_read, buffer, size),
		       libc_read(stream, buffer, size));
}

/* As libc's, it writes all that it can, marks an error, and keeps the stream's offset in step. */
static ssize_t stream_write(FILE *stream, const void *data, ssize_t size)
{
	ssize_t done = 0;

	while (done < size) {
		const char *rest = (const char *)data + done;
		ssize_t written = attempt_on(stream, transfer_write, rest, size - done);

		if (written == TO_KERNEL)
			return done + libc_write(stream, rest, size - done);
		if (posix_result(written) < 0) {
			stream->_flags |= _IO_ERR_SEEN;
			break;
		}
		done += written;
		if (stream->_offset >= 0)
			stream->_offset += written;
	}
	return done;
}

static off_t stream_seek(FILE *stream, off_t offset, int whence)
{
	if (whence == SEEK_END)
		descriptor_flush(stream->_fileno);
	return OR_ELSE(UNMOUNTED(unmounted_seek(stream->_fileno, offset, whence)),
		       libc_seek(stream, offset, whence));
}

static int stream_close(FILE *stream)
{
	int late_error = descriptor_leave(stream->_fileno);

	return libc_close(stream) ?: (int)posix_result(late_error);
}

static int stream_stat(FILE *stream, void *status)
{
	return OR_ELSE(UNMOUNTED(unmounted_fstat(stream->_fileno, status)),
		       libc_stat(stream, status));
}

/* For dl_iterate_phdr: whether the loader made the page of `address` read-only. */
static int is_sealed_in(struct dl_phdr_info *object, UNUSED size_t size, void *address)
{
	uintptr_t page_mask = ~((uintptr_t)getpagesize() - 1);

	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_GNU_RELRO && (uintptr_t)address >= (start & page_mask) &&
		    (uintptr_t)address < ((start + segment->p_memsz) & page_mask))
			return 1;
	}
	return 0;
}

static void replace_slots(void **table)
{
	void *const theirs[] = {libc_read, libc_write, libc_seek, libc_close, libc_stat};
	void *const ours[] = {stream_read, stream_write, stream_seek, stream_close, stream_stat};
	void **slots =
		table ? memmem(table, TABLE_SLOTS * sizeof(void *), theirs, sizeof(theirs)) : NULL;

	if (!slots)
		return;

	char *last = (char *)slots + sizeof(ours) - 1;
	char *page = (char *)slots - (uintptr_t)slots % (uintptr_t)getpagesize();
	size_t span = (size_t)(last + 1 - page);
	int is_sealed = dl_iterate_phdr(is_sealed_in, slots);

	if (is_sealed != dl_iterate_phdr(is_sealed_in, last) ||
	    mprotect(page, span, PROT_READ | PROT_WRITE) < 0)
		return;
	memcpy(slots, ours, sizeof(ours));
	if (is_sealed)
		mprotect(page, span, PROT_READ);
}

void stdio_take_over(void)
{
	libc_read = dlsym(RTLD_NEXT, "_IO_file_read");
	libc_write = dlsym(RTLD_NEXT, "_IO_file_write");
	libc_seek = dlsym(RTLD_NEXT, "_IO_file_seek");
	libc_close = dlsym(RTLD_NEXT, "_IO_file_close");
	libc_stat = dlsym(RTLD_NEXT, "_IO_file_stat");
	if (!libc_read || !libc_write || !libc_seek || !libc_close || !libc_stat)
		return;
	replace_slots(dlsym(RTLD_NEXT, "_IO_file_jumps"));
	replace_slots(dlsym(RTLD_NEXT, "_IO_wfile_jumps"));
}
