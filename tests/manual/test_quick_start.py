import asyncio
import re

from tests.support.client import ADMIN_KEY
from tests.support.processes import ONCELEDGER, environment
from tests.support.repository import DOCS

QUICK_START = DOCS / "quickstart.md"
SANDBOX = {"stripe_api_key": None, "stripe_api_base": None}


async def test_each_example_prints_what_the_page_shows(serve):
    instance = await serve(**SANDBOX)
    page = QUICK_START.read_text()
    examples = re.findall(r"```sh\n([^`]*)```\n```text\n([^`]*)```", page)
    assert len(examples) == page.count("```sh\n")
    script = f'uv() {{ shift 2; "{ONCELEDGER}" "$@"; }}\n' + "printf '\\0'\n".join(shell for shell, _ in examples)
    variables = {"URL": f"http://127.0.0.1:{instance.port}", "KEY": ADMIN_KEY, "no_proxy": "127.0.0.1"}

    bash = await asyncio.create_subprocess_exec(
        "bash", "-ec", script, env=environment(instance.settings) | variables, stdout=asyncio.subprocess.PIPE
    )
    printed = (await bash.communicate())[0].decode().split("\0")

    assert bash.returncode == 0
    for (_, shown), output in zip(examples, printed, strict=True):
        assert re.fullmatch(".*".join(map(re.escape, shown.strip().split("..."))), output.strip(), re.DOTALL), output
