/* hadash fsck. Each server checks its own tables, all at the same time. */
#include "hadash/fsck.h"

#include "hadafs/queries.h"
#include "hadash/commands.h"
#include "hadash/orders.h"
#include "hadash/output.h"

/* One repair may uncover another. */
#define ROUNDS_MAX 5

struct inspection {
	enum fsck_mode mode;
	bool is_json;
	const char *mount;
	struct json_list list;
	unsigned round;
	uint64_t repaired, unrepaired;
	int status;
};

static void print_finding(struct inspection *inspection, const struct finding *finding)
{
	bool is_repaired = finding->flags & FINDING_REPAIRED;
	char *path = NULL;

	if (finding->path && asprintf(&path, "%s%s", inspection->mount, finding->path) < 0)
		must_have(NULL);
	if (inspection->is_json) {
		json_t *object = json_pack("{s:s, s:b, s:b, s:b}", "text", finding->text, "lost",
					   finding->flags & FINDING_LOSS, "repaired", is_repaired,
					   "harmless", finding->flags & FINDING_HARMLESS);

		if (path)
			json_set_name(object, "path", path);
		json_list_add(&inspection->list, object);
	} else {
		print_name(path ?: "note");
		printf(": %s%s\n", finding->text,
		       is_repaired && inspection->mode == FSCK_REPAIR ? " (repaired)" : "");
	}
	free(path);
}

static int take_report(void *context, UNUSED struct hand *hand, uint32_t kind, struct wire body)
{
	struct inspection *inspection = context;
	struct finding finding;

	if (kind == REPORT_TROUBLE)
		inspection->status = trouble_print("", body);
	if (kind != REPORT_FINDING)
		return 0;
	code_finding((struct codec){&body, true}, &finding);
	if (body.failed)
		return -EPROTO;

	bool is_fault = !(finding.flags & FINDING_HARMLESS);
	bool is_repaired = finding.flags & FINDING_REPAIRED;
	bool is_wanted = inspection->mode != FSCK_LIST_LOSSES || (finding.flags & FINDING_LOSS) ||
			 (is_fault && !is_repaired);

	if (is_wanted && (is_repaired || !inspection->round))
		print_finding(inspection, &finding);
	inspection->repaired += is_fault && is_repaired;
	inspection->unrepaired += is_fault && !is_repaired;
	return 0;
}

static int explain(struct crew *crew)
{
	for (struct hand *hand = crew->hands; hand < crew->hands + crew->count; hand++) {
		if (hand->error == -EPERM || hand->error == -EINPROGRESS) {
			log_error(hand->error == -EPERM
					  ? "only the user that the servers run as may check them"
					  : "the group is changing; wait until 'hadash group list' "
					    "shows that it has settled");
			return EXIT_FAILURE;
		}
		if (hand->error == -EMEDIUMTYPE)
			problem_set(&hand->problem, 0, "its store was replaced; see its log");
	}
	return crew_complain(crew, "the check is incomplete");
}

static void run_round(struct inspection *inspection, struct crew *crew)
{
	inspection->repaired = inspection->unrepaired = 0;
	for (uint32_t check = 0; check < CHECK_LIMIT && !inspection->status; check++) {
		uint32_t given[] = {htole32(check), htole32(inspection->mode != FSCK_CHECK)};

		crew_stream(crew, ORDER_CHECK, wire_over(given, sizeof(given)), take_report,
			    inspection);
		inspection->status |= explain(crew);
	}
}

int fsck_run(struct site *site, enum fsck_mode mode)
{
	const struct hadafs_config *hadafs = &site->fs->config.hadafs;
	bool is_usual = !strcmp(hadafs->group, site->config.hadafs.group);
	struct inspection inspection = {
		mode, site->options->json,
		.mount = is_usual && hadafs->service.mount ? hadafs->service.mount : ""};
	struct crew crew;

	inspection.status = crew_open(&crew, site) ?: explain(&crew);
	for (; !inspection.status && inspection.round < ROUNDS_MAX; inspection.round++) {
		run_round(&inspection, &crew);
		if (!inspection.repaired)
			break;
	}
	crew_close(&crew);
	if (inspection.is_json)
		json_list_end(&inspection.list);

	uint64_t left = inspection.unrepaired + inspection.repaired;

	if (left && !inspection.status)
		log_error("group %s has %ju fault%s; %s", hadafs->group, (uintmax_t)left,
			  left > 1 ? "s" : "",
			  mode == FSCK_CHECK ? "mend that with 'hadash fsck --repair'"
					     : "they can't be repaired");
	else if (!inspection.status && !inspection.is_json && mode != FSCK_LIST_LOSSES)
		printf("group %s is clean\n", hadafs->group);
	return inspection.status || left;
}

static int take_option(void *mode, UNUSED int option, UNUSED const char *value)
{
	*(enum fsck_mode *)mode = FSCK_REPAIR;
	return 0;
}

static const struct syntax syntax = {
	.command = "hadash fsck",
	.help = "Usage: hadash fsck [--repair]\n"
		"Checks a group's names against its records and its data, while clients run.\n"
		"\n"
		"      --repair       mend what is wrong; files with no directory go to "
		"lost+found\n",
	.options = (const struct option[]){{"repair", no_argument, NULL, FIRST_OWN_OPTION},
					   COMMON_OPTIONS},
	.take = take_option,
};

int command_fsck(int argc, char **argv, struct options *options)
{
	enum fsck_mode mode = FSCK_CHECK;
	struct arguments arguments;
	struct site site;

	if (!arguments_parse(&syntax, argc, argv, &mode, options, &arguments))
		return arguments.status;
	if (site_open(&site, options))
		return EXIT_FAILURE;
	return site_close(&site, site_connect(&site) ?: fsck_run(&site, mode));
}
