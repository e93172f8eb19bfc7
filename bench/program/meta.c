/*
 * spillway-bench meta: creates, stats, reads and removes small files, as mdtest -F does.
 *
 * The files lie in DIR/spillway-bench, or with -u in DIR/spillway-bench.RANK. The names are fixed,
 * so that each phase can be a run of its own, even on another node.
 */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "bench/program/pass.h"
#include "bench/program/pattern.h"
#include "bench/program/report.h"
#include "bench/program/subcommand.h"

/* Room for what is added to DIR. */
#define LONGEST_SUFFIX 80

/* Fixed, as the names are. */
#define CONTENT_KEY UINT64_C(0x5370696c6c776179)

static const char help[] = "Usage: [mpirun -np N] spillway-bench meta [OPTION]...\n"
			   "Create, stat, read and remove small files, as mdtest -F does.\n"
			   "\n"
			   "  -a API     POSIX (default) or HADAFS\n"
			   "  -d DIR     an existing directory to work under (.)\n"
			   "  -n N       files for each process (1000)\n"
			   "  -u         a directory for each process, not one shared directory\n"
			   "  -w SIZE    bytes in each file (none)\n"
			   "  -C         create\n"
			   "  -T         stat\n"
			   "  -E         read, and compare every byte; needs -w\n"
			   "  -r         remove; the default is -C -T -r, and -E with -w\n"
			   "  -i N       repeat N times (1)\n"
			   "  --json     print the results as JSON\n";

struct settings {
	const struct api *api;
	const char *parent;
	uint64_t files;
	uint64_t size; /* of each */
	uint64_t iterations;
	bool directory_per_process;
	bool create, stat, read, remove;
	bool as_json;
};

struct run {
	const struct team *team;
	const struct settings *settings;
	struct report report;
	char directory[PATH_MAX - LONGEST_SUFFIX / 2];
	char path[PATH_MAX]; /* of the file in hand */
	uint64_t number;     /* of that file */
	struct pattern pattern;
	void *buffer;
};

static int take_option(void *context, int option, const char *value, struct problem *problem)
{
	struct settings *settings = context;

	switch (option) {
	case 'a':
		return api_find(value, &settings->api, problem);
	case 'n':
		return option_number(option, value, &settings->files, problem);
	case 'w':
		return option_number(option, value, &settings->size, problem);
	case 'i':
		return option_number(option, value, &settings->iterations, problem);
	case 'd':
		settings->parent = value;
		return 0;
	default:
		settings->directory_per_process |= option == 'u';
		settings->create |= option == 'C';
		settings->stat |= option == 'T';
		settings->read |= option == 'E';
		settings->remove |= option == 'r';
		settings->as_json |= option == OPTION_JSON;
		return 0;
	}
}

static int check_settings(const struct settings *settings, struct problem *problem)
{
	if (!settings->api->names)
		return problem_set(problem, -EINVAL, "-a %s: has no metadata calls",
				   settings->api->name);
	if (!*settings->parent || strlen(settings->parent) >= PATH_MAX - LONGEST_SUFFIX)
		return problem_set(problem, -EINVAL, "-d: the path is empty or too long");
	if (settings->size > LARGEST_TRANSFER)
		return problem_set(problem, -EINVAL, "-w: must be 1g or less");
	if (settings->read && !settings->size)
		return problem_set(problem, -EINVAL, "-E: needs the -w that made the files");
	return 0;
}

static json_t *describe(const struct settings *settings, int ranks)
{
	/* clang-format off */
	return json_pack("{s:s, s:i, s:I, s:I, s:b}",
			 "api", settings->api->name,
			 "processes", ranks,
			 "files_per_process", (json_int_t)settings->files,
			 "file_size", (json_int_t)settings->size,
			 "unique_directory", settings->directory_per_process);
	/* clang-format on */
}

static void name_directory(struct run *run)
{
	if (run->settings->directory_per_process)
		snprintf(run->directory, sizeof(run->directory), "%s/spillway-bench.%d",
			 run->settings->parent, run->team->rank);
	else
		snprintf(run->directory, sizeof(run->directory), "%s/spillway-bench",
			 run->settings->parent);
}

/* Makes or removes the directories, outside the clock. */
static int on_directories(struct run *run, const char *verb, int (*operation)(const char *path),
			  struct problem *problem)
{
	bool owns_one = run->settings->directory_per_process || team_leads(run->team);
	int error = owns_one ? operation(run->directory) : 0;

	if (error == -EEXIST)
		problem_set(problem, error, "%s: already exists; remove it, or give another -d",
			    run->directory);
	else if (error)
		api_failed(run->directory, verb, error, problem);
	return team_agree(run->team, error, problem);
}

static int by_name(struct run *run, const char *verb, int (*operation)(const char *path),
		   struct problem *problem)
{
	int error = operation(run->path);

	return error ? api_failed(run->path, verb, error, problem) : 0;
}

/* Each file starts at a page of its own in the pattern, and so has a stamp of its own. */
static const void *content(struct run *run)
{
	return pattern_at(&run->pattern, run->number * PATTERN_PAGE, run->settings->size);
}

static int move_content(struct run *run, bool writing, struct problem *problem)
{
	const struct workload workload = {.api = run->settings->api};
	size_t size = run->settings->size;
	struct file file = {.path = run->path, .writing = writing};
	int error = workload.api->open(&file, problem);

	if (error)
		return error;
	error = writing ? workload.api->write(&file, content(run), size, 0, problem)
			: workload.api->read(&file, run->buffer, size, 0, problem);
	return pass_close_file(&workload, &file, error, problem);
}

static int create_file(struct run *run, struct problem *problem)
{
	if (run->settings->size)
		return move_content(run, true, problem);
	return by_name(run, "create", run->settings->api->names->create, problem);
}

static int stat_file(struct run *run, struct problem *problem)
{
	return by_name(run, "stat", run->settings->api->names->stat, problem);
}

static int read_file(struct run *run, struct problem *problem)
{
	int error = move_content(run, false, problem);

	if (!error && memcmp(run->buffer, content(run), run->settings->size) != 0)
		return problem_set(problem, -EILSEQ, "%s: wrong data; the file is kept to inspect",
				   run->path);
	return error;
}

static int remove_file(struct run *run, struct problem *problem)
{
	return by_name(run, "remove", run->settings->api->names->remove, problem);
}

static int on_files(struct run *run, const char *phase,
		    int (*operation)(struct run *run, struct problem *problem),
		    struct problem *problem)
{
	struct measurement measurement = {
		.phase = phase,
		.operations = run->settings->files * run->team->size,
	};
	int error = 0;
	uint64_t started = team_start_clock();

	for (run->number = 0; !error && run->number < run->settings->files; run->number++) {
		snprintf(run->path, sizeof(run->path), "%s/file.%d.%" PRIu64, run->directory,
			 run->team->rank, run->number);
		error = operation(run, problem);
	}
	measurement.seconds = team_stop_clock(run->team, started);
	if (operation == create_file || operation == read_file)
		measurement.bytes = measurement.operations * run->settings->size;
	error = team_agree(run->team, error, problem);
	if (!error)
		report_add(&run->report, &measurement);
	return error;
}

static int iterate(struct run *run, struct problem *problem)
{
	const struct name_ops *names = run->settings->api->names;
	int error = 0;

	if (run->settings->create)
		error = on_directories(run, "create", names->make_directory, problem)
				?: on_files(run, "create", create_file, problem);
	if (!error && run->settings->stat)
		error = on_files(run, "stat", stat_file, problem);
	if (!error && run->settings->read)
		error = on_files(run, "read", read_file, problem);
	if (!error && run->settings->remove)
		error = on_files(run, "remove", remove_file, problem)
				?: on_directories(run, "remove", names->remove_directory, problem);
	return error;
}

static int prepare_content(struct run *run, struct problem *problem)
{
	size_t room = run->settings->size + PATTERN_PAGE; /* for a last word that is cut short */

	run->buffer = pattern_buffer(room);
	if (!run->buffer || pattern_init(&run->pattern, CONTENT_KEY, run->team->rank, room))
		return problem_set(problem, -ENOMEM, "out of memory; lower -w");
	return 0;
}

static int measure(struct run *run, struct problem *problem)
{
	int error = 0;

	name_directory(run);
	report_begin(&run->report, run->team, run->settings->as_json,
		     describe(run->settings, run->team->size));
	for (uint64_t i = 0; !error && i < run->settings->iterations; i++)
		error = iterate(run, problem);
	report_end(&run->report, !error);
	return error;
}

static int run_meta(const struct team *team, int argc, char **argv, struct problem *problem)
{
	struct settings settings = {
		.api = &posix_api, .parent = ".", .files = 1000, .iterations = 1};
	struct run run = {.team = team, .settings = &settings};
	int error;

	if (options_read(argc, argv, "a:d:n:w:i:uCTEr", NULL, take_option, &settings, problem) ||
	    check_settings(&settings, problem))
		return EXIT_USAGE;
	if (!settings.create && !settings.stat && !settings.read && !settings.remove) {
		settings.create = settings.stat = settings.remove = true;
		settings.read = settings.size > 0;
	}
	error = api_start(team, settings.api, problem)
			?: team_agree(team, prepare_content(&run, problem), problem)
			?: measure(&run, problem);
	pattern_free(&run.pattern);
	free(run.buffer);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct subcommand meta_command = {
	.name = "meta",
	.summary = "create, stat, read and remove small files, as mdtest does",
	.help = help,
	.run = run_meta,
};
