#include "lwfs/health.h"

#include <string.h>

struct ailment_label ailment_label(uint32_t ailments)
{
	struct ailment_label label = {0};
	char *end = label.text;

	for (unsigned i = 0; i < AILMENT_KINDS; i++)
		if (ailments >> i & 1)
			end = stpcpy(stpcpy(end, end == label.text ? "" : ", "), ailment_name(i));
	return label;
}
