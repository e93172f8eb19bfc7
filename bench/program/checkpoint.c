/* spillway-bench checkpoint: saves a mock simulation as it runs, and restarts it on other ranks. */
#include <errno.h>

#include "bench/program/report.h"
#include "bench/program/snapshot.h"
#include "bench/program/subcommand.h"

enum {
	OPTION_GRID = OPTION_JSON + 1,
	OPTION_RANKS
};

static const char help[] =
	"Usage: [mpirun -np N] spillway-bench checkpoint [OPTION]...\n"
	"Save a 3-D grid of five fields as a simulation does, then restart from it and verify it.\n"
	"\n"
	"  --grid XxYxZ   cells along each axis (200x160x200)\n"
	"  --ranks XxYxZ  blocks along each axis, one for each process\n"
	"  -a API         POSIX (default), MPIIO or HADAFS\n"
	"  -o PATH        the file (checkpoint)\n"
	"  -F             a file for each process, not one shared file\n"
	"  -n N           steps to run (10)\n"
	"  -K N           save every N steps, and after the last (5)\n"
	"  -w             run and save\n"
	"  -r             restart; after -w, on one process fewer; the default is -w -r\n"
	"  -e             fsync before closing, inside the clock\n"
	"  -k             keep the files\n"
	"  --json         print the results as JSON\n";

struct settings {
	struct workload workload;
	struct extent grid;
	struct extent cut; /* empty unless --ranks was given */
	uint64_t steps;
	uint64_t interval;
	bool write, read;
	bool keep;
	bool as_json;
};

struct run {
	const struct team *team;
	const struct settings *settings;
	struct simulation simulation;
	struct report report;
};

static int take_extent(const char *option, const char *value, struct extent *extent,
		       struct problem *problem)
{
	if (extent_parse(value, extent))
		return problem_set(problem, -EINVAL,
				   "%s %s: not three numbers from 1 to %d, such as 4x2x2", option,
				   value, LONGEST_SIDE);
	return 0;
}

static int take_option(void *context, int option, const char *value, struct problem *problem)
{
	struct settings *settings = context;

	switch (option) {
	case OPTION_GRID:
		return take_extent("--grid", value, &settings->grid, problem);
	case OPTION_RANKS:
		return take_extent("--ranks", value, &settings->cut, problem);
	case 'a':
		return api_find(value, &settings->workload.api, problem);
	case 'n':
		return option_number(option, value, &settings->steps, problem);
	case 'K':
		return option_number(option, value, &settings->interval, problem);
	case 'o':
		settings->workload.path = value;
		return 0;
	default:
		settings->workload.file_per_process |= option == 'F';
		settings->workload.sync |= option == 'e';
		settings->write |= option == 'w';
		settings->read |= option == 'r';
		settings->keep |= option == 'k';
		settings->as_json |= option == OPTION_JSON;
		return 0;
	}
}

/* Leaves x whole, so that rows lie end to end in a file. */
static struct extent choose_cut(int ranks)
{
	int sides[2] = {0};

	MPI_Dims_create(ranks, 2, sides);
	return (struct extent){{1, sides[1], sides[0]}};
}

static int complete_settings(struct settings *settings, int ranks, struct problem *problem)
{
	if (!settings->write && !settings->read)
		settings->write = settings->read = true;
	if (!extent_volume(&settings->cut))
		settings->cut = choose_cut(ranks);
	if (extent_volume(&settings->cut) != (uint64_t)ranks)
		return problem_set(problem, -EINVAL,
				   "--ranks: the product must be the number of processes, %d",
				   ranks);
	if (settings->workload.api->only_own_files)
		return problem_set(problem, -EINVAL, "-a %s: works only with \"data\"",
				   settings->workload.api->name);
	if (settings->workload.api->only_streams)
		return problem_set(problem, -EINVAL, "-a %s: cannot seek, as a checkpoint must",
				   settings->workload.api->name);
	return 0;
}

static int restart_ranks(const struct settings *settings, int ranks)
{
	return settings->write ? max(ranks - 1, 1) : ranks;
}

static json_t *describe_extent(const struct extent *extent)
{
	return json_sprintf("%ux%ux%u", (unsigned)extent->along[0], (unsigned)extent->along[1],
			    (unsigned)extent->along[2]);
}

static json_t *describe(const struct run *run)
{
	const struct settings *settings = run->settings;
	int ranks = run->team->size;

	/* clang-format off */
	return json_pack("{s:s, s:i, s:o, s:o, s:i, s:b, s:b}",
			 "api", settings->workload.api->name,
			 "processes", ranks,
			 "grid", describe_extent(&run->simulation.grid),
			 "ranks", describe_extent(&settings->cut),
			 "restart_processes", settings->read ? restart_ranks(settings, ranks) : 0,
			 "file_per_process", settings->workload.file_per_process,
			 "fsync", settings->workload.sync);
	/* clang-format on */
}

/* Times the saving or the loading of `block`, which is NULL for a rank that only waits. */
static int measure(struct run *run, bool saving, struct block *block, struct problem *problem)
{
	const struct workload *workload = &run->settings->workload;
	const struct simulation *simulation = &run->simulation;
	struct measurement measurement = {
		.phase = saving ? "save" : "restart",
		.bytes = FIELDS * extent_volume(&simulation->grid) * sizeof(double),
	};
	uint64_t transfers = 0;
	uint64_t started = team_start_clock();
	int error = 0;

	if (saving)
		error = snapshot_save(workload, simulation, run->team->rank, block, &transfers,
				      problem);
	else if (block)
		error = snapshot_load(workload, simulation, block, &transfers, problem);
	measurement.seconds = team_stop_clock(run->team, started);
	measurement.operations = team_sum(transfers);
	if (!error && !saving && block)
		error = block_verify(block, simulation, workload->path, problem);
	error = team_agree(run->team, error, problem);
	if (!error)
		report_add(&run->report, &measurement);
	return error;
}

static int simulate(struct run *run, struct problem *problem)
{
	const struct settings *settings = run->settings;
	struct simulation *simulation = &run->simulation;
	struct block block;
	int error =
		block_init(&block, &simulation->grid, &simulation->cut, run->team->rank, problem);

	error = team_agree(run->team, error, problem);
	if (!error)
		block_fill(&block, simulation);
	while (!error && simulation->step < settings->steps) {
		block_step(&block);
		if (++simulation->step % settings->interval && simulation->step < settings->steps)
			continue;
		error = snapshot_discard(run->team, &settings->workload, simulation, problem)
				?: measure(run, true, &block, problem);
	}
	block_free(&block);
	return error;
}

static int restart(struct run *run, struct problem *problem)
{
	const struct team *team = run->team;
	int ranks = restart_ranks(run->settings, team->size);
	struct extent cut = ranks == team->size ? run->settings->cut : choose_cut(ranks);
	bool takes_part = team->rank < ranks;
	struct block block = {0};
	int error = 0;

	if (takes_part)
		error = block_init(&block, &run->simulation.grid, &cut, team->rank, problem);
	error = team_agree(team, error, problem)
			?: measure(run, false, takes_part ? &block : NULL, problem);
	block_free(&block);
	return error;
}

/* A new simulation, or the one in the files. */
static int choose_simulation(struct run *run, struct problem *problem)
{
	const struct settings *settings = run->settings;
	int error = 0;

	run->simulation = (struct simulation){
		.key = team_new_seed(), .grid = settings->grid, .cut = settings->cut};
	if (settings->write)
		return 0;
	if (team_leads(run->team))
		error = snapshot_describe(&settings->workload, &run->simulation, problem);
	MPI_Bcast(&run->simulation, sizeof(run->simulation), MPI_BYTE, 0, MPI_COMM_WORLD);
	return team_agree(run->team, error, problem);
}

static int run_phases(struct run *run, struct problem *problem)
{
	const struct settings *settings = run->settings;
	int error = choose_simulation(run, problem);

	if (error)
		return error;
	report_begin(&run->report, run->team, settings->as_json, describe(run));
	if (settings->write)
		error = simulate(run, problem);
	if (!error && settings->read)
		error = restart(run, problem);
	if (!error && !settings->keep)
		error = snapshot_discard(run->team, &settings->workload, &run->simulation, problem);
	report_end(&run->report, !error);
	return error;
}

static int run_checkpoint(const struct team *team, int argc, char **argv, struct problem *problem)
{
	static const struct option words[] = {
		{"grid", required_argument, NULL, OPTION_GRID},
		{"ranks", required_argument, NULL, OPTION_RANKS},
		{"json", no_argument, NULL, OPTION_JSON},
		{0},
	};
	struct settings settings = {
		.workload = {.api = &posix_api, .path = "checkpoint"},
		.grid = {{200, 160, 200}},
		.steps = 10,
		.interval = 5,
	};
	struct run run = {.team = team, .settings = &settings};

	if (options_read(argc, argv, "a:o:n:K:Fwrek", words, take_option, &settings, problem) ||
	    complete_settings(&settings, team->size, problem))
		return EXIT_USAGE;
	if (api_start(team, settings.workload.api, problem) || run_phases(&run, problem))
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

const struct subcommand checkpoint_command = {
	.name = "checkpoint",
	.summary = "save a simulation's grid, and restart from it",
	.help = help,
	.run = run_checkpoint,
};
