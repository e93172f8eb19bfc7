/* Well-formed requests from a fuzzer's bytes, so that a mutation rarely ends at the decoder. */
#pragma once

#include "lwfs/protocol.h"

#define DRAWN_KNOWN 8

/* What earlier replies have given, for later requests to use. */
struct drawing {
	struct wire input;
	struct file_id ids[DRAWN_KNOWN];
	uint64_t tokens[DRAWN_KNOWN];
	unsigned id_count, token_count;
};

uint8_t draw_byte(struct drawing *drawing);

/* A small number, one at an edge, or any. */
uint64_t draw_number(struct drawing *drawing);

/* False if the encoder would refuse it. */
bool draw_request(struct drawing *drawing, struct request *request);

void drawing_learn(struct drawing *drawing, const struct reply *reply);
