"""What a key says about its value, for values of every type."""

import json
import re

import pytest

from sealspan_processors.redact import RedactionRules, Redactor
from sealspan_processors.redact.detectors import personal
from sealspan_processors.redact.scrubber import MAX_TEXT_LENGTH
from tests.support.redaction import redactor, stored_attributes

SECRET, HEADER, SQL = "[REDACTED:secret]", "[REDACTED:header]", "[REDACTED:sql]"
PROMPT = re.compile(r"\[REDACTED:prompt:[0-9a-f]{16}:(\d+)\]")


def words(text):
    return text.split()


def stored(key, value):
    return stored_attributes({key: value})[key]


@pytest.mark.parametrize(
    "key",
    words("""
        password db.password PGPASSWORD userPassword user-passwd DB_PASS smtp.pwd passphrase password_confirmation
        secret client_secret clientSecret CLIENTSECRET secret.current aws.secret_access_key secretAccessKey secretkey
        token accesstoken access-token auth.token X-Auth-Token refreshToken id_token TEST_TOKEN token.value csrf_token
        api_key apiKey APIKEY x-api-key api.key openai_api_key private_key privateKey signing_key encryption.key
        license_key authorization Proxy-Authorization auth credential credentials creds cookie set-cookie
        http.cookies.theme jwt bearer pin otp card.cvv ssn card_number recovery_codes code_verifier SAMLResponse
        seed_phrase actor.token action.password process.environment_variable.GITHUB_TOKEN
        mcp.request.argument.password passwordhash api_key_2
    """),
)
def test_a_sensitive_key_masks_its_value(key):
    assert stored(key, "marmalade") == SECRET


@pytest.mark.parametrize(
    "key",
    words("""
        gen_ai.usage.input_tokens llm.token_count.total max_tokens tokenizer.name token_type token.expires_at author
        secret_name secret.arn password_policy api_key_id key.id credential_ref action.credential_ref auth.method
        keyspace action.idempotency_key cache.key routing_key messaging.kafka.message.key feature_flag.key public_key
        session.id mcp.session.id action.host_key_fingerprint fastmcp.component.key gen_ai.prompt.name compass bypass
        spinner http.request.header.content_type http.request.header.idempotency-key rpc.request.metadata.user-agent
        job.completion llm.input_messages.0.message.role gen_ai.completion.0.finish_reason gen_ai.tool.name
        tool.arguments.prompt
    """),
)
def test_a_key_that_only_resembles_one_keeps_its_value(key):
    assert stored(key, "harbour-48213-west") == "harbour-48213-west"


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("password", 73019284, SECRET),
        ("password", 7.5, SECRET),
        ("password", b"\xff\x00", SECRET),
        ("password", ["a", 2, {"b": "c"}], [SECRET, SECRET, SECRET]),
        ("secrets", {"db": "a"}, SECRET),
        ("has_password", True, True),
        ("password", "", ""),
        ("password", "{secret}", "{secret}"),
        ("password", "REDACTED", "REDACTED"),
        ("key", "Zk3jH8sLq0Pw7XnB", SECRET),
        ("key", "region", "region"),
        ("tokens", 48151, 48151),
        ("amount", 4111111111111111, "[REDACTED:card]"),
        ("amount", 4111111111111111.0, "[REDACTED:card]"),
        ("amounts", [1, 4111111111111111], [1, "[REDACTED:card]"]),
        ("upstream.parent_span_id", "4532018773409124", "4532018773409124"),
        ("body", b"user=ana&password=hunter2", f"user=ana&password={SECRET}"),
        ("body", b"\x00\x01\xff", {"$bytes": "AAH/"}),
        ("argv", ["tool", "--token", "a b", "--env", "prod"], ["tool", "--token", SECRET, "--env", "prod"]),
        ("argv", ["tool", "--pin", 4821, 7], ["tool", "--pin", SECRET, 7]),
        ("argv", ["tool", "--password", "--verbose"], ["tool", "--password", "--verbose"]),
        ("argv", ["mysql", "-pa b", "shop"], ["mysql", f"-p{SECRET}", "shop"]),
        (
            "argv",
            ["curl", "-u", "bot:pw", "-H", "X-Api-Key: k-1"],
            ["curl", "-u", f"bot:{SECRET}", "-H", f"X-Api-Key: {SECRET}"],
        ),
        ("argv", ["ssh", "-p", "22", "ops@web1.example"], ["ssh", "-p", "22", "ops@web1.example"]),
        ("pairs", [["X-Auth-Token", "abc-123"], ["Accept", "json"]], [["X-Auth-Token", SECRET], ["Accept", "json"]]),
        ("columns", ["password", "email"], ["password", "email"]),
        ("action.header_names", ["authorization", "amz-date2"], ["authorization", "amz-date2"]),
        ("env", {"name": "DB_PASSWORD", "value": "a"}, {"name": "DB_PASSWORD", "value": SECRET}),
        ("env", {"name": "REGION", "value": "a"}, {"name": "REGION", "value": "a"}),
        ("arguments", {"prompt": "a red door"}, {"prompt": "a red door"}),
        ("http.request.header.x-tenant", ["acme"], [HEADER]),
        ("rpc.grpc.request.metadata.x-user", ["ana"], [HEADER]),
        ("messaging.header.x_origin", "ana", HEADER),
        ("http.response.header.location", ["/next/48213?a=b"], ["/next/[REDACTED:path]?a=[REDACTED:query]"]),
        ("http.request.headers", {"X-Tenant": "acme", "Accept": "json"}, {"X-Tenant": HEADER, "Accept": "json"}),
        (
            "http.request.headers",
            '{"X-Tenant": "acme", "Accept": "json"}',
            f'{{"X-Tenant": "{HEADER}", "Accept": "json"}}',
        ),
        ("http.response.headers", "X-Tenant: acme\r\nAccept: json", f"X-Tenant: {HEADER}\r\nAccept: json"),
        ("url.path", "/v1/users/48213/keys", "/v1/users/[REDACTED:path]/keys"),
        ("url.query", "?page=2&flag", "?page=[REDACTED:query]&flag"),
        ("url.full", "https://a.example/s?q=two words", "https://a.example/s?q=[REDACTED:query]"),
        ("http.target", "/a?b=c", "/a?b=[REDACTED:query]"),
        ("http.request.query.grant", "abc", "[REDACTED:query]"),
        ("mcp.resource.uri", "file:///var/log/48213.log", "file:///var/log/48213.log"),
        ("baggage", "tenant=acme-corp,sampled=true", "tenant=[REDACTED:baggage],sampled=true"),
        ("actor.identity", "oidc:ops@corp.example", "oidc:ops@corp.example"),
        ("approval.approver", "release-approver@corp.example", "release-approver@corp.example"),
        ("approval.approver", "token=abc123", f"token={SECRET}"),
        ("action.credential_ref", "secret:prod-db", "secret:prod-db"),
        ("action.credential_ref", "https://u:p@vault.example/48213", "https://[REDACTED:userinfo]@vault.example/48213"),
        ("upstream.url", "https://a.example/?a=b", "https://a.example/?a=[REDACTED:query]"),
        ("action.host", "deploy:tangerine@db.example.com", "deploy:[REDACTED:login]@db.example.com"),
        ("approval.host", "deploy:tangerine@db.example.com", "deploy:[REDACTED:login]@db.example.com"),
        ("action.host", "deploy@db.example.com", "deploy@db.example.com"),
        ("enduser.id", "ana@corp.example", "[REDACTED:email]"),
        ("db.query.parameter.0", "ana", SQL),
        ("db.postgresql.values", ["ana", 7], [SQL, SQL]),
    ],
)
def test_value(key, value, expected):
    assert stored(key, value) == expected


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT a FROM t WHERE b = '«it''s»' AND c = «42» AND d = $1 LIMIT 10",
        "SELECT a FROM t WHERE b = '«x\\'y»'",
        "SELECT a FROM t1 WHERE b = N'«x»' AND c like'«y»' -- don't\nAND d = '«z»'",
        'SELECT "a" FROM "t" WHERE "b" = "«x»" AND c IN ("«y»", "«z»")',
        "SELECT $$«x»$$, $tag$«y $$ z»$tag$, «0xDEADBEEF», «-12.5»",
        "INSERT INTO t (a, b) VALUES ('«cut sho»",
        "INSERT INTO t VALUES (?, ?, :name, @p12, %s, $12)",
        "SET search_path TO app",
        "SET app.tenant = '«x»'",
        "SET session:48213 «some value EX 60»",
        "set greeting «two\nlines»",
        "AUTH «default hunter»",
        "SET a ?\nGET b",
        "GET reset:«Zk3jH8sLq0Pw7XnBt5Ry»",
        '{"find": "users", "filter": {"name": "«ana»", "tags": ["«a»", "«b»"]}, "$db": "app"}',
        "db.users.find({name: '«ana»'})",
        'MATCH (n {name: "«ana»"}) RETURN n',
    ],
)
def test_literals_go_from_a_statement(statement):
    sent = statement.replace("«", "").replace("»", "")
    assert stored("db.query.text", sent) == re.sub("«[^»]*»", SQL, statement)


def test_a_literal_goes_whether_or_not_a_backslash_escapes():
    assert "walnut" not in stored("db.statement", r"INSERT INTO t VALUES ('C:\', 'walnut')")


@pytest.mark.parametrize(
    "key",
    words("""
        gen_ai.input.messages gen_ai.output.messages gen_ai.system_instructions gen_ai.prompt gen_ai.prompt.0.content
        gen_ai.completion.0.content llm.input_messages.3.message.content llm.prompts llm.prompt_template.variables
        llm.output_messages.0.message.contents.0.message_content.text ai.prompt ai.prompt.messages ai.response.text
        traceloop.entity.input mlflow.spanOutputs langfuse.observation.input langfuse.trace.output
        pydantic_ai.all_messages all_messages_events request_data input.value retrieval.documents.0.document.content
        agent.system_prompt llm.anthropic.system llm.anthropic.content llm.openai.input haystack.pipeline.input_data
        haystack.agent.step.llm.output haystack.component.input smolagents.additional_args
    """),
)
def test_a_prompt_becomes_a_digest_and_a_length(key):
    assert PROMPT.fullmatch(stored(key, "tell me a story"))[1] == "15"


@pytest.mark.parametrize(
    "key",
    words("""
        gen_ai.tool.call.arguments gen_ai.tool.call.result ai.toolCall.args ai.toolCall.result tool_arguments
        tool_response llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments
        gen_ai.completion.0.tool_calls.0.arguments
    """),
)
def test_tool_arguments_and_results_stay_scrubbed(key):
    assert json.loads(stored(key, '{"target": "web", "token": "abc"}')) == {"target": "web", "token": SECRET}


def test_chat_messages_are_known_under_any_key():
    messages = [{"role": "user", "content": "first"}, {"content": "second", "role": "assistant"}]
    kept = json.loads(stored("http.request.body.content", json.dumps({"model": "m", "messages": messages})))
    assert [PROMPT.fullmatch(message["content"])[1] for message in kept["messages"]] == ["5", "6"]
    assert kept["model"] == "m"


def test_digests_match_equal_prompts_and_depend_on_the_key():
    def digest(key, text):
        return Redactor(RedactionRules(), key).attributes([("gen_ai.prompt", text)])

    assert digest(b"a", "yes") == digest(b"a", "yes")
    assert digest(b"a", "yes") != digest(b"a", "nay")
    assert digest(b"a", "yes") != digest(b"b", "yes")


def test_two_masked_keys_stay_apart():
    seats = stored("seats", {"ana@corp.example": "editor", "bo@corp.example": "viewer"})
    assert list(seats.values()) == ["editor", "viewer"]
    assert all(key.startswith("[REDACTED:email]") for key in seats)


def test_a_value_past_the_limit_becomes_a_digest():
    at_limit = "word " * (MAX_TEXT_LENGTH // 5)
    kept = stored_attributes({"a": at_limit, "b": at_limit + "and more", "c": "small"})
    assert kept["a"] == at_limit
    assert re.fullmatch(rf"\[REDACTED:too-long:\w{{16}}:{len(at_limit) + 8}\]", kept["b"])
    assert kept["c"] == "small"


def test_a_fault_in_a_detector_costs_one_value_and_leaks_nothing(monkeypatch, caplog):
    monkeypatch.setattr(personal, "is_card", lambda digits: {}[digits])
    kept = stored_attributes({"a": "paid with 4111111111111111", "b": "small"})
    assert kept == {"a": "[REDACTED:unreadable]", "b": "small"}
    assert "KeyError" in caplog.text
    assert "4111" not in caplog.text


def test_text_encoded_too_many_times_is_masked():
    assert redactor().text("a%252525253Db") == "[REDACTED:too-deep]"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://a.example/users/48213?env=prod", "https://a.example/users/48213?env=prod"),
        ("/users/48213?token=abc&env=prod", "/users/48213?token=[REDACTED:query]&env=prod"),
        ("/cb?code=Zk3jH8sLq0Pw7XnB&sig=ab12cd34ef56%3D", "/cb?code=[REDACTED:query]&sig=[REDACTED:query]"),
        (
            "psql -c \"DELETE FROM t WHERE a = 'b'\" --password c",
            f"psql -c \"DELETE FROM t WHERE a = 'b'\" --password {SECRET}",
        ),
    ],
)
def test_an_approver_is_shown_all_but_recognised_secrets(text, shown):
    assert redactor().recognised(text) == redactor().for_approver(text) == shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('export DB_PASSWORD="$(reboot)"; true', f'export DB_PASSWORD="{SECRET}[MAY HIDE A COMMAND]"; true'),
        ('TOKEN="`reboot`" ./deploy', f'TOKEN="{SECRET}[MAY HIDE A COMMAND]" ./deploy'),
        ("echo '-----BEGIN PRIVATE KEY-----'; reboot", "echo '[REDACTED:private-key][MAY HIDE A COMMAND]"),
        ('{"run": "login --password \'a\\nreboot"}', f'{{"run": "login --password \'{SECRET}[MAY HIDE A COMMAND]'),
        ("mysql --password='w4l$nut!'", f"mysql --password='{SECRET}'"),
        (
            "POST https://hooks.example/services/T0123ABCD/a8Kd92LmQp0zXy7Vb3Nc5Rt1?env=prod",
            "POST https://hooks.example/services/T0123ABCD/a8Kd[REDACTED:path]?env=prod",
        ),
        (f"curl bots.example/bot123456789:AA{'Hd9' * 11}/send", "curl bots.example/bot[REDACTED:token]/send"),
    ],
)
def test_a_mask_shows_an_approver_neither_a_secret_nor_a_harmless_face(text, shown):
    assert redactor().for_approver(text) == shown


@pytest.mark.parametrize(
    ("key", "value", "kept"),
    [
        ("gen_ai.task.input", '{"inputs": {"q": "walnut"}}', ""),
        ("gen_ai.task.output", '{"outputs": "walnut"}', ""),
        ("gen_ai.headers", "{'X-Gateway': 'walnut', 'Accept': 'json'}", "'Accept': 'json'"),
        ("llm.invocation_parameters", '{"suffix": "walnut", "model": "m"}', '"model": "m"'),
        ("llm.invocation_parameters", '{"prompt": {"variables": {"a": "walnut"}}, "seed": 7}', '"seed": 7'),
        ("llm.invocation_parameters", '{"prediction": {"content": "walnut"}, "seed": 7}', '"seed": 7'),
        ("model_request_parameters", '{"instruction_parts":[{"content":"walnut"}],"mode":"text"}', '"mode":"text"'),
        ("ai.embeddings", ["walnut"], ""),
        ("embedding.embeddings.0.embedding.vector", ["walnut"], ""),
    ],
)
def test_what_a_model_call_carries_beside_its_messages_goes(key, value, kept):
    redacted = stored(key, value)
    assert "walnut" not in str(redacted)
    assert kept in redacted
    assert stored(key, redacted) == redacted
