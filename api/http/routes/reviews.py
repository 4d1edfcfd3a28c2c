"""What waits for a person."""

from api.http.guards import Call, Routes
from api.http.parameters import Cursor, Limit
from ledger.access.rules import Permission
from ledger.domain.refusals import Code
from ledger.payments.requests import Resolution
from ledger.payments.views import ReviewView
from ledger.service.runner import Answer
from projections.charges import reviews
from projections.engine.reader import DEFAULT_LIMIT, Page

routes = Routes("Reviews")


@routes.query("/v1/reviews", Permission.READ_ALL)
async def list_reviews(call: Call, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> Page[ReviewView]:
    """Open reviews, each with its evidence and its safe choices."""
    async with call.services.reader.snapshot() as snapshot:
        return await reviews.list_reviews(snapshot, limit, cursor)


@routes.command(
    "/v1/reviews/{review_id}/resolve",
    Permission.OPERATE,
    ReviewView,
    {200: "The review."},
    (Code.REVIEW_CLOSED,),
)
async def resolve_review(call: Call, review_id: str, body: Resolution) -> Answer:
    """Records the choice, with your key's name and your reason. The provider's later word is still recorded.

    Only an admin other than the asker may approve a `refund_approval`.
    """
    return await call.services.payments.resolve(call.caller, review_id, body, call.key.may(Permission.ADMINISTER))
