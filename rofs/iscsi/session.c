/* The full feature phase: the order of requests, and all of them but SCSI's. */
#include "rofs/iscsi/session.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

#include "core/setup/hostlist.h"

#define COMMAND_WINDOW 256
#define TEXT_TAG 1 /* stands for the one text exchange that can be under way */
#define LOGGED_OUT 1

enum reject_reason {
	REJECT_PROTOCOL_ERROR = 0x04,
	REJECT_UNSUPPORTED = 0x05
};

void session_number(struct session *session, struct pdu *response, bool is_status)
{
	if (is_status)
		pdu_set_word(response, AT_STAT_SN, session->stat_sn++);
	pdu_set_word(response, AT_EXP_CMD_SN, session->exp_cmd_sn);
	pdu_set_word(response, AT_MAX_CMD_SN, session->exp_cmd_sn + COMMAND_WINDOW - 1);
}

int session_respond(struct session *session, struct pdu *response)
{
	session_number(session, response, true);
	return pdu_send(&session->stream, response);
}

bool session_take_answers(struct session *session, struct pdu *response, size_t most)
{
	size_t left = session->answers.length - session->answered;

	response->length = min(left, most);
	response->data = left ? (uint8_t *)session->answers.text + session->answered : NULL;
	session->answered += response->length;
	if (left > most)
		response->header[AT_FLAGS] |= PDU_CONTINUE;
	return left > most;
}

static int reject(struct session *session, const struct pdu *request, enum reject_reason reason)
{
	struct pdu response = {{PDU_REJECT, PDU_FINAL, reason}, request->header, PDU_HEADER_SIZE};

	pdu_set_word(&response, AT_TASK_TAG, PDU_NO_TAG);
	return session_respond(session, &response);
}

static int on_nop(struct session *session, const struct pdu *request)
{
	struct pdu response = pdu_response(request, PDU_NOP_IN);

	if (pdu_word(request, AT_TASK_TAG) == PDU_NO_TAG)
		return 0;
	memcpy(response.header + AT_LUN, request->header + AT_LUN, 8);
	pdu_set_word(&response, AT_TRANSFER_TAG, PDU_NO_TAG);
	response.data = request->data;
	response.length = min(request->length, session->terms.segment);
	return session_respond(session, &response);
}

/* Every earlier command has been answered, so there is never a task to abort. */
static int on_task(struct session *session, const struct pdu *request)
{
	enum {
		ABORT = 1,
		ABORT_SET,
		CLEAR_SET = 4,
		RESET_UNIT,
		RESET_TARGET,
		REASSIGN = 8
	};
	enum {
		COMPLETE,
		NO_TASK,
		NO_UNIT,
		NO_REASSIGNMENT = 4,
		UNSUPPORTED
	} answer = UNSUPPORTED;
	struct pdu response = pdu_response(request, PDU_TASK_RESPONSE);
	unsigned function = request->header[AT_FLAGS] & 0x7f;

	if (function == ABORT)
		answer = NO_TASK;
	else if (function == ABORT_SET || function == CLEAR_SET || function == RESET_UNIT)
		answer = get_big(request->header + AT_LUN, 8) ? NO_UNIT : COMPLETE;
	else if (function == RESET_TARGET)
		answer = COMPLETE;
	else if (function == REASSIGN)
		answer = NO_REASSIGNMENT;
	response.header[AT_RESPONSE] = answer;
	return session_respond(session, &response);
}

/* Where the initiator has reached us. */
static struct host own_host(int socket)
{
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	struct host host = {0};
	char port[8];

	if (!getsockname(socket, (struct sockaddr *)&address, &size) &&
	    !getnameinfo((struct sockaddr *)&address, size, host.name, sizeof(host.name), port,
			 sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV))
		host.port = (uint16_t)strtoul(port, NULL, 10);
	return host;
}

static void send_targets(struct session *session, const char *which)
{
	struct host host = own_host(session->stream.fd);
	const char *wanted = *which ? which : session->visitor.target;
	struct keys names = {0};

	session->portal->list(session->portal, &session->visitor, &names);
	for (const char *pair = NULL; (pair = keys_next(&names, pair));) {
		if (strcmp(which, "All") != 0 &&
		    strcasecmp(pair_value(pair, "TargetName"), wanted) != 0)
			continue;
		keys_add(&session->answers, "%s", pair);
		keys_add(&session->answers, "TargetAddress=%s,%d", host_label(&host).text,
			 PORTAL_GROUP);
	}
	session->answers.failed |= names.failed;
	keys_clear(&names);
}

/* Of the terms, only the size of a segment may change after the login. */
static void answer_text(struct session *session)
{
	for (const char *pair = NULL, *which; (pair = keys_next(&session->asked, pair));) {
		if ((which = pair_value(pair, "SendTargets"))) {
			send_targets(session, which);
			break;
		}
		if (pair_value(pair, "MaxRecvDataSegmentLength"))
			terms_negotiate(&session->terms, pair, &session->answers);
		else
			keys_add(&session->answers, "%.*s=NotUnderstood", (int)strcspn(pair, "="),
				 pair);
	}
	keys_clear(&session->asked);
}

static int on_text(struct session *session, const struct pdu *request)
{
	struct pdu response = pdu_response(request, PDU_TEXT_RESPONSE);
	uint8_t flags = request->header[AT_FLAGS];
	bool is_new = pdu_word(request, AT_TRANSFER_TAG) == PDU_NO_TAG;

	if (is_new)
		keys_clear(&session->asked);
	if (is_new || request->length) {
		keys_clear(&session->answers);
		session->answered = 0;
	}
	if (keys_append(&session->asked, request) ||
	    (!(flags & PDU_CONTINUE) && !keys_are_sound(&session->asked))) {
		keys_clear(&session->asked);
		return reject(session, request, REJECT_PROTOCOL_ERROR);
	}
	if (!(flags & PDU_CONTINUE))
		answer_text(session);
	if (session->answers.failed)
		return -ENOMEM;
	bool goes_on = session_take_answers(session, &response, session->terms.segment) ||
		       !(flags & PDU_FINAL);

	if (goes_on)
		response.header[AT_FLAGS] &= ~PDU_FINAL;
	pdu_set_word(&response, AT_TRANSFER_TAG, goes_on ? TEXT_TAG : PDU_NO_TAG);
	return session_respond(session, &response);
}

static void close_unit(struct session *session)
{
	if (session->is_open)
		session->portal->close(session->portal, &session->unit);
	session->is_open = false;
}

/* The unit is closed first, so that an initiator that has its answer no longer counts as a user. */
static int on_logout(struct session *session, const struct pdu *request)
{
	struct pdu response = pdu_response(request, PDU_LOGOUT_RESPONSE);
	bool for_recovery = (request->header[AT_FLAGS] & 0x7f) == 2;

	if (for_recovery)
		response.header[AT_RESPONSE] = 2; /* not supported */
	else
		close_unit(session);
	return session_respond(session, &response) ?: for_recovery ? 0 : LOGGED_OUT;
}

/* A request whose number lies outside the window is dropped without a word. */
static bool is_in_order(struct session *session, const struct pdu *request)
{
	uint32_t number = pdu_word(request, AT_CMD_SN);

	if (request->header[0] & PDU_IMMEDIATE)
		return true;
	if (number - session->exp_cmd_sn >= COMMAND_WINDOW)
		return false;
	session->exp_cmd_sn = number + 1;
	return true;
}

static int dispatch(struct session *session, const struct pdu *request)
{
	enum pdu_opcode opcode = pdu_opcode(request);

	if (opcode == PDU_DATA_OUT)
		return 0; /* the rest of a write that has been refused */
	if (opcode > PDU_LOGOUT)
		return reject(session, request, REJECT_UNSUPPORTED);
	if (!is_in_order(session, request))
		return 0;
	if (opcode == PDU_NOP_OUT)
		return on_nop(session, request);
	if (opcode == PDU_TEXT)
		return on_text(session, request);
	if (opcode == PDU_LOGOUT)
		return on_logout(session, request);
	if (opcode == PDU_LOGIN || !session->is_open)
		return reject(session, request, REJECT_PROTOCOL_ERROR);
	return opcode == PDU_TASK ? on_task(session, request)
				  : session_run_command(session, request);
}

int target_serve(struct portal *portal, int socket)
{
	struct session session = {.portal = portal, .terms = TERMS_DEFAULT, .stream.fd = socket};
	struct pdu request;
	int result = session_login(&session);

	while (!result)
		result = pdu_receive(&session.stream, &request) ?: dispatch(&session, &request);
	close_unit(&session);
	keys_clear(&session.asked);
	keys_clear(&session.answers);
	return min(result, 0);
}
