from datetime import timedelta

from ledger.cleanups.apologies.rules import MAX_TRIES, Apologies
from ledger.domain.events.cleanups import ApologiesDelayed, ApologyStarted
from tests.support.damage import FRIDAY


def test_a_refused_sender_uses_up_none_of_a_customers_tries():
    mail = Apologies("apologies:cln_1")
    for _ in range(MAX_TRIES):
        for payer in ("pyr_1", "pyr_2"):
            mail.evolve(ApologyStarted(payer=payer), FRIDAY)
        mail.evolve(ApologiesDelayed(cause="the sender", payer="pyr_1"), FRIDAY)
    assert (mail.is_out_of_tries("pyr_1"), mail.is_out_of_tries("pyr_2")) == (False, True)


def test_each_try_keeps_other_instances_away_twice_as_long_as_the_last():
    mail, minute = Apologies("apologies:cln_1"), timedelta(minutes=1)
    for wait in (1, 2, 4):
        mail.evolve(ApologyStarted(payer="pyr_1"), FRIDAY)
        assert not mail.may_try("pyr_1", FRIDAY + wait * minute - timedelta(seconds=1), minute)
        assert mail.may_try("pyr_1", FRIDAY + wait * minute, minute)
    assert mail.may_try("pyr_2", FRIDAY, minute)
