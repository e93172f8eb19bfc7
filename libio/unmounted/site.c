#include "libio/unmounted/site.h"

const char *site_name(const struct site *site)
{
	const char *name = site->path + strlen(site->base.path);

	return name + strspn(name, "/");
}

int site_ask(struct site *site, struct request *request, struct reply *reply)
{
	request->file = site_base(site);
	request->name = site_name(site);
	return visit_ask(site->visit, site->base.volume, request, reply);
}

int site_ask_file(struct site *site, const struct attr *found, struct request *request,
		  struct reply *reply)
{
	request->file = (struct file_ref){found->id, site->path};

	int error = visit_ask(site->visit, site->base.volume, request, reply);

	return error == -ESTALE && *site_name(site) ? RACED : error;
}

int site_describe(struct site *site, uint32_t flags, struct attr *attr)
{
	struct request request = {.op = OP_GETATTR};
	struct reply reply = {0};

	if (*site_name(site))
		request = (struct request){.op = OP_LOOKUP, .flags = flags};

	int error = site_ask(site, &request, &reply);

	*attr = reply.attr;
	return error;
}

int site_look_up(struct site *site, uint32_t flags, struct attr *attr)
{
	int error = site_describe(site, flags, attr);

	if (error)
		return error;
	if (S_ISLNK(attr->mode) && site->follows && *site_name(site))
		return site->is_careful ? RACED : -ELOOP;
	return site->wants_directory && !S_ISDIR(attr->mode) ? -ENOTDIR : 0;
}

int site_check_base(struct site *site)
{
	struct reply reply = {0};
	struct request request = {.op = OP_LOOKUP, .file.path = "", .name = site->base.path};

	if (!*site->base.path)
		return 0;

	int error = visit_ask(site->visit, site->base.volume, &request, &reply);

	if (error && error != -ENOENT && error != -ENOTDIR && error != -ELOOP)
		return error;
	return error || !file_id_equal(reply.attr.id, site->base.id) ? -ESTALE : 0;
}
