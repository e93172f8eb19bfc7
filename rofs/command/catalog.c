/* rofs list, remove, share, url and verify. */
#include <errno.h>
#include <string.h>

#include "core/setup/output.h"
#include "core/setup/size.h"
#include "rofs/command/command.h"

static void print_table(const json_t *images)
{
	int width = (int)strlen("IMAGE");
	const json_t *image;
	size_t i;

	json_array_foreach(images, i, image)
		width = max(width, (int)(strlen(json_get_text(image, "name")) + 1 +
					 strlen(json_get_text(image, "version"))));
	print_line("%-*s  %10s  %-10s  %-11s  CREATED", width, "IMAGE", "SIZE", "OWNER",
		   "SHARED WITH");
	json_array_foreach(images, i, image)
		print_line("%-*s  %10s  %-10s  %-11s  %s%s", width,
			   path_format("%s:%s", json_get_text(image, "name"),
				       json_get_text(image, "version"))
				   .text,
			   size_label((uint64_t)json_get_number(image, "size")).text,
			   json_get_text(image, "owner"), json_get_text(image, "shared_with"),
			   json_get_text(image, "created"),
			   strcmp(json_get_text(image, "state"), "pending") ? "" : "  pending");
}

int run_list(struct call *call)
{
	AUTO_CLIENT struct client client = {0};
	json_auto_t *reply = NULL, *images = json_array();
	const json_t *record;
	struct image image;
	size_t i;
	int error = call_connect(call, home_server(&call->config), &client);

	error = error
			?: rofs_call(&client,
				     json_pack("{s:s, s:b}", "op", "list", "pending", call->all),
				     &reply, &call->problem);
	if (error)
		return error;
	json_array_foreach(json_object_get(reply, "records"), i, record) {
		if (!image_from_json(record, &image))
			return client_explain(&client, -EPROTO, &call->problem);
		json_array_append_new(images, describe_image(&image));
	}
	if (call->json)
		return print_json(json_pack("{s:O}", "images", images));
	print_table(images);
	return 0;
}

static int change(struct call *call, const char *operation, json_int_t audience, const char *verb)
{
	AUTO_CLIENT struct client client = {0};
	json_auto_t *reply = NULL;
	int error = call_connect_to_change(call, &client);

	error = error
			?: rofs_call(&client,
				     json_pack("{s:s, s:s, s:I}", "op", operation, "label",
					       label_text(&call->label).text, "audience", audience),
				     &reply, &call->problem);
	return error ?: print_outcome(call, verb, reply);
}

int run_remove(struct call *call)
{
	if (!call->label.version[0])
		return command_bad_usage("rofs remove", "name the version too, as %s:VERSION",
					 call->label.name);
	return change(call, "remove", AUDIENCE_NOBODY, "Removed");
}

int run_share(struct call *call)
{
	json_int_t audience;

	return audience_parse(call->operands[1], &audience, &call->problem)
		       ?: change(call, "share", audience, "Changed");
}

int run_url(struct call *call)
{
	struct host_label server;
	struct access access;
	int error = call_find(call, &access, &server);

	if (error)
		return error;

	/* Such a URL is handed round, and the owner's secret would outlast the sharing. */
	if (access.image.audience == AUDIENCE_EVERYONE)
		access.user[0] = '\0';

	struct target_name target = image_target_name(&access.image);
	struct path login = path_format("%s%%%s@", access.user, access.secret);
	struct path url = path_format("iscsi://%s%s/%s/0", access.user[0] ? login.text : "",
				      server.text, target.text);

	if (call->json)
		return print_json(json_pack("{s:o, s:o, s:s, s:i, s:s?, s:s?}", "url",
					    json_text(url.text), "portal", json_text(server.text),
					    "target", target.text, "lun", 0, "chap_user",
					    access.user[0] ? access.user : NULL, "chap_secret",
					    access.user[0] ? access.secret : NULL));
	print_line("%s", url.text);
	return 0;
}

static void on_checking(const json_t *news)
{
	show_progress(json_get_text(news, "progress"));
}

static json_t *verify_on(const struct call *call, size_t server, const struct identity *identity,
			 const struct image *image)
{
	AUTO_CLIENT struct client client = {.on_news = on_checking};
	struct problem problem;
	int error = client_open(&client, &call->config.rofs.service.servers.hosts[server], identity,
				&problem);

	error = error
			?: rofs_call(&client,
				     json_pack("{s:s, s:s}", "op", "verify", "id", image->id), NULL,
				     &problem);
	show_progress(NULL);
	if (!call->json)
		print_line("rofsd-%zu: %s", server, error ? problem.text : "good");
	return json_pack("{s:o, s:b, s:o*}", "name", json_sprintf("rofsd-%zu", server), "good",
			 !error, "error", error ? json_text(problem.text) : NULL);
}

int run_verify(struct call *call)
{
	size_t count = call->config.rofs.service.servers.count, good = 0;
	json_auto_t *servers = json_array();
	struct identity identity;
	struct host_label first;
	struct access access;
	int error = call_find(call, &access, &first)
			    ?: identity_of_self(&call->config, &identity, &call->problem);

	if (error)
		return error;
	struct label_text label = label_text(&access.image.label);

	for (size_t i = 0; i < count; i++) {
		json_array_append_new(servers, verify_on(call, i, &identity, &access.image));
		good += json_get_flag(json_array_get(servers, i), "good");
	}
	if (call->json && print_json(json_pack("{s:s, s:s, s:O}", "image", label.text, "digest",
					       access.image.digest, "servers", servers)))
		return EXIT_FAILURE;
	if (good < count)
		return problem_set(&call->problem, -EBADMSG,
				   "%s is damaged, missing or unchecked on %zu of %zu servers; %s",
				   label.text, count - good, count,
				   good ? "those that run will fetch it from the others"
					: "remove it and make it again");
	return 0;
}
