/* The few counts of a meter that live views show. */
#pragma once

#include "lwfs/record/meter.h"

/* The order is part of the protocol. */
enum flow_field {
	FLOW_READ_BYTES,
	FLOW_WRITE_BYTES,
	FLOW_READS,
	FLOW_WRITES,
	FLOW_METADATA_OPS,
	FLOW_TIMED, /* the requests whose times follow */
	FLOW_WAIT_NS,
	FLOW_SERVICE_NS,
	FLOW_FIELDS
};

struct flow {
	uint64_t of[FLOW_FIELDS];
};

static inline void flow_add(struct flow *flow, const struct flow *other)
{
	for (unsigned i = 0; i < FLOW_FIELDS; i++)
		flow->of[i] += other->of[i];
}

static inline struct flow flow_of(const struct meter *meter)
{
	struct flow flow = {{meter->bytes[READING], meter->bytes[WRITING],
			     meter->requests[KIND_READ], meter->requests[KIND_WRITE],
			     meter_metadata_ops(meter)}};

	for (unsigned i = 0; i < CLASSES; i++) {
		flow.of[FLOW_TIMED] += times_count(&meter->service[i]);
		flow.of[FLOW_WAIT_NS] += meter->wait[i].total_ns;
		flow.of[FLOW_SERVICE_NS] += meter->service[i].total_ns;
	}
	return flow;
}

/* How busy it is, with a metadata operation counted as 64 KiB. */
static inline uint64_t flow_weight(const struct flow *flow)
{
	return flow->of[FLOW_READ_BYTES] + flow->of[FLOW_WRITE_BYTES] +
	       flow->of[FLOW_METADATA_OPS] * 64 * KIB;
}
