/*
 * aio_copy SOURCE TARGET
 *
 * Copies by POSIX aio, and each block in another of its styles. SOURCE is a whole number of pairs
 * of blocks long.
 */
#include <aio.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>

#include "must.h"

enum {
	BLOCK = 64 * 1024
};

static char blocks[2][BLOCK];
static sem_t told;

static void tell(union sigval value)
{
	sem_post(value.sival_ptr);
}

static struct aiocb request_for(int operation, int fd, int block, off_t at)
{
	return (struct aiocb){.aio_lio_opcode = operation,
			      .aio_fildes = fd,
			      .aio_buf = blocks[block],
			      .aio_nbytes = BLOCK,
			      .aio_offset = at,
			      .aio_sigevent.sigev_notify = SIGEV_NONE};
}

static ssize_t await(struct aiocb *request, int error)
{
	while (aio_error(request) == EINPROGRESS)
		aio_suspend((const struct aiocb *[]){request}, 1, NULL);
	MUST(aio_error(request) == error);
	return aio_return(request);
}

static void submit(struct aiocb *request, int style)
{
	struct sigevent by_signal = {
		.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 42};
	struct sigevent by_thread = {.sigev_notify = SIGEV_THREAD,
				     .sigev_notify_function = tell,
				     .sigev_value.sival_ptr = &told};
	siginfo_t signal;
	sigset_t set;

	if (style == 1 || style == 2)
		request->aio_sigevent = style == 1 ? by_signal : by_thread;
	if (style < 3)
		MUST((request->aio_lio_opcode == LIO_READ ? aio_read : aio_write)(request) == 0);
	else
		MUST(lio_listio(LIO_NOWAIT, (struct aiocb *[]){NULL, request}, 2, &by_thread) == 0);
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	if (style == 1)
		MUST(sigwaitinfo(&set, &signal) == SIGUSR1 && signal.si_code == SI_ASYNCIO &&
		     signal.si_value.sival_int == 42);
	if (style > 1)
		MUST(sem_wait(&told) == 0);
	MUST(await(request, 0) == BLOCK);
}

/* The list in the middle has one request on each file. */
static void copy_pair(int source, int target, off_t at, int style)
{
	struct aiocb first_in = request_for(LIO_READ, source, 0, at);
	struct aiocb first_out = request_for(LIO_WRITE, target, 0, at);
	struct aiocb second_in = request_for(LIO_READ, source, 1, at + BLOCK);
	struct aiocb second_out = request_for(LIO_WRITE, target, 1, at + BLOCK);

	submit(&first_in, style);
	MUST(lio_listio(LIO_WAIT, (struct aiocb *[]){&first_out, &second_in}, 2, NULL) == 0);
	MUST(await(&first_out, 0) == BLOCK && await(&second_in, 0) == BLOCK);
	submit(&second_out, style);
}

static void meet_the_edges(int source, int target, off_t size)
{
	struct aiocb request = request_for(LIO_READ, source, 0, size - 5);

	MUST(aio_read(&request) == 0 && await(&request, 0) == 5);
	MUST(aio_cancel(source, &request) == AIO_ALLDONE);
	request = request_for(LIO_WRITE, source, 0, 0);
	MUST(aio_write(&request) == 0 && await(&request, EBADF) == -1);
	request = request_for(LIO_READ, target, 0, 0);
	MUST(lio_listio(LIO_WAIT, (struct aiocb *[]){&request}, 1, NULL) == -1 && errno == EIO);
	MUST(await(&request, EBADF) == -1);
	MUST(aio_fsync(O_SYNC, &request) == 0 && await(&request, 0) == 0);
	MUST(lseek(source, 0, SEEK_CUR) == 0 && lseek(target, 0, SEEK_CUR) == 0);
}

int main(int argc, char **argv)
{
	sigset_t set;

	MUST(argc == 3 && sem_init(&told, 0, 0) == 0);
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigprocmask(SIG_BLOCK, &set, NULL);

	int source = open(argv[1], O_RDONLY), target = open(argv[2], O_WRONLY | O_CREAT, 0644);
	off_t size = lseek(source, 0, SEEK_END);

	MUST(size > 0 && target >= 0 && lseek(source, 0, SEEK_SET) == 0);
	for (off_t at = 0; at < size; at += 2 * BLOCK)
		copy_pair(source, target, at, (int)(at / BLOCK / 2 % 4));
	meet_the_edges(source, target, size);
	return close(target);
}
