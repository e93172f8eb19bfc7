#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>

#include "core/setup/nearest.h"
#include "core/setup/output.h"
#include "core/setup/size.h"
#include "core/setup/text.h"
#include "rofs/command/command.h"

void show_progress(const char *text)
{
	static bool is_shown;
	char line[80];

	if ((!text && !is_shown) || !isatty(STDERR_FILENO))
		return;
	text_escape(line, sizeof(line), text ?: "");
	fprintf(stderr, "\r\033[K%s", line);
	is_shown = text;
}

static void on_news(const json_t *news)
{
	const char *warning = json_get_text(news, "warning");

	show_progress(json_get_text(news, "progress"));
	if (warning)
		log_warning("%s", warning);
}

size_t home_server(const struct config *config)
{
	return server_by_number(config->rofs.service.servers.count, config->cluster.node);
}

int call_connect(struct call *call, size_t first, struct client *client)
{
	struct identity identity;

	client->on_news = on_news;
	return identity_of_self(&call->config, &identity, &call->problem)
		       ?: client_open_any(client, &call->config.rofs.service.servers, first,
					  &identity, &call->problem);
}

int call_connect_to_change(struct call *call, struct client *client)
{
	size_t sum = 0;

	for (const char *at = call->label.name; *at; at++)
		sum += (unsigned char)*at;
	return call_connect(call, sum, client);
}

int call_find(struct call *call, struct access *access, struct host_label *server)
{
	AUTO_CLIENT struct client client = {0};
	json_auto_t *reply = NULL;
	int error = call_connect(call, home_server(&call->config), &client);

	error = error
			?: rofs_call(&client,
				     json_pack("{s:s, s:s}", "op", "find", "label",
					       label_text(&call->label).text),
				     &reply, &call->problem);
	if (error)
		return error;
	*server = client.server;
	snprintf(access->user, sizeof(access->user), "%s", json_get_text(reply, "user") ?: "");
	snprintf(access->secret, sizeof(access->secret), "%s",
		 json_get_text(reply, "secret") ?: "");
	if (!image_from_json(json_object_get(reply, "record"), &access->image))
		return client_explain(&client, -EPROTO, &call->problem);
	return 0;
}

int audience_parse(const char *text, json_int_t *audience, struct problem *problem)
{
	const struct group *group;
	uint64_t number;

	if (!text || !strcasecmp(text, "nobody"))
		*audience = AUDIENCE_NOBODY;
	else if (!strcasecmp(text, "everyone"))
		*audience = AUDIENCE_EVERYONE;
	else if ((group = getgrnam(text)))
		*audience = group->gr_gid;
	else if (!number_parse(text, 0, UINT32_MAX - 1, &number))
		*audience = (json_int_t)number;
	else
		return problem_set(problem, -EINVAL,
				   "there is no group \"%s\"; name one, or everyone, or nobody",
				   text_brief(text).text);
	return 0;
}

static json_t *name_or_number(const char *name, json_int_t number)
{
	return name ? json_text(name) : json_sprintf("%lld", number);
}

static json_t *describe_audience(json_int_t audience)
{
	if (audience < 0)
		return json_string(audience == AUDIENCE_NOBODY ? "nobody" : "everyone");
	const struct group *group = getgrgid((gid_t)audience);

	return name_or_number(group ? group->gr_name : NULL, audience);
}

json_t *describe_image(const struct image *image)
{
	const struct passwd *owner = getpwuid((uid_t)image->owner);
	time_t seconds = image->created / 1000000;
	json_int_t prefetched = 0;
	char created[32] = "";
	struct tm parts;

	if (gmtime_r(&seconds, &parts))
		strftime(created, sizeof(created), "%FT%TZ", &parts);
	for (size_t i = 0; i < image->extent_count; i++)
		prefetched += image->extents[i].length;
	return json_pack("{s:s, s:s, s:s, s:s, s:I, s:I, s:o, s:I, s:o, s:s, s:s, s:s, s:s}",
			 "name", image->label.name, "version", image->label.version, "state",
			 image_state_names[image->state], "type", image_type_names[image->type],
			 "size", image->size, "prefetch_bytes", prefetched, "owner",
			 name_or_number(owner ? owner->pw_name : NULL, image->owner), "uid",
			 image->owner, "shared_with", describe_audience(image->audience), "created",
			 created, "digest", image->digest, "id", image->id, "target",
			 image_target_name(image).text);
}

int print_outcome(const struct call *call, const char *verb, const json_t *reply)
{
	struct image image;

	show_progress(NULL);
	if (!image_from_json(json_object_get(reply, "record"), &image)) {
		log_error("the server's answer makes no sense; see 'rofs list'");
		return EXIT_FAILURE;
	}
	if (call->json)
		return print_json(describe_image(&image));
	json_auto_t *audience = describe_audience(image.audience);

	if (image.state == IMAGE_REMOVED)
		print_line("%s %s", verb, label_text(&image.label).text);
	else
		print_line("%s %s: %s, shared with %s", verb, label_text(&image.label).text,
			   size_label((uint64_t)image.size).text, json_string_value(audience));
	return 0;
}
