/* A request that is taken names nothing above its directory, and has one spelling. */
#include "lwfs/protocol.h"
#include "tests/fuzz/frame.h"
#include "tests/fuzz/fuzz.h"

static bool stays_below(const char *path)
{
	char framed[PATH_MAX + 2];

	if (!path || !path[0])
		return true;
	return snprintf(framed, sizeof(framed), "/%s/", path) < (int)sizeof(framed) &&
	       !strstr(framed, "/../") && !strstr(framed, "//");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint8_t body[FRAME_BODY_MAX];
	struct request request;
	struct frame frame;

	if (!frame_of_input(data, size, &frame) || request_decode(&frame, &request))
		return 0;

	bool names_xattr = request.op >= OP_GETXATTR && request.op <= OP_REMOVEXATTR;

	REQUIRE(stays_below(request.file.path) && stays_below(request.other_file.path));
	REQUIRE((names_xattr || stays_below(request.name)) && stays_below(request.other_name));
	REQUIRE(!op_returns_data(request.op) || request.length <= IO_MAX);
	REQUIRE(request.lock.type <= LOCK_TYPE_EXCLUSIVE);

	struct frame again;

	REQUIRE(request_encode(&request, body, sizeof(body), &again) == 0);
	REQUIRE(again.body_length == frame.body_length && again.bulk_length == frame.bulk_length);
	REQUIRE(memcmp(body, frame.body, frame.body_length) == 0);
	return 0;
}
