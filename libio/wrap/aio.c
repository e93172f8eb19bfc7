/*
 * POSIX aio. libc would run each request on a thread of its own, through the kernel. Here one on a
 * Spillway file is done before its call returns, so libc finds it complete when it is asked.
 */
#include <aio.h>

#include "libio/wrap/data.h"
#include "libio/wrap/next.h"

_Static_assert(sizeof(struct aiocb) == sizeof(struct aiocb64), "the two are one");

static bool is_ours(const struct aiocb *request)
{
	int fd = request->aio_fildes;

	return request->aio_reqprio >= 0 && request->aio_reqprio <= AIO_PRIO_DELTA_MAX &&
	       !descriptor_is_foreign(fd) &&
	       (descriptor_was_ours(fd) || unmounted_owns(fd) || descriptor_is_on_mount(fd, 0));
}

static void notify(struct sigevent *event);

/* `result` is as a system call gives it. Returns whether that is a success. */
static bool complete(struct aiocb *request, ssize_t result)
{
	struct sigevent event = request->aio_sigevent; /* whoever sees the end may reuse it */

	request->__return_value = result;
	__atomic_store_n(&request->__error_code, result < 0 ? errno : 0, __ATOMIC_RELEASE);
	if (event.sigev_notify == SIGEV_THREAD ||
	    (event.sigev_notify == SIGEV_SIGNAL && event.sigev_signo))
		notify(&event);
	return result >= 0;
}

static ssize_t move(const struct aiocb *request, int operation)
{
	void *buffer = (void *)request->aio_buf;

	if (operation == LIO_READ)
		return pread(request->aio_fildes, buffer, request->aio_nbytes, request->aio_offset);
	return pwrite(request->aio_fildes, buffer, request->aio_nbytes, request->aio_offset);
}

/* Submitting is no cancellation point, and a signal does not end a request. */
static bool perform(struct aiocb *request, int operation)
{
	int saved_errno = errno, cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	bool has_worked = complete(request, TEMP_FAILURE_RETRY(move(request, operation)));

	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return has_worked;
}

static int synchronize(struct aiocb *request, int how)
{
	int fd = request->aio_fildes;

	complete(request, how == O_DSYNC ? fdatasync(fd) : fsync(fd));
	return 0;
}

/* libc gets the requests on other files, and tells of the end of the whole list. */
static int submit_list(int (*real)(int, struct aiocb *const[], int, struct sigevent *), int mode,
		       struct aiocb *const list[], int count, struct sigevent *event)
{
	AUTO_FREE struct aiocb **others = NULL;
	bool has_failed = false;

	for (int i = 0; i < count && (mode == LIO_WAIT || mode == LIO_NOWAIT); i++) {
		int operation = list[i] ? list[i]->aio_lio_opcode : LIO_NOP;

		if ((operation != LIO_READ && operation != LIO_WRITE) || !is_ours(list[i]))
			continue;
		if (!others) {
			others = calloc((size_t)count, sizeof(void *));
			if (!others)
				return (int)posix_result(-EAGAIN);
			memcpy(others, list, (size_t)count * sizeof(void *));
		}
		has_failed |= !perform(list[i], operation);
		others[i] = NULL;
	}

	int result = real(mode, others ?: list, count, event);

	return !result && has_failed && mode == LIO_WAIT ? (int)posix_result(-EIO) : result;
}

#define SUBMITTER(name, block, operation)                                                          \
	WRAPPER(int, name, struct block *request)                                                  \
	{                                                                                          \
		if (!is_ours((void *)request))                                                     \
			return NEXT(name)(request);                                                \
		perform((void *)request, operation);                                               \
		return 0;                                                                          \
	}

#define SUBMITTERS(suffix)                                                                         \
	SUBMITTER(aio_read##suffix, aiocb##suffix, LIO_READ)                                       \
	SUBMITTER(aio_write##suffix, aiocb##suffix, LIO_WRITE)                                     \
	WRAPPER(int, aio_fsync##suffix, int how, struct aiocb##suffix *request)                    \
	{                                                                                          \
		if ((how == O_SYNC || how == O_DSYNC) && unmounted_owns(request->aio_fildes))      \
			return synchronize((void *)request, how);                                  \
		descriptor_flush(request->aio_fildes);                                             \
		return NEXT(aio_fsync##suffix)(how, request);                                      \
	}                                                                                          \
	WRAPPER(int, lio_listio##suffix, int mode, struct aiocb##suffix *const list[], int count,  \
		struct sigevent *event)                                                            \
	{                                                                                          \
		return submit_list((void *)NEXT(lio_listio##suffix), mode, (void *)list, count,    \
				   event);                                                         \
	}

SUBMITTERS()
SUBMITTERS(64)

/* libc tells at once of a list that has no request. */
static void notify(struct sigevent *event)
{
	NEXT(lio_listio)(LIO_NOWAIT, (struct aiocb *[]){NULL}, 1, event);
}
