#include "core/verbs/message.h"

#include <errno.h>

#define TERMS_MAGIC 0x56495053 /* "SPIV" */
#define TERMS_VERSION 1

void terms_put(void *terms, unsigned window)
{
	const struct {
		uint32_t magic;
		uint16_t version, window;
	} fields = {htole32(TERMS_MAGIC), htole16(TERMS_VERSION), htole16((uint16_t)window)};

	memcpy(terms, &fields, TERMS_SIZE);
}

int terms_get(const void *terms, size_t size)
{
	struct wire wire = wire_over(terms, size);
	uint32_t magic = wire_get32(&wire);
	uint16_t version = wire_get16(&wire);
	uint16_t window = wire_get16(&wire);

	return magic == TERMS_MAGIC && version == TERMS_VERSION && window >= 2 ? window : -EPROTO;
}

void receipt_put(struct wire *wire, struct receipt receipt)
{
	wire_put16(wire, receipt.credits);
	wire_put16(wire, receipt.fetched);
}

struct receipt receipt_get(struct wire *wire)
{
	struct receipt receipt = {.credits = wire_get16(wire)};

	receipt.fetched = wire_get16(wire);
	return receipt;
}

void head_put(struct wire *wire, const struct head *head)
{
	frame_header_put(wire, &head->frame);
	wire_put32(wire, head->route);
	wire_put32(wire, head->region.length);
	wire_put64(wire, head->region.address);
	wire_put32(wire, head->region.key);
}

static int head_get(struct wire *wire, struct head *head)
{
	int error = frame_header_get(wire, &head->frame);
	uint32_t route = wire_get32(wire);

	head->region.length = wire_get32(wire);
	head->region.address = wire_get64(wire);
	head->region.key = wire_get32(wire);
	if (error)
		return error;
	if (wire->failed || route > ROUTE_PLACED || head->region.length > FRAME_BULK_MAX)
		return -EPROTO;
	head->route = route;
	if (route == ROUTE_FETCH && head->region.length != head->frame.bulk_length)
		return -EPROTO;
	return (route == ROUTE_FETCH || route == ROUTE_PLACED) && !head->frame.bulk_length ? -EPROTO
											   : 0;
}

ssize_t assembly_take_bulk(struct assembly *assembly, struct wire *content, void *buffer,
			   size_t length)
{
	if (length > assembly->bulk_left || wire_left(content) > assembly->bulk_left)
		return -EPROTO;
	length = min(length, wire_left(content));
	if (buffer && length)
		wire_get(content, buffer, length);
	else if (length)
		wire_take(content, length);
	assembly->bulk_left -= length;
	return (ssize_t)length;
}

int assembly_take_frame(struct assembly *assembly, struct wire *content)
{
	struct head *head = &assembly->head;

	if (assembly->bulk_left)
		return assembly_take_bulk(assembly, content, NULL, assembly->bulk_left) < 0
			       ? -EPROTO
			       : -EAGAIN;
	if (!wire_left(content))
		return -EAGAIN;
	if (!assembly->is_partial) {
		int error = head_get(content, head);

		if (error)
			return error;
		head->frame.body = assembly->body;
		assembly->body_filled = 0;
	}

	size_t part = min(wire_left(content), head->frame.body_length - assembly->body_filled);

	wire_get(content, assembly->body + assembly->body_filled, part);
	assembly->body_filled += part;
	assembly->is_partial = assembly->body_filled < head->frame.body_length;
	if (assembly->is_partial)
		return -EAGAIN;
	if (head->route == ROUTE_MESSAGES || head->route == ROUTE_ROOM)
		assembly->bulk_left = head->frame.bulk_length;
	return wire_left(content) > assembly->bulk_left ? -EPROTO : 0;
}
