import asyncio
import re
from pathlib import Path

import httpx

from tests.support.postgres import reachable_folder
from tests.support.processes import ONCELEDGER, environment, free_port
from tests.support.waiting import eventually


async def test_the_demo_shows_the_damage_undoes_it_and_leaves_nothing_behind(tmp_path):
    Path(".env").write_text("ONCELEDGER_PROVIDER_TIMEOUT=not-for-the-demo")
    port, screen = free_port(), tmp_path / "screen"
    with reachable_folder() as scratch, screen.open("w") as out:
        variables = environment({"database_url": "not-for-the-demo"}) | {"TMPDIR": str(scratch)}
        demo = await asyncio.create_subprocess_exec(
            ONCELEDGER, "demo", "--serve", "--port", str(port), env=variables, stdout=out, stderr=out
        )
        try:
            await eventually(lambda: "admin key" in screen.read_text() or demo.returncode is not None, seconds=400)
            before, _, after = (shown := screen.read_text()).partition("afterwards")
            assert demo.returncode is None, shown
            async with httpx.AsyncClient(follow_redirects=True, trust_env=False, timeout=90) as browser:
                key = re.search(r"admin key: (\S+)", shown)[1]
                groups = await browser.get(
                    f"http://127.0.0.1:{port}/v1/duplicates", headers={"Authorization": f"Bearer {key}"}
                )
                page = await browser.get(re.search(r"Sign in once: (\S+)", shown)[1])
        finally:
            if demo.returncode is None:
                demo.terminate()
            await demo.wait()
        left_behind = list(scratch.iterdir())

    assert re.search(r"1003 +\$89.00 +paid TWICE +paid once", before)
    assert re.search(r"excess: \$[1-9]\S+ without the guard, \$0.00 through it", before)
    assert re.search(r"(?s)Imported \d+ charges.*Would refund (\S+) on.*Refunded \1 on.*Subject: ", before)
    assert len(shown.splitlines()) < 100
    assert len(re.findall(r"paid once(?:, \d refunded)? +paid once", after)) == 7
    assert "Still taken in excess: $0.00" in after
    assert (groups.json()["data"], page.status_code, left_behind) == ([], 200, [])
