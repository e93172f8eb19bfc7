/* hadash stage-in, stage-out and drain. The servers do the work. */
#include <sys/stat.h>

#include "core/random.h"
#include "core/setup/log.h"
#include "core/setup/size.h"
#include "core/setup/text.h"
#include "hadash/commands.h"
#include "hadash/follow.h"
#include "hadash/output.h"

enum {
	OPTION_DELETE = FIRST_OWN_OPTION,
	OPTION_EXCLUDE,
	OPTION_CHECKSUM,
	OPTION_BWLIMIT,
	OPTION_MOVE,
	OPTION_DETACH,
};

#define FILTER_HELP                                                                                \
	"      --exclude PATTERN  leave out what matches, as rsync does; may be repeated\n"        \
	"      --bwlimit RATE     copy at most RATE bytes a second in all, as 200M\n"

#define STAGE_HELP                                                                                 \
	"The result is that of rsync -aHSX: SRC/ stands for what is in SRC, and what is already\n" \
	"there is not copied again.\n\n"                                                           \
	"  -n, --dry-run          only print what would be copied or deleted\n"                    \
	"  -v, --verbose          print what is copied or deleted\n"                               \
	"      --delete           delete from DEST's directories what SRC's don't have\n"          \
	"      --checksum         compare files by content, not by size and time\n"                \
	"      --move             remove each file from SRC once its copy is safe\n"               \
	"      --detach           print the task's id and return; see 'hadash wait'\n" FILTER_HELP

/* A drain has all from the first that takes a value. */
static const struct option stage_options[] = {
	{"dry-run", no_argument, NULL, 'n'},
	{"verbose", no_argument, NULL, 'v'},
	{"delete", no_argument, NULL, OPTION_DELETE},
	{"checksum", no_argument, NULL, OPTION_CHECKSUM},
	{"move", no_argument, NULL, OPTION_MOVE},
	{"detach", no_argument, NULL, OPTION_DETACH},
	{"exclude", required_argument, NULL, OPTION_EXCLUDE},
	{"bwlimit", required_argument, NULL, OPTION_BWLIMIT},
	COMMON_OPTIONS,
};

#define DRAIN_OPTIONS (stage_options + 6)

struct wish {
	const char *command;
	struct staging staging;
	const char *excludes[EXCLUDES_MAX];
	struct site site;
	struct path hadafs_root, global_root;
	char group[CONFIG_GROUP_MAX + 1];
};

static int take_exclude(struct wish *wish, const char *pattern)
{
	struct texts *excludes = &wish->staging.excludes;

	if (excludes->count == EXCLUDES_MAX || strlen(pattern) >= PATH_MAX)
		return command_bad_usage(wish->command,
					 "--exclude takes up to %d patterns of up to %d bytes",
					 EXCLUDES_MAX, PATH_MAX - 1);
	excludes->each[excludes->count++] = pattern;
	return 0;
}

static int take_rate(struct wish *wish, const char *typed)
{
	struct path size = path_format("%s", typed);
	size_t length = strlen(size.text);
	uint64_t *rate = &wish->staging.rate;

	if (length > 2 && strcasecmp(size.text + length - 2, "/s") == 0)
		size.text[length - 2] = '\0';
	if (size_parse(size.text, rate) || (*rate && *rate < RATE_MIN))
		return command_bad_usage(
			wish->command,
			"--bwlimit takes bytes a second, from 16k up, as 200M; not "
			"\"%s\"",
			text_brief(typed).text);
	return 0;
}

static int take_option(void *context, int option, const char *value)
{
	struct wish *wish = context;

	if (option == OPTION_EXCLUDE)
		return take_exclude(wish, value);
	if (option == OPTION_BWLIMIT)
		return take_rate(wish, value);
	wish->staging.flags |= option == 'n'		   ? STAGING_DRY_RUN
			       : option == 'v'		   ? STAGING_VERBOSE
			       : option == OPTION_DELETE   ? STAGING_DELETE
			       : option == OPTION_CHECKSUM ? STAGING_CHECKSUM
			       : option == OPTION_MOVE	   ? STAGING_MOVE
							   : STAGING_DETACH;
	return 0;
}

static const char *last_part(const char *path)
{
	return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static bool means_contents(const char *typed)
{
	const char *last = last_part(typed);

	return !*last || strcmp(last, ".") == 0 || strcmp(last, "..") == 0;
}

/* What follows the location's root. A root itself is "", and what is in it "/". */
static const char *inner_path(const struct wish *wish, const char *typed,
			      const struct location *location)
{
	const char *rest = location->path.text + location->mount_length;
	const char *inner = rest + strspn(rest, "/");
	bool is_contents = means_contents(typed) || wish->staging.kind == STAGING_DRAIN;
	bool needs_slash = is_contents && (!*inner || *last_part(inner));

	return must_have(strdup(path_format("%s%s", inner, needs_slash ? "/" : "").text));
}

static enum reach reach_of(const struct wish *wish, bool is_source)
{
	return wish->staging.flags & (is_source ? STAGING_MOVE : STAGING_DELETE) ? REACH_REMOVAL
										 : REACH_TREE;
}

static const char *in_hadafs(struct wish *wish, const char *typed, bool is_source)
{
	bool follows = !is_source || wish->staging.kind == STAGING_DRAIN;
	struct location location;

	if (site_enter(&wish->site, typed, &location) ||
	    site_check_mounts(&wish->site, typed, &location, follows, reach_of(wish, is_source)))
		return NULL;

	struct path root = path_format("%.*s", (int)location.mount_length, location.path.text);

	if (*wish->hadafs_root.text && strcmp(wish->group, location.group) != 0) {
		log_error("%s is in another group than the path before it; copy each by itself",
			  typed);
		return NULL;
	}
	wish->hadafs_root = root;
	memcpy(wish->group, location.group, sizeof(wish->group));
	return inner_path(wish, typed, &location);
}

/* Says whether the path is on the global file system, and then has the root's length. */
static bool find_global(struct wish *wish, const char *typed, struct location *location)
{
	const struct config *config = &wish->site.config;
	struct location export;

	if (location_find(config, typed, location) || location->realm == REALM_HADAFS)
		return false;
	if (location->realm == REALM_LWFS)
		return true;
	if (!config->lwfs.export || location_find(config, config->lwfs.export, &export) ||
	    !path_is_within(location->path.text, export.path.text))
		return false;
	location->mount_length = strlen(export.path.text);
	return true;
}

/* `directory` was found as "DIRECTORY/.", and within a mount it still ends so. */
static struct path path_in(const struct location *directory, const char *name)
{
	const char *text = directory->path.text;
	const char *last = last_part(text);

	return strcmp(last, ".") == 0 ? path_format("%.*s%s", (int)(last - text), text, name)
				      : path_format("%s/%s", text, name);
}

/* The last part of a path is left to the servers, since a link there may be what is to be copied.
 */
static const char *in_global(struct wish *wish, const char *typed, bool is_source)
{
	const struct config *config = &wish->site.config;
	const char *last = last_part(typed);
	struct location location;

	if (!means_contents(typed) &&
	    find_global(wish, path_format("%.*s.", (int)(last - typed), typed).text, &location)) {
		location.path = path_in(&location, last);
	} else if (!find_global(wish, typed, &location)) {
		const char *root = config->lwfs.export ?: config->lwfs.service.mount;

		if (root)
			log_error("%s is not on the global file system; give a path under %s",
				  typed, root);
		else
			log_error("%s names no global file system; set [lwfs] export",
				  config->path);
		return NULL;
	}
	if (strlen(location.path.text) >= PATH_MAX - 1) {
		complain(typed, -ENAMETOOLONG);
		return NULL;
	}
	if (location.realm == REALM_LWFS &&
	    inner_mounts_check(typed, &location, location.path.text + location.mount_length,
			       reach_of(wish, is_source)))
		return NULL;
	wish->global_root = path_format("%.*s", (int)location.mount_length, location.path.text);
	return inner_path(wish, typed, &location);
}

static const char *locate(struct wish *wish, const char *typed, bool is_source)
{
	bool is_global = is_source == (wish->staging.kind == STAGING_IN);

	return (is_global ? in_global : in_hadafs)(wish, typed, is_source);
}

static bool is_at(const char *shown, const char *root, const char *path)
{
	return strcmp(shown, path_format("%s/%s", root, path).text) == 0;
}

struct likeness {
	const struct staging *staging;
	uint64_t task;
};

static void note_if_same(void *context, const struct tally *task)
{
	struct likeness *likeness = context;
	const struct staging *staging = likeness->staging;

	if (task->kind == STAGING_DRAIN && !tally_has_ended(task) && task->uid == geteuid() &&
	    is_at(task->source, staging->hadafs_root, staging->sources.each[0]) &&
	    is_at(task->destination, staging->global_root, staging->destination))
		likeness->task = task->id;
}

/* The user's drain of the same paths, or 0. */
static uint64_t find_same_drain(struct wish *wish)
{
	struct likeness likeness = {&wish->staging, 0};

	stage_list(&wish->site, note_if_same, &likeness);
	return likeness.task;
}

static int start(struct wish *wish)
{
	struct staging *staging = &wish->staging;
	struct stage_request request = {.verb = STAGE_START,
					.task = (random_id() & TASK_ID_MAX) ?: 1};
	uint64_t same = staging->kind == STAGING_DRAIN ? find_same_drain(wish) : 0;
	struct wire answer;

	if (same) {
		log_error("%s/%s is being drained there already, by task %s; cancel that first",
			  staging->hadafs_root, staging->sources.each[0], task_id(same).text);
		return EXIT_FAILURE;
	}

	int error = stage_ask(&wish->site, request, staging, &answer);

	if (error)
		return stage_complain(request.task, error);
	return task_follow(&wish->site, request.task,
			   staging->flags & STAGING_DETACH ? FOLLOW_DETACHING : FOLLOW_ATTENDING);
}

/* A source that is not where it should be is named, and the others are copied. */
static int carry_out(struct wish *wish, const struct arguments *arguments)
{
	struct staging *staging = &wish->staging;
	struct texts *sources = &staging->sources;
	const char *destination = arguments->operands[arguments->count - 1];
	int status = 0;

	staging->destination = locate(wish, destination, false);
	sources->each = must_have(calloc((size_t)arguments->count, sizeof(*sources->each)));
	for (int i = 0; staging->destination && i < arguments->count - 1; i++) {
		sources->each[sources->count] = locate(wish, arguments->operands[i], true);
		if (sources->each[sources->count])
			sources->count++;
		else
			status = EXIT_FAILURE;
	}
	if (status)
		staging->flags |= STAGING_LACKS_SOURCE;

	/* The last of them may have been in another group. */
	if (!sources->count || site_enter(&wish->site, staging->hadafs_root, &(struct location){0}))
		status = EXIT_FAILURE;
	else
		status |= start(wish);
	while (sources->count)
		free((char *)sources->each[--sources->count]);
	free(sources->each);
	free((char *)staging->destination);
	return status;
}

static int run(const struct syntax *syntax, enum staging_kind kind, int argc, char **argv,
	       struct options *options)
{
	struct wish wish = {.command = syntax->command};
	struct arguments arguments;

	wish.staging = (struct staging){
		.kind = kind,
		.flags = kind == STAGING_DRAIN ? STAGING_DETACH : 0,
		.umask = umask(0),
		.hadafs_root = wish.hadafs_root.text,
		.global_root = wish.global_root.text,
		.excludes.each = wish.excludes,
	};
	if (!arguments_parse(syntax, argc, argv, &wish, options, &arguments))
		return arguments.status;
	if (staging_conflict(wish.staging.flags))
		return command_bad_usage(syntax->command, "%s",
					 staging_conflict(wish.staging.flags));
	if (site_open(&wish.site, options))
		return EXIT_FAILURE;
	return site_close(&wish.site, carry_out(&wish, &arguments));
}

int command_stage_in(int argc, char **argv, struct options *options)
{
	static const struct syntax syntax = {
		"hadash stage-in",
		"Usage: hadash stage-in [OPTION]... SRC... DEST\n"
		"Has the servers copy from the global file system into HADAFS.\n" STAGE_HELP,
		"nv",
		stage_options,
		2,
		ANY_NUMBER,
		take_option};

	return run(&syntax, STAGING_IN, argc, argv, options);
}

int command_stage_out(int argc, char **argv, struct options *options)
{
	static const struct syntax syntax = {
		"hadash stage-out",
		"Usage: hadash stage-out [OPTION]... SRC... DEST\n"
		"Has the servers copy from HADAFS to the global file system.\n" STAGE_HELP,
		"nv",
		stage_options,
		2,
		ANY_NUMBER,
		take_option};

	return run(&syntax, STAGING_OUT, argc, argv, options);
}

int command_drain(int argc, char **argv, struct options *options)
{
	static const struct syntax syntax = {
		"hadash drain",
		"Usage: hadash drain [OPTION]... DIR DEST\n"
		"From now on, has each file under DIR copied to its place under DEST once it is\n"
		"closed. Prints the task's id; 'hadash cancel' ends it.\n\n" FILTER_HELP,
		NULL,
		DRAIN_OPTIONS,
		2,
		2,
		take_option};

	return run(&syntax, STAGING_DRAIN, argc, argv, options);
}
