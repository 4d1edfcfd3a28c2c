"""What a route would ignore, it refuses."""

import re

from tests.support.refused import refused


async def test_every_route_refuses_an_unknown_parameter_and_a_repeated_one_that_is_no_list(app, door):
    lists = set()
    for path, methods in app.openapi()["paths"].items():
        for method, operation in methods.items():
            if "security" not in operation:
                continue
            url = re.sub(r"{\w+}", "some-id", path)
            unknown = await door.request(method, f"{url}?surprise=1", json={})
            assert refused(unknown) == (400, "invalid_request"), path
            assert unknown.json()["errors"][0]["field"] == "surprise"
            for name in (each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"):
                twice = (await door.request(method, f"{url}?{name}=1&{name}=1")).text
                assert "not a query parameter" not in twice
                if "more than once" not in twice:
                    lists.add(name)

    assert lists == {"confidence", "account"}


async def test_an_amount_in_the_url_does_not_refund_everything(door):
    assert refused(await door.post("/v1/charges/chg_1/refunds?amount=500", json={})) == (400, "invalid_request")


async def test_a_misspelt_parameter_is_told_the_nearest(door):
    assert "Did you mean `customer`?" in (await door.get("/v1/charges?customer_id=c-42")).json()["detail"]


async def test_an_unknown_or_empty_value_of_a_filter_is_refused(ledger):
    asked = {
        "/v1/charges?": ("status=paid", "status=", "reference=", "customer=", "from=", "from=yesterday", "cursor=x"),
        "/v1/duplicates?": ("confidence=sure", "confidence=", "confidence=certain,"),
        "/v1/postings?month=2026-11&": ("line=tips", "currency=XYZ", "currency=", "timezone=Mars", "timezone="),
        "/v1/journal?month=2026-11&": ("format=pdf", "by=hour", "account=tips%3D200", "account="),
        "/v1/statement?": ("month=2026-13", "month=", "from=2026-12-01T00:00:00Z&to=2026-11-01T00:00:00Z"),
        "/v1/reconciliations/some-id?": ("outcome=fine",),
    }
    urls = [path + query for path, queries in asked.items() for query in queries]

    assert [url for url in urls if (await ledger.get(url)).status_code != 400] == []
