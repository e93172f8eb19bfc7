#include "bench/program/pass.h"

#include <errno.h>
#include <inttypes.h>

#include "bench/program/pattern.h"

/* One rank's side of a pass. Everything in it is made before the clock starts. */
struct worker {
	const struct workload *workload;
	enum pass_kind kind;
	char path[PATH_ROOM];
	struct file file;
	struct pattern pattern;
	void *buffer;
	uint64_t *offsets; /* of the transfers, in the order they are made */
	uint64_t transfers;
};

void pass_name_file(const struct workload *workload, int owner, char path[PATH_ROOM])
{
	if (workload->file_per_process)
		snprintf(path, PATH_ROOM, "%s.%08d", workload->path, owner);
	else
		snprintf(path, PATH_ROOM, "%s", workload->path);
}

static void plan_offsets(struct worker *worker, int owner, int ranks)
{
	const struct workload *workload = worker->workload;
	uint64_t *next = worker->offsets;

	for (uint64_t segment = 0; segment < workload->segments; segment++) {
		uint64_t block = workload->file_per_process ? segment : segment * ranks + owner;

		for (uint64_t at = 0; at < workload->block_size; at += workload->transfer_size)
			*next++ = block * workload->block_size + at;
	}
}

static void shuffle(uint64_t *items, uint64_t count, uint64_t seed)
{
	for (; count > 1; count--) {
		uint64_t chosen = pattern_random(&seed) % count;
		uint64_t item = items[chosen];

		items[chosen] = items[count - 1];
		items[count - 1] = item;
	}
}

static int prepare(struct worker *worker, const struct pass *pass, int ranks,
		   struct problem *problem)
{
	const struct workload *workload = worker->workload;
	uint64_t file_number = workload->file_per_process ? pass->owner : 0;

	pass_name_file(workload, pass->owner, worker->path);
	worker->file = (struct file){
		.path = worker->path,
		.writing = pass->kind == PASS_WRITE,
		.shared = !workload->file_per_process,
		.collective = workload->collective,
		.block_size = workload->block_size,
		.segments = workload->segments,
	};
	worker->transfers = workload->segments * (workload->block_size / workload->transfer_size);
	worker->offsets = calloc(worker->transfers, sizeof(*worker->offsets));
	worker->buffer = pattern_buffer(workload->transfer_size);
	if (!worker->offsets || !worker->buffer ||
	    pattern_init(&worker->pattern, pass->key, file_number, workload->transfer_size))
		return problem_set(problem, -ENOMEM, "out of memory; lower -t, -b or -s");
	plan_offsets(worker, pass->owner, ranks);
	if (workload->random_order)
		shuffle(worker->offsets, worker->transfers,
			(uint64_t)pass->owner << 8 | pass->kind);
	return 0;
}

static void release(struct worker *worker)
{
	pattern_free(&worker->pattern);
	free(worker->buffer);
	free(worker->offsets);
}

static int check(struct worker *worker, uint64_t offset, size_t length, struct problem *problem)
{
	size_t good =
		worker->kind == PASS_VERIFY
			? pattern_check_all(&worker->pattern, offset, worker->buffer, length)
			: pattern_check_stamps(&worker->pattern, offset, worker->buffer, length);

	if (good == length)
		return 0;
	return problem_set(problem, -EILSEQ,
			   "%s: wrong data at byte %" PRIu64
			   ": damaged, misplaced or from another run; the file is kept to inspect",
			   worker->path, offset + good);
}

static int transfer(struct worker *worker, uint64_t offset, struct problem *problem)
{
	const struct api *api = worker->workload->api;
	size_t length = worker->workload->transfer_size;

	if (worker->kind == PASS_WRITE)
		return api->write(&worker->file, pattern_at(&worker->pattern, offset, length),
				  length, offset, problem);
	return api->read(&worker->file, worker->buffer, length, offset, problem)
		       ?: check(worker, offset, length, problem);
}

int pass_close_file(const struct workload *workload, struct file *file, int error,
		    struct problem *problem)
{
	int late_error;

	if (workload->sync && file->writing) {
		late_error = workload->api->sync(file, error ? NULL : problem);
		error = error ?: late_error;
	}
	late_error = workload->api->close(file, error ? NULL : problem);
	return error ?: late_error;
}

/* A rank that has failed still makes the calls in which the others would wait for it. */
static int work(struct worker *worker, struct problem *problem)
{
	const struct workload *workload = worker->workload;
	uint64_t done = 0;
	int error = workload->api->open(&worker->file, problem);

	if (error)
		return error;
	while (!error && done < worker->transfers)
		error = transfer(worker, worker->offsets[done++], problem);
	while (workload->collective && done < worker->transfers)
		transfer(worker, worker->offsets[done++], NULL);
	return pass_close_file(workload, &worker->file, error, problem);
}

int pass_run(const struct team *team, const struct workload *workload, const struct pass *pass,
	     double *seconds, struct problem *problem)
{
	struct worker worker = {.workload = workload, .kind = pass->kind};
	int error = team_agree(team, prepare(&worker, pass, team->size, problem), problem);

	if (!error) {
		uint64_t started = team_start_clock();

		error = work(&worker, problem);
		*seconds = team_stop_clock(team, started);
	}
	release(&worker);
	return team_agree(team, error, problem);
}

int pass_read_start(const struct workload *workload, void *data, size_t length,
		    struct problem *problem)
{
	char path[PATH_ROOM];
	struct file file = {.path = path, .block_size = workload->block_size, .segments = 1};
	int error;

	pass_name_file(workload, 0, path);
	error = workload->api->open(&file, problem);
	if (error)
		return error;
	error = workload->api->read(&file, data, length, 0, problem);
	workload->api->close(&file, NULL);
	return error;
}

int pass_learn_key(const struct team *team, const struct workload *workload, uint64_t *key,
		   struct problem *problem)
{
	uint64_t word = 0;
	int error = team_leads(team) ? pass_read_start(workload, &word, sizeof(word), problem) : 0;

	*key = team_follow(word);
	return team_agree(team, error, problem);
}

int pass_discard_files(const struct team *team, const struct workload *workload,
		       struct problem *problem)
{
	char path[PATH_ROOM];
	int error = 0;

	pass_name_file(workload, team->rank, path);
	if (workload->file_per_process || team_leads(team))
		error = workload->api->discard(path, problem);
	return team_agree(team, error, problem);
}
