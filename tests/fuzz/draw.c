#include "tests/fuzz/draw.h"

#include <sys/stat.h>

#define PICK(drawing, array) ((array)[draw_byte(drawing) % ARRAY_SIZE(array)])

uint8_t draw_byte(struct drawing *drawing)
{
	uint8_t byte;

	wire_get(&drawing->input, &byte, 1);
	return byte;
}

uint64_t draw_number(struct drawing *drawing)
{
	static const uint64_t edges[] = {4095,	     4096,	 65535,		65536,
					 IO_MAX - 1, IO_MAX,	 INT32_MAX,	UINT32_MAX,
					 1ULL << 32, 1ULL << 44, INT64_MAX - 1, INT64_MAX};
	uint8_t byte = draw_byte(drawing);

	if (byte == UINT8_MAX)
		return wire_get64(&drawing->input);
	return byte < 192 ? byte : edges[byte % ARRAY_SIZE(edges)];
}

static const char *draw_name(struct drawing *drawing)
{
	static const char *const names[] = {"a",   "b",	  "c",	   "a/a",
					    "a/b", "b/a", "a/a/a", "c/secret"};

	return PICK(drawing, names);
}

static struct file_ref draw_file(struct drawing *drawing)
{
	uint8_t byte = draw_byte(drawing);
	struct file_ref file = {.path = ""};

	if (byte & 1)
		file.id = drawing->ids[byte / 4 % DRAWN_KNOWN];
	if (byte & 3)
		file.path = byte & 2 ? draw_name(drawing) : NULL;
	return file;
}

static void draw_attr(struct drawing *drawing, struct attr *attr)
{
	static const uint32_t types[] = {S_IFDIR, S_IFREG, S_IFLNK, S_IFIFO, S_IFSOCK, 0};
	static const uint32_t modes[] = {0777, 0644, 0, 07777, 0300, 0555};

	attr->mode = PICK(drawing, types);
	attr->mode |= PICK(drawing, modes);
	attr->size = draw_number(drawing);
	attr->uid = attr->gid = (uint32_t)attr->size;
	attr->mtime.tv_sec = (time_t)attr->size;
	attr->atime.tv_sec = (time_t)-attr->size;
}

static bool is_encoded(const struct request *request)
{
	static uint8_t body[FRAME_BODY_MAX];
	struct frame frame;

	return request_encode(request, body, sizeof(body), &frame) == 0;
}

/* A large one is zeros, which would be too long to draw. */
static void draw_data(struct drawing *drawing, struct request *request)
{
	static char zeros[IO_MAX];

	request->data = zeros;
	request->data_length = 1;
	if (!is_encoded(request)) {
		request->data_length = 0;
		return;
	}
	request->data_length = (uint32_t)min(draw_number(drawing), (uint64_t)IO_MAX);
	if (request->data_length <= wire_left(&drawing->input))
		request->data = wire_take(&drawing->input, request->data_length);
}

bool draw_request(struct drawing *drawing, struct request *request)
{
	static const char *const xattrs[] = {"user.a",
					     "user.b",
					     "trusted.a",
					     "security.capability",
					     "system.posix_acl_access",
					     "system.hadafs.layout"};
	static const char *const targets[] = {"a", "b/a", "..", "../outside", "../outside/secret"};

	*request = (struct request){.op = draw_byte(drawing) % OP_LIMIT};
	if (!op_is_known(request->op))
		return false;
	request->flags = (uint32_t)draw_number(drawing);
	if (op_takes_token(request->op)) {
		request->token = PICK(drawing, drawing->tokens);
		request->other_token = PICK(drawing, drawing->tokens);
		request->offset = draw_number(drawing);
		request->other_offset = request->position = draw_number(drawing);
		request->floor = request->epoch = draw_byte(drawing);
		request->length = draw_number(drawing);
		request->lock = (struct lock){request->floor % 4, request->offset, request->length,
					      (uint32_t)request->floor / 4 % 3};
	} else {
		bool has_xattr = request->op >= OP_GETXATTR && request->op <= OP_REMOVEXATTR;

		request->file = draw_file(drawing);
		request->name = has_xattr ? PICK(drawing, xattrs) : draw_name(drawing);
		request->other_file = draw_file(drawing);
		request->other_name = draw_name(drawing);
		draw_attr(drawing, &request->attr);
		request->length = request->attr.size;
		request->target = S_ISLNK(request->attr.mode) ? PICK(drawing, targets) : NULL;
	}
	draw_data(drawing, request);
	return is_encoded(request);
}

void drawing_learn(struct drawing *drawing, const struct reply *reply)
{
	if (reply->attr.mode)
		drawing->ids[drawing->id_count++ % DRAWN_KNOWN] = reply->attr.id;
	if (reply->token)
		drawing->tokens[drawing->token_count++ % DRAWN_KNOWN] = reply->token;
}
