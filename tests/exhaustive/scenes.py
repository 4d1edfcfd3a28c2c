"""Later starting points, for tests that need not explore what comes before."""


def refund_requested(model):
    """The order has been charged with no fault, its refund has been asked for, and everybody is idle."""
    state = model.start()
    while not any(charge.refunds for charge in state[0].charges()):
        steps = model.steps(state)
        # The worker, if one is busy. Otherwise the shop, whose step comes first if it has one.
        _, state = steps[-1] if state[4] else steps[0]
    return state
