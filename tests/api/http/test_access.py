from tests.support.client import Client, order
from tests.support.postgres import sql
from tests.support.refused import refused

MAY = {
    "POST /v1/charges": {"app"},
    "POST /v1/charges/batch": {"app"},
    "POST /v1/charges/chg_1/refunds": {"app", "support"},
    "POST /v1/charges/chg_1/cancel": {"app", "support"},
    "POST /v1/reviews/rev_1/resolve": {"support"},
    "POST /v1/customer-exports": {"support"},
    "GET /v1/charges": {"app", "support", "auditor"},
    "GET /v1/charges/chg_1": {"app", "support", "auditor"},
    "GET /v1/charges/chg_1/events": {"app", "support", "auditor"},
    "GET /v1/refunds/rfd_1": {"app", "support", "auditor"},
    "GET /v1/events": {"app", "support", "auditor"},
    "GET /v1/balances": {"support", "auditor"},
    "GET /v1/customers/c-1": {"support", "auditor"},
    "GET /v1/duplicates": {"support", "auditor"},
}
OPEN_TO_ALL = {"/healthz", "/readyz", "/v1/providers/stripe/webhook"}


async def client_for(ledger, role):
    _, secret = await ledger.services.keys.create("tests", f"{role}-1", role)
    return Client(ledger.base_url, secret)


async def test_no_route_looks_at_a_request_before_its_key(ledger, subtests):
    paths = (await ledger.read("/openapi.json"))["paths"]
    routes = [(method, path) for path, methods in paths.items() if path not in OPEN_TO_ALL for method in methods]

    async with Client(ledger.base_url, "olk_wrong") as stranger, await client_for(ledger, "auditor") as auditor:
        for method, path in routes:
            response = await stranger.request(method, f"{path}?limit=0", content=b"{")
            assert refused(response) == (401, "unauthenticated"), path
            assert response.headers["WWW-Authenticate"] == "Bearer"
            if method == "post":
                assert refused(await auditor.post(path, content=b"{")) == (403, "forbidden"), path

        del stranger.headers["Authorization"]
        assert refused(await stranger.get("/v1/charges")) == (401, "unauthenticated")
        for path in ("/healthz", "/readyz", "/docs", "/openapi.json"):
            with subtests.test("health checks and the documentation need no key", path=path):
                assert (await stranger.get(path)).status_code == 200


async def test_each_role_may_do_its_own_job_and_no_other(ledger):
    for role in ("app", "support", "auditor", "admin"):
        async with await client_for(ledger, role) as client:
            statuses = {route: (await client.request(*route.split())).status_code for route in MAY}
            streams = {event["stream"] for event in (await client.read("/v1/events"))["data"]}

        let_in = {route for route, status in statuses.items() if status not in (401, 403)}
        assert let_in == {route for route, roles in MAY.items() if role in (*roles, "admin")}, role
        assert ("operations:keys" in streams) == (role != "app")


async def test_a_replay_needs_a_live_key_with_the_role(ledger, database_url, subtests):
    async with await client_for(ledger, "app") as shop, await client_for(ledger, "support") as agent:
        charge = await shop.do("/v1/charges", order(), key="press-1")
        assert refused(await agent.command("/v1/charges", order(), key="press-1")) == (403, "forbidden")
        await ledger.services.keys.revoke("tests", "app-1")
        assert refused(await shop.command("/v1/charges", order(), key="press-1")) == (401, "unauthenticated")

    with subtests.test("the log holds a key's name, and nothing holds its secret"):
        assert (await ledger.read(f"/v1/charges/{charge['id']}/events"))["data"][0]["actor"] == "app-1"
        ((everything,),) = sql(database_url, "SELECT schema_to_xml('public', true, false, '')")
        assert "app-1" in everything
        assert shop.headers["Authorization"].removeprefix("Bearer ") not in everything


async def test_a_metrics_key_reads_the_metrics_and_nothing_else(ledger):
    _, secret = await ledger.services.keys.create("admin", "prometheus", "metrics")
    routes = [
        (method, path)
        for path, methods in (await ledger.read("/openapi.json"))["paths"].items()
        for method, operation in methods.items()
        if operation.get("security")
    ]
    async with Client(ledger.base_url, secret) as prometheus:
        answers = {path: (await prometheus.request(method, path)).status_code for method, path in routes}
        signing_in = await prometheus.post("/console/sign-in", data={"key": secret})

    assert (answers.pop("/metrics"), set(answers.values()), signing_in.status_code) == (200, {403}, 403)
