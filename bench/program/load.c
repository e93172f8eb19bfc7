/* spillway-bench load: reads every file of a tree, as a training job reads its data set. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "bench/program/api.h"
#include "bench/program/report.h"
#include "bench/program/subcommand.h"
#include "core/setup/output.h"
#include "core/setup/path.h"

static const char help[] = "Usage: [mpirun -np N] spillway-bench load [OPTION]... DIR\n"
			   "List DIR and read every file under it; the ranks take turns. The "
			   "checksum covers names and\n"
			   "contents, so it is the same for every true copy of DIR.\n"
			   "\n"
			   "  -z          read the files in random order, not by name\n"
			   "  --json      print the results as JSON\n";

struct run {
	const struct team *team;
	const char *top;
	bool shuffles, as_json;

	char **paths; /* this rank's */
	size_t count, room;
	uint64_t bytes, checksum;
};

static int take_option(void *context, int option, const char *value UNUSED,
		       struct problem *problem UNUSED)
{
	struct run *run = context;

	run->shuffles |= option == 'z';
	run->as_json |= option == OPTION_JSON;
	return 0;
}

/* No option takes a value, so the first word that is not one is DIR. It is taken out of `argv`. */
static const char *take_directory(int *argc, char **argv)
{
	for (int i = 1; i < *argc; i++) {
		const char *word = argv[i];

		if (*word == '-')
			continue;
		memmove(argv + i, argv + i + 1, (size_t)((*argc)-- - i) * sizeof(*argv));
		return word;
	}
	return NULL;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int keep(struct run *run, const char *path)
{
	if (run->count == run->room) {
		char **grown = reallocarray(run->paths, 2 * run->room + 1, sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		run->paths = grown;
		run->room = 2 * run->room + 1;
	}
	run->paths[run->count] = strdup(path);
	return run->paths[run->count++] ? 0 : -ENOMEM;
}

static int list(struct run *run, struct problem *problem)
{
	struct path top = path_format("%s/", run->top);
	FTS *walk = fts_open((char *[]){top.text, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
	int error = walk ? 0 : api_failed(run->top, "list", -errno, problem);
	uint64_t turn = 0;

	for (const FTSENT *entry; walk && !error && (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR ||
		    entry->fts_info == FTS_NS)
			error = -entry->fts_errno;
		else if (entry->fts_info == FTS_F &&
			 (int)(turn++ % (uint64_t)run->team->size) == run->team->rank)
			error = keep(run, entry->fts_path);
		if (error)
			api_failed(entry->fts_path, "list", error, problem);
	}
	if (walk)
		fts_close(walk);
	return error;
}

static void shuffle(struct run *run)
{
	for (size_t left = run->count; left > 1; left--) {
		size_t chosen = XXH3_64bits(&left, sizeof(left)) % left;
		char *path = run->paths[chosen];

		run->paths[chosen] = run->paths[left - 1];
		run->paths[left - 1] = path;
	}
}

static int read_file(struct run *run, const char *path, XXH3_state_t *hash)
{
	static char buffer[MIB];
	const char *name = path + strlen(run->top);
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = -1;

	name += strspn(name, "/");
	XXH3_64bits_reset(hash);
	XXH3_64bits_update(hash, name, strlen(name) + 1);
	while (file >= 0 && (length = read(file, buffer, sizeof(buffer))) > 0) {
		XXH3_64bits_update(hash, buffer, (size_t)length);
		run->bytes += (uint64_t)length;
	}
	run->checksum += XXH3_64bits_digest(hash);
	return length ? -errno : 0;
}

static int load(struct run *run, struct problem *problem)
{
	XXH3_state_t *hash = XXH3_createState();
	int error = hash ? list(run, problem) : problem_set(problem, -ENOMEM, "out of memory");

	if (run->shuffles)
		shuffle(run);
	for (size_t i = 0; !error && i < run->count; i++)
		if ((error = read_file(run, run->paths[i], hash)))
			api_failed(run->paths[i], "read", error, problem);
	XXH3_freeState(hash);
	return error;
}

static int run_load(const struct team *team, int argc, char **argv, struct problem *problem)
{
	struct run run = {.team = team, .top = take_directory(&argc, argv)};
	struct report report;

	if (options_read(argc, argv, "z", NULL, take_option, &run, problem))
		return EXIT_USAGE;
	if (!run.top || !*run.top)
		return problem_set(problem, EXIT_USAGE, "no directory given");
	uint64_t started = team_start_clock();
	int error = load(&run, problem);
	double seconds = team_stop_clock(team, started);

	for (size_t i = 0; i < run.count; i++)
		free(run.paths[i]);
	free(run.paths);
	if (team_agree(team, error, problem))
		return EXIT_FAILURE;
	struct measurement measurement = {"load", team_sum(run.count), team_sum(run.bytes),
					  seconds};

	report_begin(&report, team, run.as_json,
		     json_pack("{s:o, s:i, s:b, s:o}", "directory", json_text(run.top), "processes",
			       team->size, "random", run.shuffles, "checksum",
			       json_sprintf("%016" PRIx64, team_sum(run.checksum))));
	report_add(&report, &measurement);
	report_end(&report, true);
	return EXIT_SUCCESS;
}

const struct subcommand load_command = {
	.name = "load",
	.summary = "read every file of a tree, as a data loader does",
	.help = help,
	.run = run_load,
};
