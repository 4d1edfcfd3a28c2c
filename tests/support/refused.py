def refused(response):
    """The status and code of a refusal, which must be a whole problem document."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    problem = response.json()
    assert problem["status"] == response.status_code
    assert problem["type"].endswith(problem["code"]) and problem["title"] and problem["detail"]
    return response.status_code, problem["code"]


def fields_named(response):
    return {error["field"].partition(".")[0] for error in response.json().get("errors", ())}
