import os
import signal

from tests.support.damage import bring_in, charged
from tests.support.forked import Forked
from tests.support.in_process import running_ledger
from tests.support.processes import environment


async def test_ctrl_c_on_apply_says_that_the_refunds_go_on_and_how_to_stop_them(settings, provider, tmp_path):
    async with running_ledger(settings, roles=("api", "projector")) as ledger:
        await bring_in(ledger.services, charged(provider, "order-1"))
        plan, said = await ledger.do("/v1/cleanups", {"notify": False}), tmp_path / "said"
        apply = Forked(["cleanup", "apply", plan["id"]], environment(settings), tmp_path, os.devnull, os.devnull, said)
        await ledger.until(f"/v1/cleanups/{plan['id']}", lambda cleanup: cleanup["status"] == "running")

        os.kill(apply.pid, signal.SIGINT)

        assert await apply.wait() == 130
    assert "go on" in said.read_text() and f"onceledger cleanup cancel {plan['id']}" in said.read_text()
