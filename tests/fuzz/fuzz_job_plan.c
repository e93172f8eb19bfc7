/* A script is refused with a line, or gives a plan that stays in bounds and survives being stored.
 */
#include "spillway/job/plan.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reading reading = {.symbols = {"7", "me", "/lwfs/my home", "a'b\n"}};
	AUTO_PLAN struct plan plan = {0};
	AUTO_PLAN struct plan again = {0};
	struct problem problem;

	if (plan_parse((const char *)data, size, &reading, &plan, &problem)) {
		REQUIRE(!strncmp(problem.text, "line ", 5));
		return 0;
	}
	for (const struct copying *copy = plan.copies; copy < plan.copies + plan.copy_count;
	     copy++) {
		REQUIRE(plan.capacity && copy->global[0] == '/' && copy->inner[0] != '/');
		REQUIRE(!strstr(path_format("/%s/", copy->inner).text, "/../"));
	}

	AUTO_FREE char *text = plan_format(&plan);

	REQUIRE(!plan_parse(text, strlen(text), &(struct reading){.is_verbatim = true}, &again,
			    NULL));

	AUTO_FREE char *text_again = plan_format(&again);

	REQUIRE(!strcmp(text, text_again));
	return 0;
}
