#include "spillway/sharing/choice.h"

#include <errno.h>

#include "core/setup/output.h"
#include "core/setup/resolve.h"
#include "core/setup/size.h"
#include "lwfs/client/status.h"
#include "spillway/history.h"

#define RUNS_CONSIDERED 5
#define FORWARDER_OPS 20000.0 /* metadata requests a second */
#define NEED_LEAST 0.25
#define HEADROOM 1.5
#define STATUS_PATIENCE (3 * NS_PER_SECOND)

/* Medians of the earlier runs. */
struct habit {
	struct path who; /* as "of sim by uid 1000" */
	size_t runs;
	double bandwidth, ops, nodes;
};

struct candidate {
	size_t index;
	double load; /* in forwarders */
};

static double number_in(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static const char *text_in(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static int ascending(const void *first, const void *second)
{
	const double *a = first, *b = second;

	return (*a > *b) - (*a < *b);
}

static double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), ascending);
	return values[count / 2];
}

static void learn_habit(struct panel *panel, const struct applicant *applicant, struct habit *habit)
{
	double bandwidth[RUNS_CONSIDERED], ops[RUNS_CONSIDERED], nodes[RUNS_CONSIDERED];
	json_auto_t *list = history_list(panel, applicant->uid);
	const char *program = applicant->program;
	char job[JOB_TEXT_SIZE];

	record_text(job, sizeof(job), applicant->job);
	habit->who =
		path_format("of %s by uid %u", program ?: "any program", (uid_t)applicant->uid);
	for (size_t i = 0; i < json_array_size(list) && habit->runs < RUNS_CONSIDERED; i++) {
		const json_t *run = json_array_get(list, i);
		double seconds = max(number_in(run, "end") - number_in(run, "start"), 1.0);

		if (!text_in(run, "job")[0] || strcmp(text_in(run, "job"), job) == 0 ||
		    (program && strcmp(text_in(run, "program"), program) != 0))
			continue;
		bandwidth[habit->runs] = number_in(run, "peak_bytes_per_second");
		ops[habit->runs] = number_in(run, "metadata_ops") / seconds;
		nodes[habit->runs++] = max(number_in(run, "nodes"), 1.0);
	}
	if (!habit->runs)
		return;
	habit->bandwidth = median(bandwidth, habit->runs);
	habit->ops = median(ops, habit->runs);
	habit->nodes = median(nodes, habit->runs);
}

/* Returns false if it can't be told whose job it is. */
static bool study(struct panel *panel, struct applicant applicant, struct habit *habit)
{
	struct history own;

	history_fetch(panel, applicant.uid, applicant.job, &own);
	if (own.count) {
		applicant.uid = own.records[0]->uid;
		if (!applicant.program && record_program(own.records[0])[0])
			applicant.program = record_program(own.records[0]);
	}
	if (applicant.uid != EVERY_USER)
		learn_habit(panel, &applicant, habit);
	history_free(&own);
	return applicant.uid != EVERY_USER;
}

static double in_forwarders(const struct config *config, double bandwidth, double ops)
{
	return max(bandwidth / (double)config->lwfs.forwarder_bandwidth, ops / FORWARDER_OPS);
}

/* Fails for a server that should get no job. */
static int ask_load(struct respondent *respondent, void *query)
{
	const struct host *host = &respondent->service->servers.hosts[respondent->index];
	struct server_status status;
	int error = server_status_fetch(host, STATUS_PATIENCE, &status, &respondent->problem);

	if (error || status.ailments)
		return error ?: -EBUSY;
	return ask_watch(respondent, query);
}

static int by_load(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;

	return ascending(&a->load, &b->load) ?: (a->index > b->index) - (a->index < b->index);
}

/* Lists the forwarders that take work, are healthy and no other job's, the least loaded first. */
static size_t list_free(struct decree *decree, const char *job, struct candidate *list)
{
	const struct config *config = decree->panel.config;
	json_auto_t *query = watch_query("load", EVERY_USER, NULL);
	struct server_set taken = {0};
	size_t count = 0;

	for (size_t i = 0; i < decree->rules.count; i++)
		if (strcmp(decree->rules.list[i].subject.job, job) != 0)
			server_set_join(&taken, &decree->rules.list[i].forwarders);
	panel_ask(&decree->panel, ask_load, query);
	for (size_t i = 0; i < min(lwfs_service(config)->servers.count, (size_t)SERVER_SET_MAX);
	     i++) {
		const struct respondent *server = &decree->panel.respondents[i];

		if (!server->error && !server_set_has(&taken, i))
			list[count++] = (struct candidate){
				i,
				in_forwarders(config, number_in(server->answer, "bytes_per_second"),
					      number_in(server->answer, "requests_per_second"))};
	}
	qsort(list, count, sizeof(*list), by_load);
	return count;
}

static const char *plural(double count)
{
	return count == 1 ? "" : "s";
}

/* Returns the end of the reason. */
static struct path allot(struct decree *decree, const char *job, const struct habit *habit,
			 double need, struct server_set *chosen)
{
	struct candidate list[SERVER_SET_MAX];
	size_t wanted = (size_t)min(HEADROOM * need + 0.99, habit->nodes); /* rounded up */
	size_t available = list_free(decree, job, list);
	size_t count = min(wanted, available ? available - 1 : 0);

	for (size_t i = 0; i < count; i++)
		server_set_add(chosen, list[i].index);
	if (!count)
		return path_format("but none can be spared: %zu healthy one%s left for other jobs",
				   available, available == 1 ? " is" : "s are");
	return path_format("so it gets the %zu least loaded of the %zu that are healthy and free%s",
			   count, available,
			   count < wanted		     ? ", which leaves one for other jobs"
			   : (double)count < HEADROOM * need ? ", since a node uses only one"
							     : "");
}

int choose_forwarders(struct decree *decree, const struct applicant *applicant,
		      struct server_set *chosen, struct problem *reason)
{
	struct habit habit = {0};

	if (!study(&decree->panel, *applicant, &habit))
		return problem_set(reason, -ENOENT,
				   "job %s has no record yet; say whose it is, with --user",
				   applicant->job);
	if (!habit.runs)
		return problem_set(reason, 0, "No earlier run %s is on record.", habit.who.text);

	double need = in_forwarders(decree->panel.config, habit.bandwidth, habit.ops);
	struct path outcome = need < NEED_LEAST
				      ? path_format("so it needs none of its own")
				      : allot(decree, applicant->job, &habit, need, chosen);

	return problem_set(reason, 0,
			   "%zu earlier run%s %s typically peaked at %s/s, with %.0f metadata "
			   "operations a second, on %.0f node%s. That is the work of %.2f "
			   "forwarders, %s.",
			   habit.runs, plural((double)habit.runs), habit.who.text,
			   size_label((uint64_t)habit.bandwidth).text, habit.ops, habit.nodes,
			   plural(habit.nodes), need, outcome.text);
}
