/* spillway drain: having the clients leave a forwarding server, so that it can be stopped. */
#include <errno.h>
#include <string.h>

#include "core/setup/log.h"
#include "core/setup/output.h"
#include "lwfs/client/status.h"
#include "lwfs/health.h"
#include "lwfs/pulse.h"
#include "spillway/arguments.h"
#include "spillway/ask.h"
#include "spillway/commands.h"
#include "spillway/sharing/assign.h"

#define ASKING_LIMIT (2 * NS_PER_SECOND)
#define POLL_PERIOD (100 * NS_PER_MS)

/* Every client that is at work hears of the drain within a second. */
#define QUIET_TIME (1500 * NS_PER_MS)

#define TIMEOUT_MAX 10000000

enum {
	OPTION_UNDO = FIRST_LONG_OPTION,
	OPTION_FORCE,
	OPTION_TIMEOUT,
	OPTION_JSON,
};

struct tally {
	uint64_t open_files;
	uint64_t empty_since; /* 0 while it has open files */
};

struct drain {
	bool undoes, forces, json;
	uint64_t timeout; /* 0 for none */
	struct config config;
	struct server_set chosen;
	struct panel panel; /* of the chosen servers */
	struct tally *tallies;
	struct problem problem;
};

static int take_option(void *context, int option, const char *value)
{
	struct drain *drain = context;
	char *end;

	drain->undoes |= option == OPTION_UNDO;
	drain->forces |= option == OPTION_FORCE;
	drain->json |= option == OPTION_JSON;
	if (option != OPTION_TIMEOUT)
		return 0;

	long seconds = strtol(value, &end, 10);

	if (seconds < 1 || seconds > TIMEOUT_MAX || (*end && strcasecmp(end, "s") != 0))
		return command_bad_usage("spillway drain", "--timeout needs a number of seconds");
	drain->timeout = (uint64_t)seconds * NS_PER_SECOND;
	return 0;
}

static const struct syntax syntax = {
	.command = "spillway drain",
	.help = "Usage: spillway drain [OPTION]... SERVERS\n"
		"Moves all clients off these forwarding servers, and returns when they can be\n"
		"stopped. SERVERS is as lwfsd-0, lwfsd-[0-3] or fwd[01-04].\n"
		"\n"
		"      --timeout SECONDS  stop waiting then, and exit 1; the drain goes on\n"
		"      --force            drain even if no other server takes work\n"
		"      --undo             take work again, as a server also does after a restart\n"
		"      --json             print the outcome as JSON\n"
		"  -c, --config FILE      the config; else $SPILLWAY_CONF, else "
		"/etc/spillway.conf\n",
	.options = (const struct option[]){{"timeout", required_argument, NULL, OPTION_TIMEOUT},
					   {"force", no_argument, NULL, OPTION_FORCE},
					   {"undo", no_argument, NULL, OPTION_UNDO},
					   {"json", no_argument, NULL, OPTION_JSON},
					   COMMON_OPTIONS},
	.operands = OPERANDS_ONE,
	.take = take_option,
};

static const struct hostlist *servers_of(const struct drain *drain)
{
	return &lwfs_service(&drain->config)->servers;
}

static int choose(struct drain *drain, const char *text)
{
	int error = find_forwarders(&drain->config, text, &drain->chosen, &drain->problem);
	size_t count = 0;

	for (size_t i = 0; i < servers_of(drain)->count; i++)
		if (server_set_has(&drain->chosen, i))
			drain->panel.respondents[count++] = drain->panel.respondents[i];
	drain->panel.count = count;
	return error;
}

static bool takes_work(const struct host *host)
{
	struct server_status status;
	struct problem problem;

	return server_status_fetch(host, ASKING_LIMIT, &status, &problem) == 0 &&
	       !(status.ailments & STATUS_DRAINING);
}

static int check_others(struct drain *drain)
{
	for (size_t i = 0; i < servers_of(drain)->count; i++)
		if (!server_set_has(&drain->chosen, i) && takes_work(&servers_of(drain)->hosts[i]))
			return 0;
	return problem_set(&drain->problem, -EBUSY,
			   "no other server of %s takes work, so clients have nowhere to go; start "
			   "one, or give --force",
			   drain->config.lwfs.export);
}

static int give_order(struct respondent *respondent, void *context)
{
	const struct drain *drain = context;
	struct request request = {.op = OP_DRAIN, .flags = drain->undoes ? DRAIN_ENDS : 0};
	int error = respondent_call(respondent, &request, &(struct reply){0});

	if (error == -EPERM)
		problem_set(&respondent->problem, error,
			    "only the user who runs the server may do this; run it as that user");
	return error;
}

/* The order is repeated, so that it holds through a restart. */
static int count_files(struct respondent *respondent, void *context)
{
	struct drain *drain = context;
	struct tally *tally = &drain->tallies[respondent->index];
	struct server_status status;
	int error = give_order(respondent, drain)
			    ?: server_status_fetch(&servers_of(drain)->hosts[respondent->index],
						   ASKING_LIMIT, &status, &respondent->problem);

	if (error)
		return error;
	tally->open_files = status.open_files;
	tally->empty_since = status.open_files ? 0 : tally->empty_since ?: clock_now();
	return 0;
}

static bool is_drained(const struct tally *tally, uint64_t now)
{
	return tally->empty_since && now - tally->empty_since >= QUIET_TIME;
}

static void await_departure(struct drain *drain)
{
	uint64_t deadline = drain->timeout ? clock_now() + drain->timeout : UINT64_MAX;
	bool shows_progress = isatty(STDERR_FILENO);

	for (bool is_done = false; !is_done && !panel_ask(&drain->panel, count_files, drain);) {
		uint64_t now = clock_now(), open_files = 0;

		is_done = true;
		for (size_t i = 0; i < drain->panel.count; i++) {
			struct tally *tally = &drain->tallies[drain->panel.respondents[i].index];

			open_files += tally->open_files;
			is_done &= is_drained(tally, now);
		}
		is_done |= open_files && now >= deadline;
		if (shows_progress)
			fprintf(stderr, "\r\033[Kopen files left: %ju", (uintmax_t)open_files);
		clock_sleep(is_done ? 0 : POLL_PERIOD);
	}
	if (shows_progress)
		fputs("\r\033[K", stderr);
}

static int report(struct drain *drain)
{
	int status = panel_complain(&drain->panel);
	json_t *list = json_array();

	for (size_t i = 0; i < drain->panel.count; i++) {
		const struct respondent *respondent = &drain->panel.respondents[i];
		const struct tally *tally = &drain->tallies[respondent->index];
		bool is_done = is_drained(tally, clock_now());
		const char *state = drain->undoes ? "serving" : is_done ? "drained" : "draining";

		if (respondent->error)
			continue;
		json_array_append_new(list, json_pack("{ss ss sI}", "name", respondent->name,
						      "state", state, "open_files",
						      (json_int_t)tally->open_files));
		if (!drain->json)
			print_line("%s is %s", respondent->name, state);
		if (drain->undoes || is_done)
			continue;
		status = EXIT_FAILURE;
		if (tally->open_files)
			log_error("%s still has %ju open: locked, deleted, or in an idle process "
				  "with no mount; wait for their programs, or end them",
				  respondent->name, (uintmax_t)tally->open_files);
	}
	if (drain->json)
		return print_json(json_pack("{so}", "servers", list)) ?: status;
	json_decref(list);
	return command_finish(status);
}

static int run(struct drain *drain, const char *servers)
{
	if (!drain->config.lwfs.export || !servers_of(drain)->count)
		problem_set(&drain->problem, 0,
			    "%s: [lwfs] lacks \"servers\" or \"export\"; add it",
			    drain->config.path);
	else if (!panel_open(&drain->panel, &drain->config, &drain->problem))
		drain->tallies = calloc(servers_of(drain)->count, sizeof(*drain->tallies));
	if (!drain->tallies || choose(drain, servers) ||
	    (!drain->undoes && !drain->forces && check_others(drain)))
		return command_fail(&drain->problem);
	if (drain->undoes)
		panel_ask(&drain->panel, give_order, drain);
	else
		await_departure(drain);
	return report(drain);
}

int command_drain(int argc, char **argv, const char *config_path)
{
	struct arguments arguments = {.config = config_path};
	struct drain drain = {.problem = {"out of memory"}};

	if (!arguments_parse(&syntax, argc, argv, &drain, &arguments))
		return arguments.status;
	if (config_load(arguments.config, false, &drain.config, &drain.problem))
		return command_fail(&drain.problem);

	int status = run(&drain, arguments.operands[0]);

	panel_close(&drain.panel);
	free(drain.tallies);
	config_free(&drain.config);
	return status;
}
