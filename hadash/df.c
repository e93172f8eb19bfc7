/* hadash df. */
#include "hadash/census.h"
#include "hadash/commands.h"
#include "hadash/output.h"

static int take_option(void *unit, int option, UNUSED const char *value)
{
	*(uint64_t *)unit = option == 'h' ? 0 : option == 'b' ? 1 : KIB;
	return 0;
}

static const struct syntax syntax = {
	.command = "hadash df",
	.help = "Usage: hadash df [-hkb] [PATH]\n"
		"Shows the room on each server of a group, and in all.\n"
		"\n"
		"  -h                 sizes such as 1.5G, which is the default\n"
		"  -k, -b             in KiB, or in bytes\n",
	.letters = "hkb",
	.most = 1,
	.take = take_option,
};

static json_t *describe(uint64_t size, uint64_t available)
{
	return json_pack("{s:I, s:I, s:I}", "size", (json_int_t)size, "used",
			 (json_int_t)(size - available), "available", (json_int_t)available);
}

static void print_row(const char *name, const char *state, uint64_t size, uint64_t available,
		      uint64_t unit)
{
	printf("%-13s %-8s", name, state);
	if (size)
		printf(" %14s %14s %14s %3.0f%%", amount_label(size, unit).text,
		       amount_label(size - available, unit).text,
		       amount_label(available, unit).text,
		       100.0 * (double)(size - available) / (double)size);
	putchar('\n');
}

static int show(const struct census *census, const struct map *map, bool is_json, uint64_t unit)
{
	json_t *servers = json_array();
	uint64_t size = 0, available = 0;
	int status = 0;

	if (!is_json)
		printf("%-13s %-8s %14s %14s %14s %4s\n", "SERVER", "STATE", "SIZE", "USED",
		       "AVAILABLE", "USE");
	for (uint32_t i = 0; i < map->count; i++) {
		static const struct standing nothing;
		unsigned number = map->members[i];
		bool is_there = census_is_there(census, map, number);
		const struct standing *standing =
			is_there ? &census->servers[number].standing : &nothing;
		const char *state = census_state(census, map, number);
		json_t *server = describe(standing->size, standing->available);
		char name[24];

		snprintf(name, sizeof(name), "hadafsd-%u", number);
		json_object_update_new(server,
				       json_pack("{s:s, s:s}", "name", name, "state", state));
		json_array_append_new(servers, server);
		if (!is_json)
			print_row(name, state, standing->size, standing->available, unit);
		if (!is_there)
			log_error("the answer is incomplete, since %s is %s; see its log", name,
				  state);
		status |= !is_there;
		size += standing->size;
		available += standing->available;
	}

	json_t *whole = describe(size, available);

	json_object_update_new(whole,
			       json_pack("{s:s, s:o}", "group", map->name, "servers", servers));
	if (is_json) {
		json_print(whole);
	} else {
		print_row(map->name, "", size, available, unit);
		json_decref(whole);
	}
	return status;
}

static int run(struct site *site, const char *typed, uint64_t unit)
{
	struct census census = {.config = &site->config};
	const char *group = site->options->group ?: site->config.hadafs.group;
	struct location location;
	struct problem problem;

	if (typed && site_enter(site, typed, &location))
		return EXIT_FAILURE;
	group = typed ? site->fs->config.hadafs.group : group;

	int error = census_take(&census, &problem);
	const struct map *map = error ? NULL : census_map(&census, group);

	if (!error && !map)
		problem_set(&problem, 0,
			    "no server that is up knows group %s; see 'hadash group list'", group);

	int status = map ? show(&census, map, site->options->json, unit) : command_fail(&problem);

	census_free(&census);
	return status;
}

int command_df(int argc, char **argv, struct options *options)
{
	struct arguments arguments;
	struct site site;
	uint64_t unit = 0;

	if (!arguments_parse(&syntax, argc, argv, &unit, options, &arguments))
		return arguments.status;
	if (site_open(&site, options))
		return EXIT_FAILURE;
	return site_close(&site, run(&site, arguments.operands[0], unit));
}
