"""Where the shop wants to be told."""

from ledger.domain.events.base import Event


class WebhookEndpointAdded(Event):
    """Events of these `types` go here or, with none, all or only payments'. Its URL and secret are not in the log."""

    stored_as = ("WebhookEndpointAdded", 1)
    endpoint_id: str
    origin: str
    types: tuple[str, ...] = ()
    payments_only: bool = False


class WebhookSecretSet(Event):
    """The endpoint has a new signing secret."""

    stored_as = ("WebhookSecretSet", 1)
    endpoint_id: str


class WebhookEndpointRemoved(Event):
    """Nothing more goes to the endpoint."""

    stored_as = ("WebhookEndpointRemoved", 1)
    endpoint_id: str


class WebhookResendRequested(Event):
    """What the endpoint has not taken goes again, and so does everything from `from_position` on."""

    stored_as = ("WebhookResendRequested", 1)
    endpoint_id: str
    from_position: int | None = None
