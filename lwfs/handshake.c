#include "lwfs/handshake.h"

#include <errno.h>

void hello_put(struct wire *wire, const struct hello *hello)
{
	wire_put32(wire, PROTOCOL_MAGIC);
	wire_put32(wire, hello->version);
	wire_put64(wire, hello->features);
	wire_put(wire, hello->boot_id, sizeof(hello->boot_id));
	wire_put(wire, hello->challenge, sizeof(hello->challenge));
}

int hello_get(const struct frame *frame, struct hello *hello)
{
	struct wire wire = wire_over(frame->body, frame->body_length);
	uint32_t magic = wire_get32(&wire);

	hello->version = wire_get32(&wire);
	if (frame->type != OP_HELLO || magic != PROTOCOL_MAGIC || wire.failed)
		return -EPROTO;
	if (hello->version != PROTOCOL_VERSION)
		return -EPROTONOSUPPORT;
	hello->features = wire_get64(&wire);
	wire_get(&wire, hello->boot_id, sizeof(hello->boot_id));
	wire_get(&wire, hello->challenge, sizeof(hello->challenge));
	return wire_finished(&wire) ? 0 : -EPROTO;
}

void login_put(struct wire *wire, const struct login *login)
{
	wire_put(wire, &login->session, sizeof(login->session));
	wire_put32(wire, login->channel);
	wire_put(wire, login->nonce, sizeof(login->nonce));
	wire_put_string(wire, login->job);
	wire_put_string(wire, login->export);
	wire_put32(wire, login->claim_size);
	wire_put(wire, login->claim, login->claim_size);
}

int login_get(struct wire *wire, struct login *login)
{
	wire_get(wire, &login->session, sizeof(login->session));
	login->channel = wire_get32(wire);
	wire_get(wire, login->nonce, sizeof(login->nonce));
	login->job = wire_get_string(wire);
	login->export = wire_get_string(wire);
	login->claim_size = wire_get32(wire);
	login->claim = wire_take(wire, login->claim_size);
	if (wire->failed || login->channel >= SESSION_CHANNELS_MAX || !login->export ||
	    !login->job || strlen(login->job) >= JOB_NAME_SIZE)
		return -EPROTO;
	return 0;
}

void status_put(struct wire *wire, const struct server_status *status)
{
	wire_put64(wire, status->requests);
	wire_put64(wire, status->read_bytes);
	wire_put64(wire, status->write_bytes);
	wire_put64(wire, status->connections);
	wire_put64(wire, status->sessions);
	wire_put64(wire, status->open_files);
	wire_put64(wire, status->delayed);
	wire_put64(wire, status->ailments);
}

int status_get(struct wire *wire, struct server_status *status)
{
	status->requests = wire_get64(wire);
	status->read_bytes = wire_get64(wire);
	status->write_bytes = wire_get64(wire);
	status->connections = wire_get64(wire);
	status->sessions = wire_get64(wire);
	status->open_files = wire_get64(wire);
	status->delayed = wire_get64(wire);
	status->ailments = wire_get64(wire);
	return wire->failed ? -EPROTO : 0;
}
