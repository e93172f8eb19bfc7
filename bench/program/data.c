/* spillway-bench data: reads IOR's options, and runs the passes that they ask for. */
#include <errno.h>

#include "bench/program/pass.h"
#include "bench/program/pattern.h"
#include "bench/program/report.h"
#include "bench/program/subcommand.h"

static const char help[] =
	"Usage: [mpirun -np N] spillway-bench data [OPTION]...\n"
	"Write and read large files, as IOR does. Open and close are inside the clock.\n"
	"\n"
	"  -a API     POSIX (default), MPIIO, HADAFS, HDF5, NETCDF, or LIMIT: a bare loop\n"
	"             over loopback TCP\n"
	"  -o PATH    the file (testFile)\n"
	"  -t SIZE    bytes in each transfer (256k)\n"
	"  -b SIZE    bytes in each process's block, a multiple of -t (1m)\n"
	"  -s N       segments, each with one block of every process (1)\n"
	"  -F         a file for each process, not one shared file\n"
	"  -c         collective transfers (MPIIO)\n"
	"  -z         transfers in random order\n"
	"  -w         write\n"
	"  -r         read, checking a stamp in every 4 KiB; the default is -w -r\n"
	"  -C         read what a process on another node wrote\n"
	"  -e         fsync before closing, inside the clock\n"
	"  -W         after writing, compare every byte, outside the clock\n"
	"  -R         after reading, compare every byte, outside the clock\n"
	"  -G N       write and expect pattern N, not a new one each time\n"
	"  -i N       repeat N times (1)\n"
	"  -k         keep the files\n"
	"  --json     print the results as JSON\n";

struct settings {
	struct workload workload;
	uint64_t iterations;
	uint64_t signature; /* 0 unless -G was given */
	bool write, verify_write;
	bool read, verify_read;
	bool reorder;
	bool keep;
	bool as_json;
};

static void take_flag(struct settings *settings, int option)
{
	settings->workload.file_per_process |= option == 'F';
	settings->workload.collective |= option == 'c';
	settings->workload.random_order |= option == 'z';
	settings->workload.sync |= option == 'e';
	settings->write |= option == 'w';
	settings->read |= option == 'r';
	settings->verify_write |= option == 'W';
	settings->verify_read |= option == 'R';
	settings->reorder |= option == 'C';
	settings->keep |= option == 'k';
	settings->as_json |= option == OPTION_JSON;
}

static int take_option(void *context, int option, const char *value, struct problem *problem)
{
	struct settings *settings = context;

	switch (option) {
	case 'a':
		return api_find(value, &settings->workload.api, problem);
	case 't':
		return option_number(option, value, &settings->workload.transfer_size, problem);
	case 'b':
		return option_number(option, value, &settings->workload.block_size, problem);
	case 's':
		return option_number(option, value, &settings->workload.segments, problem);
	case 'i':
		return option_number(option, value, &settings->iterations, problem);
	case 'G':
		return option_number(option, value, &settings->signature, problem);
	case 'o':
		settings->workload.path = value;
		return 0;
	default:
		take_flag(settings, option);
		return 0;
	}
}

static int check_workload(const struct workload *workload, int ranks, struct problem *problem)
{
	if (workload->transfer_size % PATTERN_WORD || workload->transfer_size > LARGEST_TRANSFER)
		return problem_set(problem, -EINVAL, "-t: must be a multiple of 8, up to 1g");
	if (workload->block_size % workload->transfer_size)
		return problem_set(problem, -EINVAL, "-b: must be a multiple of -t");
	if (workload->block_size > INT64_MAX / workload->segments / ranks)
		return problem_set(problem, -EINVAL, "-b and -s: more bytes than a file can hold");
	if (workload->collective && !workload->api->has_collective_transfers)
		return problem_set(problem, -EINVAL, "-c: %s has no collective transfers",
				   workload->api->name);
	if (workload->api->only_own_files && !workload->file_per_process && ranks > 1)
		return problem_set(problem, -EINVAL, "-a %s: needs -F with more than one process",
				   workload->api->name);
	if (workload->api->only_streams && (!workload->file_per_process || workload->random_order))
		return problem_set(problem, -EINVAL, "-a %s: needs -F, and cannot take -z",
				   workload->api->name);
	return 0;
}

static json_t *describe(const struct settings *settings, int ranks)
{
	const struct workload *workload = &settings->workload;

	/* clang-format off */
	return json_pack("{s:s, s:i, s:I, s:I, s:I, s:b, s:b, s:b, s:b, s:b}",
			 "api", workload->api->name,
			 "processes", ranks,
			 "transfer_size", (json_int_t)workload->transfer_size,
			 "block_size", (json_int_t)workload->block_size,
			 "segments", (json_int_t)workload->segments,
			 "file_per_process", workload->file_per_process,
			 "collective", workload->collective,
			 "random_order", workload->random_order,
			 "reorder", settings->reorder,
			 "fsync", workload->sync);
	/* clang-format on */
}

/* A new key for each write makes the data of every earlier write wrong. */
static int choose_key(const struct team *team, const struct settings *settings, uint64_t *key,
		      struct problem *problem)
{
	uint64_t seed = settings->signature ?: team_new_seed();

	if (!settings->signature && !settings->write)
		return pass_learn_key(team, &settings->workload, key, problem);
	*key = pattern_random(&seed);
	return 0;
}

static int measure(const struct team *team, const struct workload *workload,
		   const struct pass *pass, struct report *report, struct problem *problem)
{
	uint64_t bytes = workload->block_size * workload->segments * team->size;
	struct measurement measurement = {
		.phase = pass->kind == PASS_WRITE ? "write" : "read",
		.operations = bytes / workload->transfer_size,
		.bytes = bytes,
	};
	int error = pass_run(team, workload, pass, &measurement.seconds, problem);

	if (!error && pass->kind != PASS_VERIFY)
		report_add(report, &measurement);
	return error;
}

static int iterate(const struct team *team, const struct settings *settings, struct report *report,
		   struct problem *problem)
{
	const struct workload *workload = &settings->workload;
	int source = settings->reorder ? team_neighbour(team) : team->rank;
	const struct {
		bool wanted;
		enum pass_kind kind;
		int owner;
	} steps[] = {
		{settings->write, PASS_WRITE, team->rank},
		{settings->verify_write, PASS_VERIFY, source},
		{settings->read, PASS_READ, source},
		{settings->verify_read, PASS_VERIFY, source},
	};
	uint64_t key;
	int error = choose_key(team, settings, &key, problem);

	if (!error && settings->write)
		error = pass_discard_files(team, workload, problem);
	for (size_t i = 0; !error && i < ARRAY_SIZE(steps); i++) {
		struct pass pass = {.kind = steps[i].kind, .owner = steps[i].owner, .key = key};

		if (steps[i].wanted)
			error = measure(team, workload, &pass, report, problem);
	}
	return error;
}

static int run_data(const struct team *team, int argc, char **argv, struct problem *problem)
{
	struct settings settings = {
		.workload.api = &posix_api,
		.workload.path = "testFile",
		.workload.transfer_size = 256 * KIB,
		.workload.block_size = MIB,
		.workload.segments = 1,
		.iterations = 1,
	};
	struct report report;
	int error = 0;

	if (options_read(argc, argv, "a:o:t:b:s:G:i:FczwrCeWRk", NULL, take_option, &settings,
			 problem) ||
	    check_workload(&settings.workload, team->size, problem))
		return EXIT_USAGE;
	if (!settings.write && !settings.read && !settings.verify_write && !settings.verify_read)
		settings.write = settings.read = true;
	if (api_start(team, settings.workload.api, problem))
		return EXIT_FAILURE;

	report_begin(&report, team, settings.as_json, describe(&settings, team->size));
	for (uint64_t i = 0; !error && i < settings.iterations; i++)
		error = iterate(team, &settings, &report, problem);
	if (!error && !settings.keep)
		error = pass_discard_files(team, &settings.workload, problem);
	report_end(&report, !error);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct subcommand data_command = {
	.name = "data",
	.summary = "write and read large files, as IOR does",
	.help = help,
	.run = run_data,
};
