/* hadash rm. */
#include "hadash/commands.h"
#include "hadash/orders.h"
#include "hadash/output.h"

struct remover {
	struct site site;
	bool is_recursive, is_forced;
	int status;
};

static int take_option(void *context, int option, UNUSED const char *value)
{
	struct remover *remover = context;

	*(option == 'f' ? &remover->is_forced : &remover->is_recursive) = true;
	return 0;
}

static const struct syntax syntax = {
	.command = "hadash rm",
	.help = "Usage: hadash rm [-rf] PATH...\n"
		"Removes files. It never asks first.\n"
		"\n"
		"  -r, --recursive    also directories, with all that is in them\n"
		"  -f, --force        a PATH that does not exist is no error\n",
	.letters = "rRf",
	.options = (const struct option[]){{"recursive", no_argument, NULL, 'r'},
					   {"force", no_argument, NULL, 'f'},
					   COMMON_OPTIONS},
	.fewest = 1,
	.most = ANY_NUMBER,
	.take = take_option,
};

static int take_report(void *context, uint32_t kind, struct wire body)
{
	if (kind == REPORT_TROUBLE)
		((struct remover *)context)->status = trouble_print("", body);
	return 0;
}

static int remove_tree(struct remover *remover, struct place *place, const char *typed)
{
	uint8_t room[2 * PATH_MAX + 8];
	struct wire given = wire_over(room, sizeof(room));

	wire_put_string(&given, place->name);
	wire_put_string(&given, typed);
	return order_stream(&place->fs->bridge, ORDER_ERASE, written(&given), take_report, remover);
}

static int remove_one(struct remover *remover, const char *typed)
{
	struct location location;
	struct place place;
	struct attr attr;

	if (site_enter(&remover->site, typed, &location) ||
	    site_check_mounts(&remover->site, typed, &location, false, REACH_REMOVAL))
		return EXIT_FAILURE;
	if (location.ends_in_link) {
		log_error(
			"%s is a link outside HADAFS; remove it with rm, or name what it leads to",
			typed);
		return EXIT_FAILURE;
	}

	int error = place_find(&place, remover->site.fs, location.path.text)
			    ?: place_resolve(&place, false);

	if (!error && !place.is_entry) {
		log_error("%s: the root, \".\" and \"..\" can't be removed; name what is in it",
			  typed);
		return EXIT_FAILURE;
	}

	/* A slash after a link must not lead to the removal of a tree. */
	bool wants_directory = !error && place.wants_directory;

	place.wants_directory = false;
	error = error ?: place_look_up(&place, false, 0, &attr);
	if (!error && S_ISDIR(attr.mode))
		error = remover->is_recursive ? remove_tree(remover, &place, typed) : -EISDIR;
	else if (!error)
		error = wants_directory ? -ENOTDIR
					: place_ask(&place, &(struct request){.op = OP_UNLINK},
						    &(struct reply){0});
	return !error || (error == -ENOENT && remover->is_forced) ? 0 : complain(typed, error);
}

int command_rm(int argc, char **argv, struct options *options)
{
	struct remover remover = {0};
	struct arguments arguments;

	if (!arguments_parse(&syntax, argc, argv, &remover, options, &arguments))
		return arguments.status;
	if (site_open(&remover.site, options))
		return EXIT_FAILURE;
	for (char **typed = arguments.operands; *typed; typed++)
		if (remove_one(&remover, *typed))
			remover.status = EXIT_FAILURE;
	return site_close(&remover.site, remover.status);
}
