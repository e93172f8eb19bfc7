/*
 * A thread that has answered a request spins for the next, which spares a program that makes one
 * call after another two wake-ups for each. Other threads sleep in epoll, and the device is armed
 * there only while nobody spins, so they wake only for work that would otherwise wait. The last to
 * wake starts another: a request may wait for a lock, or a server, for as long as it likes.
 */
#include "lwfs/fuse/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/epoll.h>

#include "core/pages.h"

#define STACK_SIZE (512 * KIB)
#define SPARE_THREADS 8
#define SPARE_THREAD_LIFE_MS 10000

struct loop {
	int epoll;
	int device;
	atomic_uint sleepers;

	pthread_mutex_t mutex;
	struct worker *listener; /* it is sure to read the device before it sleeps */
	bool is_armed;
};

struct worker {
	struct mount *mount;
	struct fuse_buf request;
	void *scratch;
};

/* libfuse gives its callbacks no way to reach the thread's own state. */
static __thread struct worker *this_worker;

int thread_start(void *(*run)(void *argument), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);

	int error = pthread_create(&thread, &attributes, run, argument);

	pthread_attr_destroy(&attributes);
	return -error;
}

void *loop_scratch(void)
{
	return this_worker->scratch;
}

/* The caller holds the mutex. */
static void set_armed(struct loop *loop, bool armed)
{
	struct epoll_event event = {.events = EPOLLONESHOT | (armed ? EPOLLIN : 0)};

	if (armed != loop->is_armed)
		epoll_ctl(loop->epoll, EPOLL_CTL_MOD, loop->device, &event);
	loop->is_armed = armed;
}

static void take_back(struct loop *loop)
{
	LOCKED(&loop->mutex);
	if (!loop->listener) {
		loop->listener = this_worker;
		set_armed(loop, false);
	}
}

static const struct fuse_in_header *header_of(const struct worker *worker)
{
	return worker->request.mem;
}

void loop_will_answer(struct mount *mount, uint64_t unique)
{
	if (this_worker && header_of(this_worker)->unique == unique)
		take_back(mount->loop);
}

static void step_aside(struct loop *loop)
{
	LOCKED(&loop->mutex);
	if (loop->listener == this_worker)
		loop->listener = NULL;
	if (!loop->listener)
		set_armed(loop, true);
}

static int add_worker(struct mount *mount);

void loop_hand_over(struct mount *mount)
{
	step_aside(mount->loop);
	if (!mount->loop->sleepers)
		add_worker(mount);
}

static bool is_listener(struct loop *loop)
{
	LOCKED(&loop->mutex);
	return loop->listener == this_worker;
}

/* A release is answered at once, and hands over by itself if what follows has to wait. */
static bool never_waits(uint32_t opcode)
{
	return opcode == FUSE_FORGET || opcode == FUSE_BATCH_FORGET || opcode == FUSE_INTERRUPT ||
	       opcode == FUSE_RELEASE;
}

/* Returns when there is nothing to do. */
static void serve(struct worker *worker)
{
	struct mount *mount = worker->mount;
	struct spin spin = {0};

	for (take_back(mount->loop); is_listener(mount->loop); take_back(mount->loop)) {
		int size;

		while ((size = fuse_session_receive_buf(mount->session, &worker->request)) <= 0)
			if (size != -EAGAIN || !spin_again(&spin))
				return;
		if (!never_waits(header_of(worker)->opcode))
			loop_hand_over(mount);
		fuse_session_process_buf(mount->session, &worker->request);
		spin = (struct spin){0};
	}
}

/* Returns false if this thread is not needed. It counts as a sleeper when it comes here. */
static bool await_work(struct loop *loop)
{
	struct epoll_event event;

	while (epoll_wait(loop->epoll, &event, 1, SPARE_THREAD_LIFE_MS) != 1) {
		unsigned sleepers = loop->sleepers;

		if (sleepers > SPARE_THREADS &&
		    atomic_compare_exchange_strong(&loop->sleepers, &sleepers, sleepers - 1))
			return false;
	}
	loop->sleepers--;

	LOCKED(&loop->mutex);
	loop->is_armed = false;
	return true;
}

static void worker_free(struct worker *worker)
{
	pages_free(worker->scratch, IO_MAX);
	free(worker->request.mem);
	free(worker);
}

static void *work(void *argument)
{
	struct worker *worker = this_worker = argument;
	struct mount *mount = worker->mount;

	while (await_work(mount->loop)) {
		serve(worker);
		if (fuse_session_exited(mount->session)) {
			kill(getpid(), LOOP_ENDED);
			break;
		}
		mount->loop->sleepers++;
		step_aside(mount->loop);
	}
	worker_free(worker);
	return NULL;
}

static int add_worker(struct mount *mount)
{
	struct worker *worker = calloc(1, sizeof(*worker));

	if (!worker)
		return -ENOMEM;
	worker->mount = mount;
	worker->scratch = pages_alloc(IO_MAX);
	mount->loop->sleepers++;

	int error = worker->scratch ? thread_start(work, worker) : -ENOMEM;

	if (error) {
		mount->loop->sleepers--;
		worker_free(worker);
	}
	return error;
}

int loop_start(struct mount *mount)
{
	struct loop *loop = mount->loop = calloc(1, sizeof(*loop));
	struct epoll_event event = {.events = EPOLLONESHOT | EPOLLIN};

	if (!loop)
		return -ENOMEM;
	loop->device = -1;
	loop->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (loop->epoll < 0)
		return -errno;

	/* ThreadSanitizer follows dup, and so knows that a reply comes before the next request. */
	loop->device = dup(fuse_session_fd(mount->session));
	loop->is_armed = true;
	pthread_mutex_init(&loop->mutex, NULL);
	if (loop->device < 0 || fcntl(loop->device, F_SETFD, FD_CLOEXEC) < 0 ||
	    fcntl(loop->device, F_SETFL, O_NONBLOCK) < 0 ||
	    epoll_ctl(loop->epoll, EPOLL_CTL_ADD, loop->device, &event) < 0)
		return -errno;
	return add_worker(mount);
}

int loop_device(const struct mount *mount)
{
	return mount->loop->device;
}

/* Threads may still use that number, so it must not become a socket's. Now their calls fail. */
void loop_close_device(struct mount *mount)
{
	if (mount->loop && mount->loop->device >= 0)
		dup3(mount->loop->epoll, mount->loop->device, O_CLOEXEC);
}
