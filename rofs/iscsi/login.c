/* The login phase (RFC 7143, section 6.3): security, then the terms, then the full features. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "core/clock.h"
#include "core/random.h"
#include "rofs/iscsi/chap.h"
#include "rofs/iscsi/session.h"

#define LOGIN_PATIENCE (10 * NS_PER_SECOND)
#define LOGIN_TRANSIT 0x80

enum stage {
	STAGE_SECURITY = 0,
	STAGE_TERMS = 1,
	STAGE_FULL = 3
};

struct login {
	enum stage stage;
	enum {
		CHAP_UNUSED,
		CHAP_CHOSEN,
		CHAP_CHALLENGED,
		CHAP_PASSED
	} progress;
	bool is_introduced;
	bool needs_chap;
	struct chap chap;
};

static bool copy_name(char name[ISCSI_NAME_SIZE], const char *text)
{
	return text && *text && snprintf(name, ISCSI_NAME_SIZE, "%s", text) < ISCSI_NAME_SIZE;
}

static enum login_status introduce(struct session *session, struct login *login)
{
	const char *type = keys_find(&session->asked, "SessionType") ?: "Normal";
	struct visitor *visitor = &session->visitor;
	bool is_normal = !strcmp(type, "Normal");

	login->is_introduced = true;
	if (!is_normal && strcmp(type, "Discovery") != 0)
		return LOGIN_BAD_SESSION_TYPE;
	if (!copy_name(visitor->initiator, keys_find(&session->asked, "InitiatorName")) ||
	    (is_normal && !copy_name(visitor->target, keys_find(&session->asked, "TargetName"))))
		return LOGIN_INCOMPLETE;
	if (is_normal)
		keys_add(&session->answers, "TargetPortalGroupTag=%d", PORTAL_GROUP);
	return session->portal->admit(session->portal, visitor, &login->needs_chap);
}

/* Discovery takes CHAP where it can, since a user is shown more. */
static enum login_status choose_method(struct session *session, struct login *login,
				       const char *methods)
{
	bool may_skip = !login->needs_chap && list_has(methods, "None");

	if (list_has(methods, "CHAP") && (!may_skip || !session->visitor.target[0]))
		login->progress = CHAP_CHOSEN;
	else if (!may_skip)
		return LOGIN_NOT_AUTHENTICATED;
	keys_add(&session->answers, "AuthMethod=%s", login->progress ? "CHAP" : "None");
	return LOGIN_SUCCESS;
}

/* An initiator that challenges the target in turn is refused: a target has no secret of its own. */
static bool passes_chap(struct session *session, const struct login *login)
{
	const char *user = keys_find(&session->asked, "CHAP_N");
	const char *response = keys_find(&session->asked, "CHAP_R");
	char secret[ISCSI_SECRET_SIZE];

	return user && response && !keys_find(&session->asked, "CHAP_C") &&
	       session->portal->secret(session->portal, user, secret) &&
	       chap_verify(&login->chap, secret, response) &&
	       copy_name(session->visitor.user, user);
}

static enum login_status authenticate(struct session *session, struct login *login)
{
	const char *methods = keys_find(&session->asked, "AuthMethod");
	const char *algorithms = keys_find(&session->asked, "CHAP_A");

	switch (login->progress) {
	case CHAP_UNUSED:
		return methods ? choose_method(session, login, methods) : LOGIN_SUCCESS;
	case CHAP_CHOSEN:
		login->progress = CHAP_CHALLENGED;
		return algorithms && chap_challenge(&login->chap, algorithms, &session->answers)
			       ? LOGIN_SUCCESS
			       : LOGIN_NOT_AUTHENTICATED;
	case CHAP_CHALLENGED:
		login->progress = CHAP_PASSED;
		return passes_chap(session, login) ? LOGIN_SUCCESS : LOGIN_NOT_AUTHENTICATED;
	default:
		return LOGIN_SUCCESS;
	}
}

static enum login_status answer_text(struct session *session, struct login *login)
{
	enum login_status status = LOGIN_SUCCESS;

	if (!keys_are_sound(&session->asked))
		return LOGIN_MISTAKE;
	if (!login->is_introduced)
		status = introduce(session, login);
	if (!status && login->stage == STAGE_SECURITY)
		status = authenticate(session, login);
	for (const char *pair = NULL; !status && (pair = keys_next(&session->asked, pair));)
		terms_negotiate(&session->terms, pair, &session->answers);
	keys_clear(&session->asked);
	return session->answers.failed ? LOGIN_UNAVAILABLE : status;
}

static enum login_status vet(const struct pdu *request, const struct login *login)
{
	uint8_t flags = request->header[AT_FLAGS];
	unsigned stage = flags >> 2 & 3, next = flags & 3;

	if (request->header[3]) /* the lowest version that it speaks */
		return LOGIN_BAD_VERSION;
	if (get_big(request->header + AT_TSIH, 2))
		return LOGIN_NO_SUCH_SESSION;
	if (stage != login->stage || stage > STAGE_TERMS)
		return LOGIN_MISTAKE;
	if (flags & LOGIN_TRANSIT && (flags & PDU_CONTINUE || next <= stage || next == 2))
		return LOGIN_MISTAKE;
	return LOGIN_SUCCESS;
}

static enum login_status enter(struct session *session, struct login *login, enum stage next)
{
	enum login_status status = LOGIN_SUCCESS;

	if (login->needs_chap && login->progress != CHAP_PASSED)
		return LOGIN_NOT_AUTHENTICATED;
	if (next == STAGE_FULL && session->visitor.target[0]) {
		status = session->portal->open(session->portal, &session->visitor, &session->unit);
		session->is_open = !status;
	}
	login->stage = next;
	return status;
}

static enum login_status step(struct session *session, struct login *login,
			      const struct pdu *request, struct pdu *response)
{
	uint8_t flags = request->header[AT_FLAGS];
	enum login_status status = vet(request, login);
	bool is_answering = session->answered < session->answers.length;

	if (status)
		return status;
	response->header[AT_FLAGS] = (uint8_t)(login->stage << 2);
	if (is_answering ? request->length > 0 : keys_append(&session->asked, request) < 0)
		return LOGIN_MISTAKE;
	if (flags & PDU_CONTINUE)
		return LOGIN_SUCCESS;
	if (!is_answering) {
		keys_clear(&session->answers);
		session->answered = 0;
		status = answer_text(session, login);
	}
	if (status || session_take_answers(session, response, PDU_DATA_MAX))
		return status;
	if (!(flags & LOGIN_TRANSIT) || login->progress == CHAP_CHOSEN ||
	    login->progress == CHAP_CHALLENGED)
		return LOGIN_SUCCESS;
	response->header[AT_FLAGS] = flags;
	return enter(session, login, flags & 3);
}

static int receive_login(struct session *session, struct pdu *request, struct pdu *response)
{
	int error = pdu_receive(&session->stream, request);

	if (error || pdu_opcode(request) != PDU_LOGIN)
		return error ?: -EPROTO;
	*response = pdu_response(request, PDU_LOGIN_RESPONSE);
	response->header[AT_FLAGS] = 0;
	memcpy(response->header + AT_ISID, request->header + AT_ISID, AT_TSIH - AT_ISID);
	session->exp_cmd_sn = session->warmed_sn = pdu_word(request, AT_CMD_SN);
	return 0;
}

int session_login(struct session *session)
{
	struct login login = {0};
	struct pdu request, response;

	session->stream.deadline = clock_now() + LOGIN_PATIENCE;
	for (bool is_first = true; login.stage != STAGE_FULL; is_first = false) {
		int error = receive_login(session, &request, &response);

		if (error)
			return error;
		if (is_first)
			login.stage = request.header[AT_FLAGS] >> 2 & 3;
		enum login_status status = step(session, &login, &request, &response);

		if (status)
			response.length = response.header[AT_FLAGS] = 0;
		else if (login.stage == STAGE_FULL)
			put_big(response.header + AT_TSIH, 2, random_id() % UINT16_MAX + 1);
		put_big(response.header + AT_LOGIN_STATUS, 2, status);
		error = session_respond(session, &response);
		if (error || status)
			return error ?: -EACCES;
	}
	session->stream.deadline = 0;
	session->stream.header_digest = session->terms.header_digest;
	session->stream.data_digest = session->terms.data_digest;
	return 0;
}

int target_redirect(int socket, const char *address)
{
	struct session session = {.stream = {socket, .deadline = clock_now() + NS_PER_SECOND}};
	struct pdu request, response;
	int error = receive_login(&session, &request, &response);

	if (error)
		return error;
	if (address)
		keys_add(&session.answers, "TargetAddress=%s,%d", address, PORTAL_GROUP);
	session_take_answers(&session, &response, PDU_DATA_MAX);
	put_big(response.header + AT_LOGIN_STATUS, 2, address ? LOGIN_MOVED : LOGIN_UNAVAILABLE);
	error = session_respond(&session, &response);
	keys_clear(&session.answers);
	return error;
}
