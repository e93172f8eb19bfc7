/* Threads write through one descriptor, while each also opens, fills and closes files of its own.
 */
#include <pthread.h>
#include <stdbool.h>

#include "records.h"

enum {
	THREADS = 8,
	ROUNDS = 20,
	PER_ROUND = 25,
	EACH = ROUNDS * PER_ROUND
};

struct worker {
	pthread_t thread;
	int shared;
	uint32_t index;
};

static void *work(void *argument)
{
	const struct worker *worker = argument;
	char name[32];

	snprintf(name, sizeof(name), "own%u", worker->index);
	for (uint32_t round = 0; round < ROUNDS; round++) {
		int own = create_file(name);

		for (uint32_t i = 0; i < PER_ROUND; i++) {
			write_record(worker->shared, worker->index * EACH + round * PER_ROUND + i);
			write_record(own, i);
			MUST(read_record(own, i / 2) == i / 2);
		}
		MUST(close(own) == 0);
		expect_records(name, PER_ROUND);
		MUST(unlink(name) == 0);
	}
	return NULL;
}

int main(void)
{
	static bool seen[THREADS * EACH];
	struct worker workers[THREADS];
	int shared = create_file("shared");

	for (uint32_t i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){.shared = shared, .index = i};
		MUST(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
	}
	for (int i = 0; i < THREADS; i++)
		MUST(pthread_join(workers[i].thread, NULL) == 0);
	for (uint32_t i = 0; i < THREADS * EACH; i++) {
		uint32_t number = read_record(shared, i);

		MUST(number < THREADS * EACH && !seen[number]);
		seen[number] = true;
	}
	return 0;
}
