/* Threads are cancelled in the middle of their I/O, and leave the file usable by the others. */
#include <pthread.h>
#include <semaphore.h>

#include "records.h"

enum {
	ROUNDS = 30,
	RECORDS = 100
};

static sem_t busy;

static void *read_for_ever(void *argument)
{
	const int *fd = argument;

	for (uint32_t i = 0;; i++) {
		MUST(read_record(*fd, i * 37 % RECORDS) == i * 37 % RECORDS);
		if (i == 10)
			MUST(sem_post(&busy) == 0);
	}
	return NULL;
}

int main(void)
{
	int fd = create_file("f");
	pthread_t thread;

	MUST(sem_init(&busy, 0, 0) == 0);
	for (uint32_t i = 0; i < RECORDS; i++)
		write_record(fd, i);
	for (uint32_t round = 0; round < ROUNDS; round++) {
		MUST(pthread_create(&thread, NULL, read_for_ever, &fd) == 0);
		MUST(sem_wait(&busy) == 0);
		MUST(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0);
		write_record(fd, RECORDS + round);
	}
	expect_records("f", RECORDS + ROUNDS);
	return 0;
}
