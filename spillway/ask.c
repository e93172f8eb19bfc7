#include "spillway/ask.h"

#include <errno.h>

#include "core/setup/command.h"
#include "core/setup/log.h"
#include "spillway/spread.h"

#define PATIENCE (5 * NS_PER_SECOND)
#define MAX_THREADS 64

static void add_servers(struct panel *panel, const char *daemon,
			const struct service_config *service)
{
	for (size_t i = 0; i < service->servers.count; i++) {
		struct respondent *respondent = &panel->respondents[panel->count++];

		respondent->service = service;
		respondent->index = i;
		snprintf(respondent->name, sizeof(respondent->name), "%s-%zu", daemon, i);
	}
}

int panel_open(struct panel *panel, const struct config *config, struct problem *problem)
{
	size_t count = lwfs_service(config)->servers.count + hadafs_service(config)->servers.count;

	*panel = (struct panel){.config = config};
	if (!count)
		return problem_set(problem, -EINVAL,
				   "%s names no server; set \"servers\" in [lwfs] or [hadafs]",
				   config->path);
	panel->respondents = calloc(count, sizeof(*panel->respondents));
	if (!panel->respondents)
		return problem_set(problem, -ENOMEM, "out of memory");
	add_servers(panel, "lwfsd", lwfs_service(config));
	add_servers(panel, "hadafsd", hadafs_service(config));
	return 0;
}

static void hang_up(struct respondent *respondent)
{
	if (respondent->bridge)
		bridge_close(respondent->bridge);
	free(respondent->bridge);
	respondent->bridge = NULL;
}

void panel_close(struct panel *panel)
{
	for (size_t i = 0; i < panel->count; i++) {
		hang_up(&panel->respondents[i]);
		json_decref(panel->respondents[i].answer);
	}
	free(panel->respondents);
	*panel = (struct panel){0};
}

int with_panel(const char *config_path, panel_user *use, void *context)
{
	struct problem problem;
	struct config config;
	struct panel panel;

	if (config_load(config_path, false, &config, &problem))
		return command_fail(&problem);

	int status = panel_open(&panel, &config, &problem) ? command_fail(&problem)
							   : use(&panel, context);

	panel_close(&panel);
	config_free(&config);
	return status;
}

static int log_in_to(const struct config *config, struct respondent *respondent)
{
	if (respondent->bridge)
		return 0;

	struct bridge *bridge = calloc(1, sizeof(*bridge));

	if (!bridge)
		return -ENOMEM;

	int error = bridge_open_server(bridge, config, respondent->service, respondent->index,
				       &respondent->problem);

	if (error) {
		free(bridge);
		return error;
	}
	bridge->settings.patient = false;
	respondent->bridge = bridge;
	return 0;
}

struct round {
	struct panel *panel;
	question *ask;
	void *context;
	atomic_size_t failures;
};

static void ask_one(void *context, size_t index)
{
	struct round *round = context;
	struct respondent *respondent = &round->panel->respondents[index];
	const struct host *host = &respondent->service->servers.hosts[respondent->index];

	json_decref(respondent->answer);
	respondent->answer = NULL;
	respondent->problem.text[0] = '\0';
	respondent->error = log_in_to(round->panel->config, respondent)
				    ?: round->ask(respondent, round->context);
	if (!respondent->error)
		return;
	round->failures++;
	if (respondent->error == -ENOTCONN || respondent->error == -ETIMEDOUT) {
		hang_up(respondent);
		if (!respondent->problem.text[0])
			problem_set(&respondent->problem, 0,
				    "%s does not answer; see 'spillway status'",
				    host_label(host).text);
	}
	if (!respondent->problem.text[0])
		problem_set(&respondent->problem, 0, "%s says: %s", host_label(host).text,
			    strerror(-respondent->error));
}

size_t panel_ask(struct panel *panel, question *ask, void *context)
{
	struct round round = {.panel = panel, .ask = ask, .context = context};

	spread(panel->count, MAX_THREADS, ask_one, &round);
	return round.failures;
}

int panel_complain(const struct panel *panel)
{
	int status = EXIT_SUCCESS;

	for (size_t i = 0; i < panel->count; i++) {
		if (!panel->respondents[i].error)
			continue;
		log_error("%s: %s", panel->respondents[i].name, panel->respondents[i].problem.text);
		status = EXIT_FAILURE;
	}
	return status;
}

int respondent_call(struct respondent *respondent, const struct request *request,
		    struct reply *reply)
{
	struct waiter waiter = waiter_for(PATIENCE);

	return client_call(&respondent->bridge->client, request, reply, &waiter);
}

int respondent_call_json(struct respondent *respondent, enum op op, const json_t *given)
{
	AUTO_FREE char *text = json_dumps(given, JSON_COMPACT);
	AUTO_FREE char *room = malloc(IO_MAX);

	if (!text || !room)
		return -ENOMEM;

	struct reply reply = {.data = room};
	struct request request = {
		.op = op, .length = IO_MAX, .data = text, .data_length = (uint32_t)strlen(text)};
	int error = respondent_call(respondent, &request, &reply);

	if (error)
		return error;
	json_decref(respondent->answer);
	respondent->answer = json_loadb(room, reply.data_length, 0, NULL);
	return respondent->answer ? 0 : -EBADMSG;
}
