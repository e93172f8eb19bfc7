#include "spillway/spread.h"

#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>

#include "core/util.h"

struct queue {
	errand *run;
	void *context;
	size_t count;
	atomic_size_t next;
};

static void *work(void *argument)
{
	struct queue *queue = argument;

	for (size_t i; (i = queue->next++) < queue->count;)
		queue->run(queue->context, i);
	return NULL;
}

void spread(size_t count, size_t threads, errand *run, void *context)
{
	struct queue queue = {run, context, count, 0};
	AUTO_FREE pthread_t *helpers = calloc(threads, sizeof(*helpers));
	size_t started = 0;

	json_object_seed(0); /* jansson wants this done before there are threads */
	while (helpers && started + 1 < min(count, threads) &&
	       !pthread_create(&helpers[started], NULL, work, &queue))
		started++;
	work(&queue);
	while (started)
		pthread_join(helpers[--started], NULL);
}
